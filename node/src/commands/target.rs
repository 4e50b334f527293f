//! The options that every client command has, and the first contact with the cluster.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use millrace_client::admin::ClusterDescription;
use millrace_client::{Admin, Bootstrap, ConfigError, Connection, Error, Options};
use tokio::task::JoinSet;

use super::output::Format;

/// People wait at a prompt, so this is shorter than a library's default.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const HEADING: &str = "Common options";

#[derive(Args)]
pub(super) struct Target {
    /// Some of the cluster's brokers, between commas
    #[arg(short, long, global = true, value_name = "HOST:PORT", default_value = "127.0.0.1:9092", env = "MILLRACE_BROKERS", help_heading = HEADING)]
    pub(super) brokers: Bootstrap,
    /// Text for people, or JSON for scripts
    #[arg(short, long, global = true, value_enum, default_value_t, help_heading = HEADING)]
    pub(super) output: Format,
    /// A client setting under Kafka's name, such as request.timeout.ms=5000
    #[arg(short = 'X', global = true, value_name = "KEY=VALUE", value_parser = pair, help_heading = HEADING)]
    settings: Vec<(String, String)>,
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().into(), value.into()))
        .ok_or("expected KEY=VALUE")
}

/// Returns the first connection that can be made, or else every failure.
async fn reach(
    addresses: impl Iterator<Item = millrace_client::Address>,
    options: &Options,
) -> Result<Connection, Vec<Error>> {
    let (mut attempts, mut failures) = (JoinSet::new(), Vec::new());
    for (address, options) in addresses.zip(std::iter::repeat(options.clone())) {
        attempts.spawn(async move { Connection::connect(&address, &options).await });
    }
    while let Some(Ok(attempt)) = attempts.join_next().await {
        match attempt {
            Ok(connection) => return Ok(connection),
            Err(error) => failures.push(error),
        }
    }
    Err(failures)
}

fn joined(failures: Vec<Error>) -> String {
    let mut texts: Vec<_> = failures.iter().map(Error::to_string).collect();
    texts.sort();
    texts.join("; ")
}

/// A cluster that has answered.
pub(super) struct Contact {
    pub(super) admin: Admin,
    pub(super) cluster: ClusterDescription,
    /// With an address first that works.
    pub(super) bootstrap: Bootstrap,
    options: Options,
}

impl Target {
    pub(super) fn options() -> Options {
        Options { connect_timeout: CONNECT_TIMEOUT, ..Options::default() }
    }

    /// Hands each `-X` to `set`.
    pub(super) fn apply(
        &self,
        mut set: impl FnMut(&str, &str) -> Result<(), ConfigError>,
    ) -> Result<()> {
        self.settings
            .iter()
            .try_for_each(|(key, value)| set(key, value))
            .map_err(|error| anyhow!("-X {error}"))
    }

    /// For a command with no settings but the connection's.
    pub(super) async fn contact(&self) -> Result<Contact> {
        let mut options = Self::options();
        self.apply(|key, value| options.set(key, value))?;
        self.contact_with(options).await
    }

    pub(super) async fn contact_with(&self, options: Options) -> Result<Contact> {
        let given = self.brokers.addresses();
        let first = reach(given.iter().cloned(), &options).await.map_err(|failures| {
            anyhow!("no broker answers: {}\nName one with --brokers or MILLRACE_BROKERS, or start one with `millrace standalone`.", joined(failures))
        })?;
        let others = given.iter().filter(|it| *it != first.address());
        let ordered: Vec<_> =
            [first.address()].into_iter().chain(others).map(ToString::to_string).collect();
        let bootstrap: Bootstrap = ordered.join(",").parse()?;
        let admin = Admin::new(bootstrap.clone(), options.clone());
        Ok(Contact { cluster: admin.describe_cluster().await?, admin, bootstrap, options })
    }
}

impl Contact {
    /// Leaders and coordinators are reached at the addresses that the cluster gives out.
    pub(super) async fn check_advertised(self) -> Result<Self> {
        let advertised = self.cluster.brokers.iter().map(|broker| broker.address.clone());
        if !advertised.clone().any(|address| address == self.bootstrap.addresses()[0])
            && let Err(failures) = reach(advertised, &self.options).await
        {
            bail!(
                "{} answers, but no broker does at the address that it advertises: {}\nRun this where those addresses can be reached, or change advertised.listeners.",
                self.bootstrap.addresses()[0],
                joined(failures)
            );
        }
        Ok(self)
    }
}
