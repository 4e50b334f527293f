//! Writes records: in batches, in order, and by default without repeats.

mod config;
mod delivery;
mod driver;
mod error;
mod record;
mod sender;
mod transactions;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use config::{Acks, Config};
pub use delivery::{Delivery, Written};
pub use error::{SendError, TransactionError};
use parking_lot::Mutex;
pub use record::{Record, partition_for};
use sender::{Obstacle, Sender};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout, timeout_at};

use crate::cluster::Cluster;
use crate::coordinator::Coordinator;
use crate::{Bootstrap, ConfigError};

/// Its clones share their batches and connections. Dropping the last is [`Producer::close_now`].
#[derive(Clone)]
pub struct Producer(Arc<Owner>);

struct Owner {
    shared: Arc<Shared>,
    driver: AbortHandle,
}

struct Shared {
    config: Arc<Config>,
    cluster: Arc<Cluster>,
    sender: Mutex<Sender>,
    /// The sender has something new to look at.
    work: Notify,
    /// It has looked.
    progress: Notify,
    coordinator: Option<Coordinator>,
    /// Of the group whose offsets were last sent.
    group: Mutex<Option<Arc<Coordinator>>>,
    /// Held throughout each call about a transaction.
    turn: tokio::sync::Mutex<()>,
}

impl Shared {
    /// Returns once `look` finds something.
    async fn until<T>(&self, mut look: impl FnMut(&mut Sender) -> Option<T>) -> T {
        loop {
            let progress = pin!(self.progress.notified());
            if let Some(found) = look(&mut self.sender.lock()) {
                return found;
            }
            progress.await;
        }
    }

    /// Repeats `attempt` after each progress, for up to `max.block.ms`.
    async fn persist<T>(
        &self,
        mut attempt: impl FnMut(&mut Sender) -> Result<T, Obstacle>,
    ) -> Result<T, SendError> {
        let after = self.config.block_timeout;
        let deadline = Instant::now() + after;
        loop {
            let progress = pin!(self.progress.notified());
            let (outcome, is_news) = {
                let sender = &mut *self.sender.lock();
                let before = sender.wishes();
                (attempt(sender), sender.wishes() != before)
            };
            // Waking the sender for nothing would wake this again at once.
            if is_news {
                self.work.notify_one();
            }
            match outcome {
                Ok(done) => return Ok(done),
                Err(Obstacle::Refused(error)) => return Err(error),
                Err(Obstacle::Wait(awaited, cause)) => {
                    if Instant::now() >= deadline || timeout_at(deadline, progress).await.is_err() {
                        return Err(SendError::Blocked { after, awaited, cause });
                    }
                }
            }
        }
    }
}

impl Producer {
    /// Connects when it is first used.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn new(bootstrap: Bootstrap, config: Config) -> Result<Self, ConfigError> {
        config.check()?;
        let (cluster, config) = (Cluster::new(bootstrap, config.options.clone()), Arc::new(config));
        let shared = Arc::new(Shared {
            sender: Mutex::new(Sender::new(config.clone(), fastrand::u64(..))),
            coordinator: config
                .transactional_id
                .as_deref()
                .map(|id| Coordinator::of_transactions(&cluster, id)),
            config,
            cluster,
            work: Notify::new(),
            progress: Notify::new(),
            group: Mutex::default(),
            turn: Default::default(),
        });
        let driver = tokio::spawn(driver::run(shared.clone())).abort_handle();
        Ok(Self(Arc::new(Owner { shared, driver })))
    }

    /// Puts the record into a batch. It waits only for memory, or for a new topic's partitions, and
    /// has taken nothing if it fails or is cancelled. A failure dooms an open transaction.
    pub async fn send(&self, record: Record<'_>) -> Result<Delivery, SendError> {
        let shared = &*self.0.shared;
        let timestamp = record.timestamp.unwrap_or_else(|| {
            SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
        });
        let append =
            |sender: &mut Sender| sender.append(&record, timestamp, || Instant::now().into_std());
        let at_once = append(&mut shared.sender.lock());
        let (delivery, is_news) = match at_once {
            Ok(appended) => appended,
            Err(_) => {
                shared.work.notify_one();
                let appended = Box::pin(shared.persist(append)).await;
                appended.inspect_err(|error| shared.doom_open_transaction(error))?
            }
        };
        if is_news {
            shared.work.notify_one();
            // A caller that never has to wait would otherwise starve the sender on its thread.
            tokio::task::coop::consume_budget().await;
        }
        Ok(delivery)
    }

    /// The number of a topic's partitions.
    pub async fn partitions(&self, topic: &str) -> Result<usize, SendError> {
        self.0.shared.persist(|sender| sender.partitions(topic)).await
    }

    /// Sends what has been taken so far, and waits for its outcome. It returns the first failure
    /// since the last flush, so a caller that ignores each [`Delivery`] loses nothing unawares.
    pub async fn flush(&self) -> Result<(), SendError> {
        let shared = &self.0.shared;
        let mark = shared.sender.lock().flush();
        shared.work.notify_one();
        shared
            .until(|sender| sender.has_settled(mark).then(|| sender.take_failure()))
            .await
            .map_or(Ok(()), Err)
    }

    /// Takes no more records, sends those that are left, and aborts an open transaction. What is
    /// not done within `patience` fails with [`SendError::Closed`].
    pub async fn close(&self, patience: Duration) -> Result<(), SendError> {
        self.0.shared.sender.lock().refuse_more(SendError::Closed);
        let finished = timeout(patience, async {
            let flushed = self.flush().await;
            flushed.and(self.abort_if_open().await.map_err(SendError::from))
        });
        let finished = finished.await;
        self.close_now();
        finished.unwrap_or(Err(SendError::Closed))
    }

    /// Fails every record that has no outcome yet. An open transaction is left to time out.
    pub fn close_now(&self) {
        self.0.close();
    }
}

impl Owner {
    fn close(&self) {
        self.driver.abort();
        self.shared.sender.lock().close();
        self.shared.progress.notify_waiters();
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.close();
    }
}
