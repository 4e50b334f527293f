//! The commands that run a broker.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use millrace_broker::config::Config;
use millrace_properties::Properties;
use tokio::signal::unix::{SignalKind, signal};

use crate::logging;

#[derive(Args)]
pub(crate) struct Standalone {
    /// Where to keep the data
    #[arg(long, value_name = "DIR", default_value = "millrace-data")]
    data_dir: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Args)]
pub(crate) struct Broker {
    /// A properties file, as Kafka takes it in combined mode
    #[arg(value_name = "server.properties")]
    file: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Args)]
struct Overrides {
    /// Set a broker key; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    pairs: Vec<String>,
}

impl Standalone {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let mut properties = Properties::default();
        let directory = self.data_dir.to_str().context("--data-dir is not valid UTF-8")?;
        properties.set("log.dir", directory, "--data-dir");
        let keys = self.overrides.pairs.iter().filter_map(|pair| pair.split_once('='));
        if keys.map(|(key, _)| key.trim()).all(|key| key != "broker.id") {
            properties.set("node.id", "0", "by default");
        }
        for (key, value) in
            [("listeners", "PLAINTEXT://127.0.0.1:9092"), ("http.listener", "127.0.0.1:8080")]
        {
            properties.set(key, value, "by default");
        }
        serve(properties, &self.overrides)
    }
}

impl Broker {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let mut properties = Properties::default();
        if let Some(file) = &self.file {
            properties.read(file)?;
        }
        serve(properties, &self.overrides)
    }
}

fn serve(mut properties: Properties, overrides: &Overrides) -> anyhow::Result<()> {
    overrides.pairs.iter().try_for_each(|pair| properties.set_override(pair))?;
    let config = Config::new(properties)?;
    logging::start(&config.logging);
    // A broken invariant must stop the broker, not just the task that noticed it.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        Ok(millrace_broker::run(config, stop).await?)
    });
    // A name that is slow to resolve must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
