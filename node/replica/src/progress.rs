//! How far one follower has come, as its leader sees it.

use std::time::{Duration, Instant};

use millrace_metadata::BrokerEpoch;
use millrace_wire::{BrokerId, Offset};

/// A follower whose log is known to be a prefix of the leader's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stream {
    pub(crate) round: u32,
    /// Where the next push starts.
    pub(crate) sent: Offset,
    /// The high watermark and the start that the last push carried.
    pub(crate) told: Option<(Offset, Offset)>,
}

#[derive(Debug)]
pub(crate) struct Progress {
    pub(crate) id: BrokerId,
    /// The process, and its round, of the newest `Follow`.
    pub(crate) caller: Option<(BrokerEpoch, u32)>,
    pub(crate) stream: Option<Stream>,
    /// What that process has acknowledged in this leader epoch.
    pub(crate) stored: Option<Offset>,
    pub(crate) start: Offset,
    /// The process that has copied from this leader ever since its log was empty, and how far this
    /// leader had forgotten then.
    pub(crate) refill: Option<(BrokerEpoch, Offset)>,
    /// The latest time of which it is known that the follower has all that the leader had then.
    caught_up_at: Instant,
    /// The leader's end at a later time. Reaching it moves `caught_up_at` there, so a follower that
    /// keeps pace with a busy leader stays in sync without ever standing at its very end.
    mark: Option<(Offset, Instant)>,
}

impl Progress {
    pub(crate) fn new(id: BrokerId, now: Instant) -> Self {
        Self {
            id,
            caller: None,
            stream: None,
            stored: None,
            start: Offset(0),
            refill: None,
            caught_up_at: now,
            mark: None,
        }
    }

    /// Whether its log, which ends at `end`, may hold a record whose tombstone or marker the leader
    /// has `forgotten`. The key would come back, or the transaction never end.
    pub(crate) fn would_miss_deletions(
        &self,
        process: BrokerEpoch,
        end: Offset,
        forgotten: Offset,
    ) -> bool {
        end < forgotten && self.refill != Some((process, forgotten))
    }

    pub(crate) fn before_append(&mut self, leader_end: Offset, now: Instant) {
        if self.stored == Some(leader_end) {
            self.caught_up_at = now;
        }
    }

    pub(crate) fn acknowledge(&mut self, stored: Offset, leader_end: Offset, now: Instant) {
        self.stored = self.stored.max(Some(stored));
        if let Some((_, at)) = self.mark.take_if(|(mark, _)| *mark <= stored) {
            self.caught_up_at = self.caught_up_at.max(at);
        }
        if stored < leader_end {
            self.mark.get_or_insert((leader_end, now));
        }
    }

    /// A follower that has everything never lags, so an idle partition needs no traffic.
    pub(crate) fn lags(&self, leader_end: Offset, lag_max: Duration, now: Instant) -> bool {
        self.stored != Some(leader_end) && now.duration_since(self.caught_up_at) > lag_max
    }
}
