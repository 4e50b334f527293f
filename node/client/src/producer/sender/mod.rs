//! The producer's rules: batching, order, retries and sequences. Nothing here does I/O or reads a
//! clock. The caller carries out the actions that [`Sender::poll`] returns, and reports each outcome.

mod accumulate;
mod batch;
mod drain;
mod queue;
mod replies;
#[cfg(test)]
mod simulation;
pub(super) mod transaction;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

pub(super) use accumulate::Obstacle;
use foldhash::HashMap;
use millrace_wire::messages::produce::ProduceRequest;
use millrace_wire::{BrokerId, Str, Uuid};
use queue::Queue;
pub(super) use transaction::Phase;

use super::delivery::Fate;
use super::{Config, SendError, TransactionError};
use crate::cluster::{Leader, Topics};
use crate::{Error, TopicPartition};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ProducerId {
    pub(super) id: i64,
    pub(super) epoch: i16,
}

pub(super) enum Action {
    /// Those for one broker must be sent in order. Report to [`Sender::produced`].
    Produce(BrokerId, u64, ProduceRequest),
    /// Records wait for the `needed` among these topics. Report to [`Sender::refreshed`].
    Refresh { names: Vec<Str>, needed: Vec<Str> },
    /// Get a producer id, and report to [`Sender::identified`].
    Identify,
    /// Add these to the open transaction, and report to [`Sender::enlisted`].
    Enlist(ProducerId, Vec<TopicPartition>),
}

#[derive(Default)]
struct Topic {
    id: Uuid,
    /// The places of its queues, of which the first `partitions` exist.
    queues: Vec<usize>,
    partitions: usize,
    /// Where records without a key go, and the batch there that they fill.
    sticky: Option<(usize, u64)>,
    /// Whether a caller has asked in vain for its partitions since the last refresh began.
    is_awaited: bool,
    /// Why it has no partitions.
    failure: Option<Arc<Error>>,
}

/// A question of which one is under way at a time.
#[derive(Default)]
struct Errand {
    is_wanted: bool,
    is_running: bool,
    ended_at: Option<Instant>,
    failure: Option<Arc<Error>>,
}

impl Errand {
    fn end(&mut self, failure: Option<Error>, now: Instant) {
        (self.is_running, self.ended_at, self.failure) = (false, Some(now), failure.map(Arc::new));
    }
}

pub(super) struct Sender {
    config: Arc<Config>,
    topics: HashMap<Str, Topic>,
    queues: Vec<Queue>,
    /// The queues that have batches. They take turns at the front.
    listed: VecDeque<usize>,
    /// For each request under way, its broker and its queues.
    flights: HashMap<u64, (BrokerId, Vec<usize>)>,
    /// Numbers batches and requests.
    counter: u64,
    buffered_bytes: usize,
    producer: Option<ProducerId>,
    refresh: Errand,
    identify: Errand,
    enlist: Errand,
    transaction: transaction::Transaction,
    /// Why no more records are taken.
    refusal: Option<SendError>,
    /// The first since it was last taken.
    failure: Option<SendError>,
    rng: fastrand::Rng,
}

