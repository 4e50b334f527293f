//! Lists, describes, creates, grows and deletes topics.

use std::collections::BTreeMap;
use std::slice;

use millrace_wire::messages::create_partitions::{self, CreatePartitionsRequest};
use millrace_wire::messages::create_topics::{self, CreateTopicsRequest};
use millrace_wire::messages::delete_topics::{self, DeleteTopicsRequest};
use millrace_wire::messages::metadata::{self, MetadataRequest};
use millrace_wire::{ApiKey, BrokerId, ErrorCode, Str, Uuid};

use super::{Admin, Outcomes, in_order, known_broker, only};
use crate::{Cause, Connection, Error};

/// Before this version, asking about a topic could create it.
const METADATA_WITHOUT_CREATION: i16 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewTopic {
    pub name: String,
    /// `None` takes the cluster's default.
    pub partitions: Option<i32>,
    /// `None` takes the cluster's default.
    pub replication_factor: Option<i16>,
    pub config: BTreeMap<String, String>,
}

/// What the broker says of a new topic. Old brokers give a zero id and no counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreatedTopic {
    pub id: Uuid,
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicDescription {
    pub name: String,
    pub id: Uuid,
    pub is_internal: bool,
    /// In the order of their indexes.
    pub partitions: Vec<PartitionDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionDescription {
    pub index: i32,
    pub leader: Option<BrokerId>,
    pub replicas: Vec<BrokerId>,
    pub isr: Vec<BrokerId>,
}

impl Admin {
    /// Every topic, internal ones included, in the order of their names.
    pub async fn list_topics(&self) -> Result<Vec<TopicDescription>, Error> {
        let (_, topics) = self.metadata(None).await?;
        let mut topics: Vec<_> = topics.into_iter().map(description).collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// Never creates a topic: one that is absent gives `UNKNOWN_TOPIC_OR_PARTITION`.
    pub async fn describe_topics(&self, names: &[String]) -> Outcomes<TopicDescription> {
        let topic = |name: &String| metadata::RequestTopic {
            name: Some(name.as_str().into()),
            ..Default::default()
        };
        let (connection, topics) = self.metadata(Some(names.iter().map(topic).collect())).await?;
        let answers = topics.into_iter().map(|it| {
            let name = it.name.clone().unwrap_or_default();
            answer(&connection, &name, it.error_code, None, description(it))
        });
        Ok(in_order(&connection, names.iter().cloned(), answers))
    }

    pub async fn create_topics(&self, topics: &[NewTopic]) -> Outcomes<CreatedTopic> {
        let config = |(name, value): (&String, &String)| create_topics::RequestConfig {
            name: name.as_str().into(),
            value: Some(value.as_str().into()),
        };
        let topic = |it: &NewTopic| create_topics::RequestTopic {
            name: it.name.as_str().into(),
            num_partitions: it.partitions.unwrap_or(-1),
            replication_factor: it.replication_factor.unwrap_or(-1),
            assignments: Vec::new(),
            configs: it.config.iter().map(config).collect(),
        };
        let request = CreateTopicsRequest {
            topics: topics.iter().map(topic).collect(),
            timeout_ms: self.broker_timeout_ms(),
            validate_only: false,
        };
        let (connection, response) =
            self.change(&request, |it| it.topics.iter().map(|it| it.error_code).collect()).await?;
        let answers = response.topics.into_iter().map(|it| {
            let created = CreatedTopic {
                id: it.topic_id,
                partitions: (it.num_partitions > 0).then_some(it.num_partitions),
                replication_factor: (it.replication_factor > 0).then_some(it.replication_factor),
            };
            answer(&connection, &it.name, it.error_code, it.error_message, created)
        });
        Ok(in_order(&connection, topics.iter().map(|it| it.name.clone()), answers))
    }

    /// Grows each named topic to the total given.
    pub async fn create_partitions(&self, totals: &[(String, i32)]) -> Outcomes<()> {
        let topic = |(name, count): &(String, i32)| create_partitions::RequestTopic {
            name: name.as_str().into(),
            count: *count,
            assignments: None,
        };
        let request = CreatePartitionsRequest {
            topics: totals.iter().map(topic).collect(),
            timeout_ms: self.broker_timeout_ms(),
            validate_only: false,
        };
        let (connection, response) =
            self.change(&request, |it| it.results.iter().map(|it| it.error_code).collect()).await?;
        let answers = (response.results.into_iter())
            .map(|it| answer(&connection, &it.name, it.error_code, it.error_message, ()));
        Ok(in_order(&connection, totals.iter().map(|(name, _)| name.clone()), answers))
    }

    pub async fn delete_topics(&self, names: &[String]) -> Outcomes<()> {
        let topic_names: Vec<Str> = names.iter().map(|name| name.as_str().into()).collect();
        let topic = |name: &Str| delete_topics::RequestTopic {
            name: Some(name.clone()),
            topic_id: Uuid::ZERO,
        };
        // Each version has one of the two lists.
        let request = DeleteTopicsRequest {
            topics: topic_names.iter().map(topic).collect(),
            topic_names,
            timeout_ms: self.broker_timeout_ms(),
        };
        let (connection, response) = self
            .change(&request, |it| it.responses.iter().map(|it| it.error_code).collect())
            .await?;
        let answers = response.responses.into_iter().map(|it| {
            answer(&connection, &it.name.unwrap_or_default(), it.error_code, it.error_message, ())
        });
        Ok(in_order(&connection, names.iter().cloned(), answers))
    }

    pub async fn describe_topic(&self, name: &str) -> Result<TopicDescription, Error> {
        only(self.describe_topics(&[name.into()]).await)
    }

    pub async fn create_topic(&self, topic: &NewTopic) -> Result<CreatedTopic, Error> {
        only(self.create_topics(slice::from_ref(topic)).await)
    }

    pub async fn delete_topic(&self, name: &str) -> Result<(), Error> {
        only(self.delete_topics(&[name.into()]).await)
    }

    async fn metadata(
        &self,
        topics: Option<Vec<metadata::RequestTopic>>,
    ) -> Result<(Connection, Vec<metadata::ResponseTopic>), Error> {
        let connection = self.connection().await?;
        if connection.version::<MetadataRequest>()? < METADATA_WITHOUT_CREATION {
            let cause = Cause::Unsupported(ApiKey::Metadata);
            return Err(Error { address: connection.address().clone(), cause });
        }
        let request =
            MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
        let response = connection.send(&request).await?;
        connection.check(|| "Metadata".into(), response.error_code, None)?;
        Ok((connection, response.topics))
    }
}

fn answer<T>(
    connection: &Connection,
    topic: &str,
    code: ErrorCode,
    message: Option<Str>,
    value: T,
) -> (String, Result<T, Error>) {
    let checked = connection.check(|| format!("topic {topic}"), code, message.as_ref());
    (topic.into(), checked.map(|()| value))
}

fn description(mut topic: metadata::ResponseTopic) -> TopicDescription {
    let brokers = |ids: Vec<i32>| ids.into_iter().map(BrokerId).collect();
    topic.partitions.sort_by_key(|partition| partition.partition_index);
    let partitions = topic.partitions.into_iter().map(|it| PartitionDescription {
        index: it.partition_index,
        leader: known_broker(it.leader_id),
        replicas: brokers(it.replica_nodes),
        isr: brokers(it.isr_nodes),
    });
    TopicDescription {
        name: topic.name.unwrap_or_default().into(),
        id: topic.topic_id,
        is_internal: topic.is_internal,
        partitions: partitions.collect(),
    }
}
