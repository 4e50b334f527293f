//! What the sender knows of its transaction.

use std::time::Instant;

use super::queue::Sequences;
use super::{Action, ProducerId, Sender};
use crate::producer::{SendError, TransactionError};
use crate::{Error, TopicPartition};

#[derive(Clone, Debug, Default)]
pub(in crate::producer) enum Phase {
    /// The transactional id has not been taken over yet.
    #[default]
    Unclaimed,
    Idle,
    Open,
    /// The coordinator may have been told so.
    Ending {
        commit: bool,
    },
    Failed(TransactionError),
}

#[derive(Default)]
pub(in crate::producer) struct Transaction {
    pub(in crate::producer) phase: Phase,
    /// Whether it is in the old protocol, in which the client adds partitions and keeps its epoch.
    pub(in crate::producer) adds_partitions: bool,
    /// Whether a broker may know of it.
    pub(in crate::producer) is_begun: bool,
    /// A request was given up. It must not turn up in the next transaction.
    pub(in crate::producer) needs_new_epoch: bool,
    /// The queues that are being added.
    enlisting: Vec<usize>,
}

impl Transaction {
    pub(super) fn check_open(&self) -> Result<(), SendError> {
        match &self.phase {
            Phase::Open => Ok(()),
            Phase::Failed(error) => Err(error.clone().into()),
            _ => Err(SendError::NoTransaction),
        }
    }

    /// Returns the failure that stands, which is the first, unless a later one is fatal.
    pub(in crate::producer) fn fail(&mut self, error: TransactionError) -> TransactionError {
        self.needs_new_epoch = true;
        match (&self.phase, &error) {
            (Phase::Failed(first @ TransactionError::Fatal(_)), _)
            | (Phase::Failed(first), TransactionError::Abortable(_)) => return first.clone(),
            (Phase::Ending { commit: false }, TransactionError::Abortable(_)) => {}
            _ => self.phase = Phase::Failed(error.clone()),
        }
        error
    }

    pub(super) fn doom(&mut self, error: SendError) {
        self.fail(TransactionError::of(error));
    }
}

impl Sender {
    pub(in crate::producer) fn transaction(&mut self) -> &mut Transaction {
        &mut self.transaction
    }

    pub(in crate::producer) fn producer(&self) -> Option<ProducerId> {
        self.producer
    }

    /// Whether no batch, and no request of the transaction, is left.
    pub(in crate::producer) fn is_quiet(&self) -> bool {
        self.has_settled(u64::MAX) && !self.enlist.is_running
    }

    /// Makes ready for the next transaction.
    pub(in crate::producer) fn resume_as(&mut self, producer: ProducerId) {
        let is_new = self.producer.replace(producer) != Some(producer);
        for queue in &mut self.queues {
            queue.is_enlisted = false;
            if is_new {
                queue.sequences = Sequences::default();
            }
        }
        let adds_partitions = self.transaction.adds_partitions;
        self.transaction =
            Transaction { phase: Phase::Idle, adds_partitions, ..Transaction::default() };
        (self.failure, self.enlist.is_wanted) = (None, false);
    }

    /// Nothing more is sent for a transaction that cannot commit.
    pub(super) fn drop_doomed(&mut self) {
        match &self.transaction.phase {
            Phase::Failed(error) => self.fail_all(&error.clone().into(), false),
            Phase::Ending { commit: false } => self.fail_all(&SendError::Aborted, false),
            _ => {}
        }
    }

    pub(super) fn enlistment(&mut self) -> Action {
        let places: Vec<_> =
            self.listed.iter().copied().filter(|&place| !self.queues[place].is_enlisted).collect();
        let named = places
            .iter()
            .map(|&place| &self.queues[place])
            .map(|it| TopicPartition::new(it.topic.clone(), it.index));
        let action =
            Action::Enlist(self.producer.expect("a transaction has a producer"), named.collect());
        (self.transaction.enlisting, self.transaction.is_begun) = (places, true);
        action
    }

    pub(in crate::producer) fn enlisted(&mut self, outcome: Result<(), Error>, now: Instant) {
        self.enlist.end(None, now);
        match outcome {
            Ok(()) => self
                .transaction
                .enlisting
                .iter()
                .for_each(|&place| self.queues[place].is_enlisted = true),
            Err(error) => self.transaction.doom(error.into()),
        }
    }
}
