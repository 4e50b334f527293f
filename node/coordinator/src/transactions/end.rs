//! Deciding a transaction, at its producer's word or at its timeout, and finishing it.

use std::collections::BTreeSet;

use millrace_wire::batch::{Marker, Stamp};
use millrace_wire::{ErrorCode, Str};

use super::transaction::EPOCH_MAX;
use super::{Change, Decision, Place, Producer, Refusal, Status, Transaction, Transactions};
use crate::Connection;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// One epoch serves many transactions. The request came on this connection.
    Old(Connection),
    /// Every transaction has an epoch of its own (KIP-890).
    EpochEach,
}

/// A decision that its partitions are yet to hear of.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub id: Str,
    pub marker: Marker,
    pub partitions: BTreeSet<Place>,
}

impl Transaction {
    /// Aborted under a new epoch, which every partition learns from its marker.
    pub(super) fn fenced(&self, now_ms: i64) -> Self {
        Self {
            producer: Producer { epoch: self.producer.epoch + 1, ..self.producer },
            previous: Some(self.producer),
            status: Status::Ending { commit: false },
            updated_ms: now_ms,
            ..self.clone()
        }
    }
}

impl Transactions {
    /// Replies with who the producer is from now on.
    pub fn end(
        &self,
        id: &Str,
        producer: Producer,
        commit: bool,
        protocol: Protocol,
        spare_id: Option<i64>,
        now_ms: i64,
    ) -> Result<Decision<Producer>, Refusal> {
        let invalid = Err(ErrorCode::INVALID_TXN_STATE.into());
        let repeated = |before: &Transaction| match before.status {
            Status::Ending { commit: decided } | Status::Ended { commit: decided }
                if decided == commit =>
            {
                Ok(Decision::unchanged(before.successor()))
            }
            _ => Err(ErrorCode::INVALID_TXN_STATE.into()),
        };
        let status = Status::Ending { commit };
        if let Protocol::Old(connection) = protocol {
            let before = self.of(id, producer)?;
            if before.status != Status::Ongoing {
                return repeated(before);
            }
            let connection = before.check_order(Some(connection))?;
            let next = Transaction {
                status,
                previous: None,
                updated_ms: now_ms,
                connection,
                ..before.clone()
            };
            return Ok(Decision::change(id, next, producer));
        }

        let is_retry = |it: &&Transaction| {
            it.previous == Some(producer) && !matches!(it.status, Status::Empty | Status::Ongoing)
        };
        if let Some(before) =
            self.by_id.get(id).filter(is_retry).filter(|it| it.successor().epoch <= EPOCH_MAX)
        {
            return repeated(before);
        }
        let before = self.of(id, producer)?;
        let started_ms = match before.status {
            Status::Ongoing => before.started_ms,
            Status::Ending { .. } => return Err(Refusal::Busy),
            // A producer aborts also when it cannot tell whether its first record arrived.
            _ if !commit && producer.epoch <= EPOCH_MAX => now_ms,
            _ => return invalid,
        };
        let next_id =
            (producer.epoch == EPOCH_MAX).then(|| spare_id.ok_or(Refusal::NeedsProducerId));
        let next = Transaction {
            status,
            next_id: next_id.transpose()?,
            started_ms,
            ..before.fenced(now_ms)
        };
        let successor = next.successor();
        Ok(Decision::change(id, next, successor))
    }

    /// Aborts the transactions that have been open for too long.
    pub fn time_out(&self, now_ms: i64) -> Vec<Change> {
        let overdue = self.timeouts.iter().take_while(|(at_ms, _)| *at_ms <= now_ms);
        overdue
            .map(|(_, id)| Change { id: id.clone(), next: Some(self.by_id[id].fenced(now_ms)) })
            .collect()
    }

    /// Its markers may be written only once the decision has committed.
    pub fn verdict(&self, id: &Str) -> Option<Verdict> {
        let (id, transaction) = self.by_id.get_key_value(id)?;
        let Status::Ending { commit } = transaction.status else { return None };
        let Producer { id: producer_id, epoch: producer_epoch } = transaction.producer;
        let marker = Marker { producer_id, producer_epoch, commit, decided: transaction.stamp };
        Some(Verdict { id: id.clone(), marker, partitions: transaction.partitions.clone() })
    }

    /// Every marker of the decision at `decided` has committed.
    pub fn complete(&self, id: &Str, decided: Stamp, now_ms: i64) -> Option<Change> {
        let before = self.by_id.get(id).filter(|it| it.stamp == decided)?;
        let Status::Ending { commit } = before.status else { return None };
        let next = Transaction {
            producer: before.successor(),
            next_id: None,
            status: Status::Ended { commit },
            partitions: BTreeSet::new(),
            updated_ms: now_ms,
            ..*before
        };
        Some(Change { id: id.clone(), next: Some(next) })
    }
}
