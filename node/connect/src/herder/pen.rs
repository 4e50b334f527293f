//! The right to write the config topic, which one caller on the leader has at a time.

use millrace_client::Producer;
use tokio::sync::{Mutex, MutexGuard};

use crate::store::{Entry, StoreError};
use crate::worker::Worker;

/// It keeps the producer that has fenced earlier leaders, with the term in which it did.
#[derive(Default)]
pub(crate) struct PenCase(Mutex<Option<(u64, Producer)>>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum PenError {
    #[error("this worker is not the leader")]
    NotLeader,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// While it is held, the worker's configs are all that has been written.
pub(crate) struct Pen<'a> {
    worker: &'a Worker,
    term: u64,
    claimed: MutexGuard<'a, Option<(u64, Producer)>>,
}

impl<'a> Pen<'a> {
    pub(crate) async fn take(worker: &'a Worker) -> Result<Self, PenError> {
        let mut claimed = worker.pen.0.lock().await;
        let term = worker.board.borrow().term.ok_or(PenError::NotLeader)?;
        if let Some(topic) = worker.configs.topic().filter(|_| worker.config.fences())
            && claimed.as_ref().is_none_or(|(of, _)| *of != term)
        {
            let producer =
                topic.producer(Some(format!("connect-cluster-{}", worker.config.group)))?;
            producer.init_transactions().await.map_err(StoreError::from)?;
            *claimed = Some((term, producer));
        }
        if worker.configs.topic().is_some_and(|it| it.is_open()) {
            worker.configs.catch_up().await?;
        }
        Ok(Self { worker, term, claimed })
    }

    /// Returns once the entries have been replayed.
    pub(crate) async fn write(mut self, entries: Vec<Entry>) -> Result<(), PenError> {
        let configs = &self.worker.configs;
        configs.open().await?;
        if self.worker.board.borrow().term != Some(self.term) {
            return Err(PenError::NotLeader);
        }
        // If this fails or is cancelled, the next caller claims anew, which aborts what is open.
        if let Some(((term, producer), topic)) = self.claimed.take().zip(configs.topic()) {
            let written = async {
                producer.begin().await?;
                topic.send(&producer, &entries).await?;
                Ok::<_, StoreError>(producer.commit().await?)
            };
            written.await?;
            *self.claimed = Some((term, producer));
        } else {
            configs.write(entries).await?;
        }
        Ok(configs.catch_up().await?)
    }
}
