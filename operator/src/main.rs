//! The `millrace-operator` binary: its command line, and the order in which its parts run.

mod admins;
mod certificates;
mod cluster;
mod connector;
mod controllers;
mod pods;
mod resources;
mod runtime;
mod topic;
mod user;
mod worker;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use clap::{Parser, ValueEnum};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use crate::controllers::Settings;
use crate::pods::template::OwnImage;
use crate::runtime::election::Election;
use crate::runtime::metrics::{self, Metrics};
use crate::runtime::mirror::Scope;

/// Runs Millrace clusters, topics, users, workers and connectors on Kubernetes.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    image: OwnImage,
    /// The namespaces to watch, separated by commas [default: all].
    #[arg(long, value_delimiter = ',')]
    namespaces: Vec<String>,
    /// The Lease, in the operator's namespace, through which its replicas elect a leader.
    #[arg(long, default_value = "millrace-operator")]
    lease: String,
    /// This replica's name in the Lease.
    #[arg(long, env = "POD_NAME")]
    identity: String,
    /// How often settled resources are checked for drift.
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    resync_seconds: u32,
    /// Watch the metadata of Secrets, so that a change reaches workers and users at once.
    #[arg(long)]
    watch_secrets: bool,
    /// Write no NetworkPolicies.
    #[arg(long)]
    no_network_policies: bool,
    /// Where to serve /healthz and /metrics.
    #[arg(long, default_value = "0.0.0.0:8080")]
    http_listener: SocketAddr,
    /// The least severe level to log.
    #[arg(long, default_value = "info")]
    log_level: LevelFilter,
    /// How to write log lines.
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let logs = tracing_subscriber::fmt().with_max_level(arguments.log_level);
    match arguments.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stdout().is_terminal()).init(),
        LogFormat::Json => logs.json().init(),
    }
    match run(arguments).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("millrace-operator: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let metrics = Arc::new(Metrics::new());
    let mut config = kube::Config::infer().await.context("cannot find the Kubernetes API")?;
    // Retrying is for the scheduler: nothing waits inside a pass.
    config.default_retry = false;
    let client = metrics.client(config).context("cannot set up the Kubernetes client")?;
    let listener = TcpListener::bind(arguments.http_listener)
        .await
        .with_context(|| format!("cannot listen on {}", arguments.http_listener))?;

    let mut election = Election::new(client.clone(), arguments.lease, arguments.identity.clone());
    let settings = Settings {
        image: arguments.image,
        identity: arguments.identity,
        scope: Scope::new(arguments.namespaces),
        watch_secrets: arguments.watch_secrets,
        writes_policies: !arguments.no_network_policies,
        resync: Duration::from_secs(arguments.resync_seconds.into()),
    };
    let lead = async {
        election.win().await;
        metrics.leader.set(1);
        tokio::select! {
            lost = election.hold() => Err(anyhow::Error::new(lost)),
            () = controllers::run(client, settings, metrics.clone()) => {
                Err(anyhow::anyhow!("a watch ended"))
            }
        }
    };
    // Every pass can be cut short at any point, so stopping is only a matter of dropping them.
    tokio::select! {
        failure = lead => return failure,
        served = metrics::serve(listener, metrics.clone()) => served.context("cannot serve HTTP")?,
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    election.resign().await;
    Ok(())
}
