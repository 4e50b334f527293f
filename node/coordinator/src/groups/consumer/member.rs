//! One member of a consumer group.

use std::time::{Duration, Instant};

use millrace_metadata::PartitionId;
use millrace_wire::Str;
use millrace_wire::stored::{CurrentValue, Protocol, SubscriptionValue};

use crate::Connection;
use crate::groups::partitions::{self, Partitions};
use crate::groups::turn::millis;

/// The epoch of a static member that has left for a while, and keeps its partitions.
pub(super) const AWAY: i32 = -2;

/// How far a member is on its way to its target. The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::groups) enum Progress {
    #[default]
    Settled = 0,
    /// It has been asked to give partitions up.
    Revoking = 1,
    /// Others have yet to give up partitions for it.
    Waiting = 2,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::groups) struct Current {
    pub(in crate::groups) epoch: i32,
    /// The last epoch that the member is known to have heard of.
    pub(in crate::groups) previous_epoch: i32,
    pub(in crate::groups) progress: Progress,
    pub(in crate::groups) assigned: Partitions,
    pub(in crate::groups) revoking: Partitions,
}

impl Current {
    pub(in crate::groups) fn held(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.iter().chain(&self.revoking)
    }

    pub(super) fn holds(&self, partition: &PartitionId) -> bool {
        self.assigned.contains(partition) || self.revoking.contains(partition)
    }

    pub(in crate::groups) fn to_value(&self) -> CurrentValue {
        CurrentValue {
            epoch: self.epoch,
            previous_epoch: self.previous_epoch,
            state: self.progress as i8,
            assigned: partitions::to_ids(&self.assigned),
            revoking: partitions::to_ids(&self.revoking),
        }
    }

    pub(super) fn from_value(value: &CurrentValue) -> Self {
        Self {
            epoch: value.epoch,
            previous_epoch: value.previous_epoch,
            progress: match value.state {
                0 => Progress::Settled,
                1 => Progress::Revoking,
                _ => Progress::Waiting,
            },
            assigned: partitions::from_ids(&value.assigned),
            revoking: partitions::from_ids(&value.revoking),
        }
    }
}

pub(in crate::groups) struct Member {
    pub(in crate::groups) subscription: SubscriptionValue,
    /// See [`size_bytes`].
    pub(super) bytes: usize,
    pub(in crate::groups) current: Current,
    pub(super) heard: Instant,
    /// By then it must have given up its partitions or, if it is classic, have joined or synced.
    pub(in crate::groups) due: Option<Instant>,
    /// The latest that its heartbeats have used.
    pub(super) connection: Connection,
}

/// About the memory of a member without its partitions, and with its places in the group's maps.
pub(super) fn size_bytes(id: &Str, it: &SubscriptionValue) -> usize {
    const MAPS_BYTES: usize = 1024;
    // Twice, for what an allocation takes beyond its length.
    let text = |text: &Str| 2 * size_of::<Str>() + text.len();
    let protocol = |it: &Protocol| size_of::<Protocol>() + it.name.len() + it.metadata.len();
    let options = [&it.instance_id, &it.rack_id, &it.regex].into_iter().flatten();
    let texts = [id, &it.client_id].into_iter().chain(options).chain(&it.topics);
    let protocols = it.classic.iter().flat_map(|terms| &terms.protocols);
    2 * size_of::<Member>()
        + MAPS_BYTES
        + texts.map(text).chain(protocols.map(protocol)).sum::<usize>()
}

impl Member {
    pub(super) fn new(now: Instant) -> Self {
        let (subscription, current, connection) = Default::default();
        Self { subscription, bytes: 0, current, heard: now, due: None, connection }
    }

    pub(in crate::groups) fn is_classic(&self) -> bool {
        self.subscription.classic.is_some()
    }

    pub(super) fn start_rebalance(&mut self, now: Instant) {
        self.due.get_or_insert(now + millis(self.subscription.rebalance_timeout_ms));
    }

    pub(super) fn resume(&mut self, now: Instant, next: Connection) {
        (self.heard, self.due, self.connection) = (now, None, next);
        if self.current.progress == Progress::Revoking {
            self.start_rebalance(now);
        }
    }

    pub(super) fn deadline(&self, session: Duration) -> Instant {
        let own = self.subscription.classic.as_ref().map(|terms| millis(terms.session_timeout_ms));
        let silent = self.heard + own.unwrap_or(session);
        self.due.map_or(silent, |due| due.min(silent))
    }
}
