//! Log levels that can be changed while the worker runs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;
use tracing::level_filters::LevelFilter;

use crate::store::Configs;

const ROOT: &str = "root";
/// Each is a crate, with dots for its underscores.
const NAMES: [&str; 3] = ["millrace.client", "millrace.connect", "millrace.connectors"];
/// What Kafka Connect's users turn up stands for the worker and its connectors.
const KAFKAS: &str = "org.apache.kafka.connect";
const LOGGERS_MAX: usize = 1000;
const NAME_BYTES_MAX: usize = 255;

/// Gives effect to levels, each for the `tracing` targets that begin so.
pub type SetLevels = Box<dyn Fn(Vec<(String, LevelFilter)>) + Send + Sync>;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Logger {
    level: String,
    last_modified: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
#[error("a worker keeps {LOGGERS_MAX} loggers, with names of up to {NAME_BYTES_MAX} bytes")]
pub(crate) struct TooMany;

pub(crate) struct Loggers {
    all: Mutex<BTreeMap<String, Logger>>,
    apply: SetLevels,
}

/// By log4j's names.
pub(crate) fn filter(level: &str) -> Option<LevelFilter> {
    Some(match level {
        "OFF" => LevelFilter::OFF,
        "FATAL" | "ERROR" => LevelFilter::ERROR,
        "WARN" => LevelFilter::WARN,
        "INFO" => LevelFilter::INFO,
        "DEBUG" => LevelFilter::DEBUG,
        "TRACE" | "ALL" => LevelFilter::TRACE,
        _ => return None,
    })
}

impl Loggers {
    pub(crate) fn new(level: tracing::Level, apply: SetLevels) -> Self {
        let logger =
            |name: &str| (name.into(), Logger { level: level.to_string(), last_modified: None });
        Self { all: Mutex::new([ROOT].into_iter().chain(NAMES).map(logger).collect()), apply }
    }

    pub(crate) fn all(&self) -> BTreeMap<String, Logger> {
        self.all.lock().clone()
    }

    pub(crate) fn admits(&self, name: &str) -> Result<(), TooMany> {
        let all = self.all.lock();
        let fits =
            all.contains_key(name) || all.len() < LOGGERS_MAX && name.len() <= NAME_BYTES_MAX;
        fits.then_some(()).ok_or(TooMany)
    }

    /// Sets a logger and those under it, and returns their names.
    pub(crate) fn set(&self, name: &str, level: &str) -> Result<Vec<String>, TooMany> {
        self.admits(name)?;
        let name = if name.eq_ignore_ascii_case(ROOT) { ROOT } else { name };
        let last_modified = SystemTime::UNIX_EPOCH.elapsed().ok().map(|it| it.as_millis() as u64);
        let (mut all, new) = (self.all.lock(), Logger { level: level.into(), last_modified });
        all.entry(name.into()).or_insert_with(|| new.clone());
        let is_under = |it: &str| {
            name == ROOT
                || it
                    .strip_prefix(name)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                || name == KAFKAS && it.starts_with("millrace.connect")
        };
        let affected = all.iter_mut().filter(|(it, _)| is_under(it)).map(|(it, logger)| {
            if logger.level != level {
                *logger = new.clone();
            }
            it.clone()
        });
        let affected = affected.collect();
        let target = |(name, logger): (&String, &Logger)| {
            let target = match name.as_str() {
                ROOT => "millrace".into(),
                // The crate, and then its modules.
                name => format!("millrace_{}", name.strip_prefix("millrace.")?.replace('.', "::")),
            };
            Some((target, filter(&logger.level)?))
        };
        (self.apply)(all.iter().filter_map(target).collect());
        Ok(affected)
    }

    /// Applies the levels that are set for all workers from now on.
    pub(crate) async fn follow(&self, mut configs: watch::Receiver<Configs>) -> Infallible {
        let mut seen = configs.borrow().end;
        while configs.changed().await.is_ok() {
            let configs = configs.borrow();
            let mut new: Vec<_> =
                configs.loggers.iter().filter(|(_, (_, at))| *at > seen).collect();
            new.sort_by_key(|(_, (_, at))| at);
            new.into_iter().for_each(|(name, (level, _))| _ = self.set(name, level));
            seen = configs.end;
        }
        std::future::pending().await
    }
}
