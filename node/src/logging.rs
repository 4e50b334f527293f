//! Sends log lines to standard error, as text or JSON.

use std::io::{IsTerminal, stderr};
use std::sync::OnceLock;

use millrace_broker::config::Logging;
use millrace_connect::SetLevels;
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::reload;

static JSON: OnceLock<bool> = OnceLock::new();

pub(crate) fn start(logging: &Logging) -> SetLevels {
    // The Raft library reports every failed heartbeat as an error. Our own lines say it once.
    let libraries = match logging.level {
        Level::TRACE => LevelFilter::DEBUG,
        Level::DEBUG => LevelFilter::WARN,
        _ => LevelFilter::OFF,
    };
    let usual = Targets::new().with_default(libraries).with_target("millrace", logging.level);
    let (filter, handle) = reload::Layer::new(usual.clone());
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(filter);
    if *JSON.get_or_init(|| logging.json) {
        registry.with(lines.json().flatten_event(true)).init();
    } else {
        registry.with(lines.with_target(false).with_ansi(stderr().is_terminal())).init();
    }
    Box::new(move |levels| _ = handle.reload(usual.clone().with_targets(levels)))
}

/// The last line of a command that failed.
pub(crate) fn fatal(error: &anyhow::Error) {
    if JSON.get() == Some(&true) {
        tracing::error!("{error}");
    } else {
        eprintln!("millrace: {error}");
    }
}
