//! Describes and alters the settings of topics and brokers.

use std::{fmt, slice};

use millrace_wire::messages::describe_configs::{self, DescribeConfigsRequest};
use millrace_wire::messages::incremental_alter_configs::{
    self as alter, IncrementalAlterConfigsRequest,
};
use millrace_wire::{BrokerId, ErrorCode, Str};

use super::{Admin, Outcomes, in_order, only};
use crate::{Cause, Connection, Error};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

/// Something that has settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ConfigResource {
    Topic(String),
    Broker(BrokerId),
    /// What applies to every broker that does not set the key itself.
    BrokerDefaults,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    pub name: String,
    /// `None` if it is unset or sensitive.
    pub value: Option<String>,
    pub source: ConfigSource,
    pub is_read_only: bool,
    pub is_sensitive: bool,
}

/// Where a value was set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigSource {
    Topic,
    Broker,
    BrokerDefaults,
    /// The broker's properties file.
    File,
    Default,
    Other(i8),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConfigChange {
    Set(String, String),
    /// Returns the key to its default.
    Delete(String),
    /// Adds to a key whose value is a list.
    Append(String, String),
    /// Removes from a key whose value is a list.
    Subtract(String, String),
}

impl Admin {
    pub async fn describe_configs(
        &self,
        resources: &[ConfigResource],
    ) -> Outcomes<Vec<ConfigEntry>> {
        let mut outcomes = Vec::with_capacity(resources.len());
        for resources in resources.chunk_by(|a, b| a.broker() == b.broker()) {
            let resource = |it: &ConfigResource| {
                let (resource_type, resource_name) = it.to_wire();
                describe_configs::RequestResource {
                    resource_type,
                    resource_name,
                    configuration_keys: None,
                }
            };
            let request = DescribeConfigsRequest {
                resources: resources.iter().map(resource).collect(),
                ..Default::default()
            };
            let connection = self.connection_for(&resources[0]).await?;
            let answers = connection.send(&request).await?.results.into_iter().filter_map(|it| {
                let resource = ConfigResource::from_wire(it.resource_type, &it.resource_name)?;
                let checked = connection.check(
                    || resource.to_string(),
                    it.error_code,
                    it.error_message.as_ref(),
                );
                Some((resource, checked.map(|()| it.configs.into_iter().map(entry).collect())))
            });
            outcomes.extend(in_order(&connection, resources.iter().cloned(), answers));
        }
        Ok(outcomes)
    }

    /// Changes the keys named and no others. A resource takes all of its changes or none.
    pub async fn alter_configs(
        &self,
        changes: &[(ConfigResource, Vec<ConfigChange>)],
    ) -> Outcomes<()> {
        let mut outcomes = Vec::with_capacity(changes.len());
        for changes in changes.chunk_by(|(a, _), (b, _)| a.broker() == b.broker()) {
            let resource = |(resource, changes): &(ConfigResource, Vec<ConfigChange>)| {
                let (resource_type, resource_name) = resource.to_wire();
                let configs = changes.iter().map(ConfigChange::to_wire).collect();
                alter::RequestResource { resource_type, resource_name, configs }
            };
            let request = IncrementalAlterConfigsRequest {
                resources: changes.iter().map(resource).collect(),
                validate_only: false,
            };
            let connection = self.connection_for(&changes[0].0).await?;
            let answers = connection.send(&request).await?.responses.into_iter().filter_map(|it| {
                let resource = ConfigResource::from_wire(it.resource_type, &it.resource_name)?;
                let checked = connection.check(
                    || resource.to_string(),
                    it.error_code,
                    it.error_message.as_ref(),
                );
                Some((resource, checked))
            });
            outcomes.extend(in_order(
                &connection,
                changes.iter().map(|(it, _)| it.clone()),
                answers,
            ));
        }
        Ok(outcomes)
    }

    pub async fn describe_config(
        &self,
        resource: &ConfigResource,
    ) -> Result<Vec<ConfigEntry>, Error> {
        only(self.describe_configs(slice::from_ref(resource)).await)
    }

    pub async fn alter_config(
        &self,
        resource: ConfigResource,
        changes: Vec<ConfigChange>,
    ) -> Result<(), Error> {
        only(self.alter_configs(&[(resource, changes)]).await)
    }

    /// Only a broker itself knows its settings.
    async fn connection_for(&self, resource: &ConfigResource) -> Result<Connection, Error> {
        let any = self.connection().await?;
        let Some(broker) = resource.broker() else { return Ok(any) };
        self.connect_to(|_| Some(broker)).await?.ok_or_else(|| Error {
            address: any.address().clone(),
            cause: Cause::Refused {
                subject: resource.to_string(),
                code: ErrorCode::BROKER_NOT_AVAILABLE,
                message: None,
            },
        })
    }
}

fn entry(config: describe_configs::Config) -> ConfigEntry {
    ConfigEntry {
        name: config.name.into(),
        value: config.value.map(String::from),
        source: match config.config_source {
            1 => ConfigSource::Topic,
            2 => ConfigSource::Broker,
            3 => ConfigSource::BrokerDefaults,
            4 => ConfigSource::File,
            5 => ConfigSource::Default,
            other => ConfigSource::Other(other),
        },
        is_read_only: config.read_only,
        is_sensitive: config.is_sensitive,
    }
}

impl ConfigResource {
    fn broker(&self) -> Option<BrokerId> {
        match self {
            Self::Broker(id) => Some(*id),
            Self::Topic(_) | Self::BrokerDefaults => None,
        }
    }

    fn to_wire(&self) -> (i8, Str) {
        match self {
            Self::Topic(name) => (TOPIC, name.as_str().into()),
            Self::Broker(id) => (BROKER, id.to_string().into()),
            Self::BrokerDefaults => (BROKER, Str::EMPTY),
        }
    }

    fn from_wire(kind: i8, name: &str) -> Option<Self> {
        match (kind, name) {
            (TOPIC, _) => Some(Self::Topic(name.into())),
            (BROKER, "") => Some(Self::BrokerDefaults),
            (BROKER, _) => Some(Self::Broker(BrokerId(name.parse().ok()?))),
            _ => None,
        }
    }
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic {name}"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::BrokerDefaults => f.write_str("the brokers' defaults"),
        }
    }
}

impl ConfigChange {
    fn to_wire(&self) -> alter::Config {
        let (config_operation, name, value) = match self {
            Self::Set(name, value) => (0, name, Some(value)),
            Self::Delete(name) => (1, name, None),
            Self::Append(name, value) => (2, name, Some(value)),
            Self::Subtract(name, value) => (3, name, Some(value)),
        };
        let value = value.map(|value| value.as_str().into());
        alter::Config { name: name.as_str().into(), config_operation, value }
    }
}

impl fmt::Display for ConfigChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(name, value) => write!(f, "set {name}={value}"),
            Self::Delete(name) => write!(f, "reset {name}"),
            Self::Append(name, value) => write!(f, "add {value} to {name}"),
            Self::Subtract(name, value) => write!(f, "remove {value} from {name}"),
        }
    }
}