impl Sender {
    pub(super) fn new(config: Arc<Config>, seed: u64) -> Self {
        Self {
            config,
            topics: HashMap::default(),
            queues: Vec::new(),
            listed: VecDeque::new(),
            flights: HashMap::default(),
            counter: 0,
            buffered_bytes: 0,
            producer: None,
            refresh: Errand::default(),
            identify: Errand::default(),
            enlist: Errand::default(),
            transaction: Default::default(),
            refusal: None,
            failure: None,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Ends all lingering. Returns the mark for [`Sender::has_settled`].
    pub(super) fn flush(&mut self) -> u64 {
        for &place in &self.listed {
            self.queues[place].batches.back_mut().into_iter().for_each(|it| it.is_closed = true);
        }
        self.counter
    }

    /// Whether every batch up to a mark has its outcome.
    pub(super) fn has_settled(&self, mark: u64) -> bool {
        self.listed
            .iter()
            .all(|&place| self.queues[place].batches.front().is_none_or(|it| it.number > mark))
    }

    pub(super) fn take_failure(&mut self) -> Option<SendError> {
        self.failure.take()
    }

    pub(super) fn refuse_more(&mut self, refusal: SendError) {
        self.refusal.get_or_insert(refusal);
    }

    pub(super) fn close(&mut self) {
        self.refuse_more(SendError::Closed);
        self.fail_all(&SendError::Closed, true);
        self.transaction.fail(TransactionError::Fatal(SendError::Closed));
        self.enlist.is_running = false;
    }

    /// Changes when a caller has given [`Sender::poll`] something to do.
    pub(super) fn wishes(&self) -> impl PartialEq + use<> {
        let is_open =
            |&&place: &&usize| self.queues[place].batches.back().is_some_and(|it| !it.is_closed);
        (self.refresh.is_wanted, self.topics.len(), self.listed.iter().filter(is_open).count())
    }

    /// Gives up every batch, or every one that is not in flight.
    fn fail_all(&mut self, error: &SendError, also_in_flight: bool) {
        for &place in &self.listed {
            let queue = &mut self.queues[place];
            for batch in queue
                .batches
                .iter_mut()
                .filter(|it| !it.is_settled() && (also_in_flight || it.flight.is_none()))
            {
                self.buffered_bytes -= batch.settle(Fate::Failed(error.clone()));
                self.transaction.needs_new_epoch |= batch.sequence.is_some();
                if !matches!(error, SendError::Aborted) {
                    self.failure.get_or_insert_with(|| error.clone());
                }
            }
            queue.advance();
        }
    }

    /// Gives up one batch, and with it its transaction. The caller must advance the queue.
    fn fail(&mut self, queue: usize, batch: usize, error: SendError) {
        self.buffered_bytes -=
            self.queues[queue].batches[batch].settle(Fate::Failed(error.clone()));
        self.failure.get_or_insert_with(|| error.clone());
        if self.config.transactional_id.is_some() {
            self.transaction.doom(error);
        }
    }

    pub(super) fn refreshed(&mut self, outcome: Result<Topics, Error>, now: Instant) {
        self.refresh.end(outcome.as_ref().err().cloned(), now);
        // Such as a wrong password. Those who wait for partitions would only wait out their time.
        if let Some(error) = self.refresh.failure.as_ref().filter(|it| !it.is_retriable()) {
            let unknown = self.topics.values_mut().filter(|it| it.queues.is_empty());
            unknown.for_each(|topic| topic.failure = Some(error.clone()));
        }
        for (name, found) in outcome.unwrap_or_default() {
            let Some(topic) = self.topics.get_mut(&name) else { continue };
            let found = match found {
                Ok(found) => found,
                Err(error) => {
                    let error = Arc::new(error);
                    topic
                        .queues
                        .iter()
                        .for_each(|&place| self.queues[place].last_failure = Some(error.clone()));
                    topic.failure = Some(error);
                    continue;
                }
            };
            if std::mem::replace(&mut topic.id, found.id) != found.id {
                // It was made anew, and its epochs and partitions have started again.
                topic.queues.iter().for_each(|&place| self.queues[place].leader = Leader::UNKNOWN);
                topic.partitions = 0;
            }
            (topic.partitions, topic.failure) = (topic.partitions.max(found.leaders.len()), None);
            topic.is_awaited = false;
            for (index, leader) in found.leaders.into_iter().enumerate() {
                if index == topic.queues.len() {
                    topic.queues.push(self.queues.len());
                    self.queues.push(Queue::new(name.clone(), index as i32));
                }
                self.queues[topic.queues[index]].leader.update(leader);
            }
        }
    }

    pub(super) fn identified(&mut self, outcome: Result<ProducerId, Error>, now: Instant) {
        self.identify.end(outcome.as_ref().err().cloned(), now);
        match outcome {
            Ok(producer) => self.producer = Some(producer),
            Err(error) if error.is_retriable() => {}
            Err(error) => self.fail_all(&error.into(), false),
        }
    }
}
