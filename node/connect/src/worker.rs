//! What all the parts of a worker share.

use std::sync::Arc;

use millrace_client::Admin;
use millrace_data::config::Settings;
use tokio::sync::{OnceCell, watch};

use crate::Config;
use crate::board::Board;
use crate::config::{Mode, Resolved};
use crate::connector::Direction;
use crate::herder::PenCase;
use crate::loggers::Loggers;
use crate::spec::Catalog;
use crate::store::{Configs, Journal, Offsets, Statuses, StoreError, TaskId};

pub(crate) struct Worker {
    /// `HOST:PORT` of its REST API.
    pub(crate) id: String,
    pub(crate) config: Config,
    pub(crate) catalog: Catalog,
    pub(crate) cluster_id: OnceCell<String>,
    pub(crate) configs: Journal<Configs>,
    pub(crate) offsets: Journal<Offsets>,
    pub(crate) statuses: Journal<Statuses>,
    pub(crate) board: watch::Sender<Board>,
    pub(crate) pen: PenCase,
    pub(crate) loggers: Loggers,
}

impl Worker {
    pub(crate) fn new(
        id: String,
        config: Config,
        catalog: Catalog,
        loggers: Loggers,
    ) -> Result<Arc<Self>, StoreError> {
        let (bootstrap, options) = (|| config.bootstrap.clone(), || config.options.clone());
        let configs = match config.mode {
            Mode::Alone => Journal::in_memory(),
            _ => Journal::in_topic(bootstrap(), options(), config.storage("config")),
        };
        let offsets = match config.mode {
            Mode::Alone => {
                Journal::in_file(config.values.text("offset.storage.file.filename").as_ref())?
            }
            _ => Journal::in_topic(bootstrap(), options(), config.storage("offset")),
        };
        let statuses = match config.mode {
            Mode::Distributed => {
                Journal::in_topic(bootstrap(), options(), config.storage("status"))
            }
            _ => Journal::in_memory(),
        };
        Ok(Arc::new(Self {
            id,
            config,
            catalog,
            cluster_id: OnceCell::new(),
            configs,
            offsets,
            statuses,
            board: watch::Sender::new(Board { obstacle: "the brokers".into(), ..Board::default() }),
            pen: PenCase::default(),
            loggers,
        }))
    }

    /// A new one each time, so that a worker with nothing to do keeps no connection.
    pub(crate) fn admin(&self) -> Admin {
        Admin::new(self.config.bootstrap.clone(), self.config.options.clone())
    }

    /// Returns once `look` finds something on the board, in the configs or in the statuses.
    pub(crate) async fn until<T>(
        &self,
        mut look: impl FnMut(&Board, &Configs, &Statuses) -> Option<T>,
    ) -> T {
        let (mut board, mut configs) = (self.board.subscribe(), self.configs.watch());
        let mut statuses = self.statuses.watch();
        loop {
            // Whoever takes more than one of these locks takes them in this order.
            let found = look(&self.board.borrow(), &self.configs.now(), &self.statuses.now());
            if let Some(found) = found {
                return found;
            }
            tokio::select! {
                _ = board.changed() => {}
                _ = configs.changed() => {}
                _ = statuses.changed() => {}
            }
        }
    }

    pub(crate) async fn resolve(&self, raw: &Settings) -> Resolved {
        if raw.values().all(|value| !value.contains("${")) {
            return Resolved { settings: raw.clone(), ..Resolved::default() };
        }
        let (providers, raw) = (self.config.providers.clone(), raw.clone());
        match tokio::task::spawn_blocking(move || providers.resolve(&raw)).await {
            Ok(resolved) => resolved,
            // The runtime is shutting down.
            Err(_) => std::future::pending().await,
        }
    }

    pub(crate) fn direction(&self, settings: &Settings) -> Option<Direction> {
        Some(self.catalog.of(settings)?.description().direction)
    }

    pub(crate) fn version(&self, settings: &Settings) -> Option<String> {
        Some(self.catalog.of(settings)?.description().version.clone())
    }

    /// As Kafka's worker names it, so that each fences the other.
    pub(crate) fn transactional_id(&self, id: &TaskId) -> String {
        format!("{}-{id}", self.config.group)
    }
}
