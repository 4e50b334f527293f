//! Where each leader epoch begins in a log (KIP-101).

use millrace_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

/// The newest epoch of a log that is not above the one asked for, and the offset after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochEnd {
    /// `None` if the log has only later epochs.
    pub epoch: Option<LeaderEpoch>,
    pub end: Offset,
}

/// Rising in both epoch and offset. An epoch without records has no entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    /// Those of an empty log that starts after a record of `epoch`.
    pub(crate) fn before(start: Offset, epoch: Option<LeaderEpoch>) -> Self {
        Self(epoch.map(|epoch| (epoch, start + -1)).into_iter().collect())
    }

    pub(crate) fn truncate(&mut self, end: Offset) {
        self.0.retain(|&(_, start)| start < end);
    }
    pub(crate) fn last(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|&(epoch, _)| epoch)
    }

    pub(crate) fn latest(&self, count: usize) -> &[(LeaderEpoch, Offset)] {
        &self.0[self.0.len().saturating_sub(count)..]
    }

    pub(crate) fn observe(&mut self, epoch: LeaderEpoch, base: Offset) {
        if self.last() < Some(epoch) {
            self.0.push((epoch, base));
        }
    }

    pub(crate) fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> EpochEnd {
        let later = self.0.partition_point(|&(known, _)| known <= epoch);
        EpochEnd {
            epoch: self.0[..later].last().map(|&(known, _)| known),
            end: self.0.get(later).map_or(log_end, |&(_, start)| start),
        }
    }

    pub(crate) fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let later = self.0.partition_point(|&(_, start)| start <= offset);
        self.0[..later].last().map(|&(epoch, _)| epoch)
    }

    /// Keeps the epoch of the record before `start`, so that a follower that ends there can still
    /// be compared.
    pub(crate) fn forget_before(&mut self, start: Offset) {
        let later = self.0.partition_point(|&(_, first)| first < start);
        self.0.drain(..later.saturating_sub(1));
    }
}
