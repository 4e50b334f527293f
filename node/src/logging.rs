//! Sends log lines to standard error, as text or JSON.

use std::io::{IsTerminal, stderr};
use std::sync::{Arc, OnceLock};

use millrace_broker::config::Logging;
use millrace_connect::SetLevels;
use parking_lot::Mutex;
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

static JSON: OnceLock<bool> = OnceLock::new();

/// The process's level, and those that a worker has set for some of its targets.
type Chosen = (Level, Vec<(String, LevelFilter)>);

/// Changes what is logged.
#[derive(Clone)]
pub(crate) struct Levels {
    now: Arc<Mutex<Chosen>>,
    handle: reload::Handle<Targets, Registry>,
}

fn filter(level: Level) -> Targets {
    // The Raft library reports every failed heartbeat as an error. Our own lines say it once.
    let libraries = match level {
        Level::TRACE => LevelFilter::DEBUG,
        Level::DEBUG => LevelFilter::WARN,
        _ => LevelFilter::OFF,
    };
    Targets::new().with_default(libraries).with_target("millrace", level)
}

pub(crate) fn start(logging: &Logging) -> Levels {
    let (filter, handle) = reload::Layer::new(filter(logging.level));
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(filter);
    if *JSON.get_or_init(|| logging.json) {
        registry.with(lines.json().flatten_event(true)).init();
    } else {
        registry.with(lines.with_target(false).with_ansi(stderr().is_terminal())).init();
    }
    Levels { now: Arc::new(Mutex::new((logging.level, Vec::new()))), handle }
}

impl Levels {
    pub(crate) fn for_broker(self) -> Box<dyn Fn(Level)> {
        Box::new(move |level| {
            let mut now = self.now.lock();
            now.0 = level;
            now.1.retain(|(target, _)| target != "millrace");
            _ = self.handle.reload(filter(level).with_targets(now.1.clone()));
            tracing::debug!(%level, "log.level has changed");
        })
    }

    pub(crate) fn for_worker(self) -> SetLevels {
        Box::new(move |targets| {
            let mut now = self.now.lock();
            now.1 = targets;
            _ = self.handle.reload(filter(now.0).with_targets(now.1.clone()));
        })
    }
}

/// The last line of a command that failed.
pub(crate) fn fatal(error: &anyhow::Error) {
    if JSON.get() == Some(&true) {
        tracing::error!("{error}");
    } else {
        eprintln!("millrace: {error}");
    }
}
