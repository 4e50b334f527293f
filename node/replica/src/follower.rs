//! The follower's rules: finding where its log leaves the leader's, and copying from there.

use millrace_metadata::BrokerEpoch;
use millrace_wire::batch::BatchHeader;
use millrace_wire::{BrokerId, LeaderEpoch, Offset};

use crate::epochs::Epochs;
use crate::replica::Role;
use crate::{Ack, Correction, EpochEnd, Follow, History, Push, Replica, Span};

#[derive(Debug)]
pub(crate) struct Following {
    leader: BrokerId,
    round: u32,
    /// Whether the leader has accepted the present round. Until then the log may hold records
    /// that the leader does not have, and must not be acknowledged.
    accepted: bool,
}

impl Following {
    pub(crate) fn new(leader: BrokerId) -> Self {
        Self { leader, round: 0, accepted: false }
    }
}

/// What a follower does with a [`Push`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    /// Append its records, then call [`Replica::took`].
    Append,
    Ignore,
    /// Something was lost on the way: send a new [`Follow`].
    FollowAgain,
}

/// What a follower does to its log, before it calls [`Replica::repaired`] and follows again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    Truncate(Offset),
    /// Drop everything, and start empty at this offset, after a record of this epoch.
    Reset(Offset, Option<LeaderEpoch>),
}

impl Replica {
    pub fn leader_followed(&self) -> Option<BrokerId> {
        if let Role::Follower(following) = &self.role { Some(following.leader) } else { None }
    }

    /// Starts a new round with the leader. Whatever answers an earlier one is ignored from now on.
    pub fn follow(&mut self, broker_epoch: BrokerEpoch) -> Option<Follow> {
        let Role::Follower(following) = &mut self.role else { return None };
        following.round += 1;
        following.accepted = false;
        Some(Follow {
            leader_epoch: self.partition.leader_epoch,
            broker_epoch,
            round: following.round,
            start: self.span.start,
            end: self.span.end,
            last_epoch: self.history.epochs.last(),
            stored: self.stored,
        })
    }

    fn is_current(&self, leader_epoch: LeaderEpoch, round: u32) -> bool {
        matches!(&self.role, Role::Follower(following) if following.round == round)
            && leader_epoch == self.partition.leader_epoch
    }

    pub fn on_push(&self, push: &Push) -> Reaction {
        if !self.is_current(push.leader_epoch, push.round) || push.from < self.span.end {
            Reaction::Ignore
        } else if push.from > self.span.end {
            Reaction::FollowAgain
        } else {
            Reaction::Append
        }
    }

    /// Whether pushed batches can be the leader's. They are not if it lost its leadership and
    /// rewrote its log while they were being sent.
    pub fn fits(&self, batches: impl Iterator<Item = BatchHeader>) -> bool {
        let mut last = self.history.epochs.last();
        batches.into_iter().all(|batch| {
            let rising = last.replace(batch.leader_epoch) <= Some(batch.leader_epoch);
            rising && batch.leader_epoch <= self.partition.leader_epoch
        })
    }

    /// Finishes a push whose records are appended. Returns the offset that the log may now start at.
    pub fn took(&mut self, push: &Push) -> Offset {
        if let Role::Follower(following) = &mut self.role {
            following.accepted = true;
        }
        self.set_high_watermark(self.high_watermark.max(push.high_watermark.min(self.span.end)));
        push.start.min(self.high_watermark)
    }

    pub fn ack(&self, broker_epoch: BrokerEpoch) -> Option<Ack> {
        matches!(&self.role, Role::Follower(following) if following.accepted).then_some(Ack {
            leader_epoch: self.partition.leader_epoch,
            broker_epoch,
            stored: self.stored,
            start: self.span.start,
        })
    }

    /// Truncation goes by leader epoch alone. A follower's high watermark trails the leader's, so
    /// cutting back to it would drop committed records.
    pub fn on_correction(&self, correction: &Correction) -> Option<Repair> {
        if !self.is_current(correction.leader_epoch, correction.round) {
            return None;
        }
        let common_end = match correction.shared {
            Some(EpochEnd { epoch: Some(epoch), end }) => {
                Some(end.min(self.history.epochs.end_of(epoch, self.span.end).end))
            }
            _ => None,
        };
        Some(match common_end.filter(|&end| end >= self.span.start) {
            Some(end) => Repair::Truncate(end),
            None => Repair::Reset(correction.start, correction.epoch_before_start),
        })
    }

    /// Takes the log as `repair` has left it, and the history that was rebuilt from it.
    pub fn repaired(&mut self, repair: Repair, span: Span, rebuilt: History) {
        // A log that is empty now no longer shows its last epoch. Without one the next leader could
        // not tell that it is in order, and would send it back to an earlier offset.
        match repair {
            Repair::Truncate(_) => self.history.epochs.truncate(span.end),
            Repair::Reset(start, epoch) => self.history.epochs = Epochs::before(start, epoch),
        }
        self.history.producers = rebuilt.producers;
        self.history.transactions = rebuilt.transactions;
        self.span = span;
        self.stored = self.stored.clamp(span.start, span.end);
        // It falls only after an election that was reported as a possible loss.
        self.set_high_watermark(self.high_watermark.clamp(span.start, span.end));
    }
}
