//! A replica's position and role.

use std::sync::Arc;
use std::time::Instant;

use millrace_metadata::controller::LogReport;
use millrace_metadata::{Partition, PartitionId};
use millrace_wire::batch::{BatchHeader, Marker};
use millrace_wire::{BrokerId, LeaderEpoch, Offset};

use crate::History;
use crate::follower::Following;
use crate::leader::Leading;

/// Enough to compare replicas that were in sync not long ago.
const REPORTED_EPOCHS_MAX: usize = 8;

/// The offsets that a log holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: Offset,
    pub end: Offset,
}

#[derive(Debug)]
pub(crate) enum Role {
    /// The partition has no leader, or the replica has not been told of one.
    Idle,
    Leader(Leading),
    Follower(Following),
}

#[derive(Debug)]
pub struct Replica {
    pub(crate) id: PartitionId,
    pub(crate) me: BrokerId,
    pub(crate) partition: Arc<Partition>,
    pub(crate) role: Role,
    pub(crate) span: Span,
    /// All before this is as durable here as the topic demands.
    pub(crate) stored: Offset,
    pub(crate) high_watermark: Offset,
    pub(crate) history: History,
    /// Before it, the log may lack tombstones and markers.
    pub(crate) forgotten: Offset,
    /// The last epoch that this replica led and has left, and what had committed by then.
    pub(crate) former_term: Option<(LeaderEpoch, Offset)>,
}

impl Replica {
    /// Takes up the role that `partition` gives, over a log that is wholly on disk.
    pub fn new(
        id: PartitionId,
        me: BrokerId,
        partition: Arc<Partition>,
        span: Span,
        history: History,
        high_watermark: Offset,
        now: Instant,
    ) -> Self {
        let mut replica = Self {
            id,
            me,
            partition,
            role: Role::Idle,
            span,
            stored: span.end,
            high_watermark: high_watermark.clamp(span.start, span.end),
            history,
            forgotten: Offset(0),
            former_term: None,
        };
        replica.set_high_watermark(replica.high_watermark);
        replica.take_role(now);
        replica.advance_high_watermark();
        replica
    }

    /// Follows the controller's newest record of the partition.
    pub fn assign(&mut self, partition: Arc<Partition>, now: Instant) {
        assert!(partition.epoch >= self.partition.epoch, "metadata is replayed in order");
        if partition.epoch == self.partition.epoch {
            return;
        }
        let new_term = partition.leader_epoch != self.partition.leader_epoch;
        if new_term {
            self.resign();
        }
        self.partition = partition;
        if new_term {
            self.take_role(now);
        } else if let Role::Leader(leading) = &mut self.role {
            leading.update(self.me, &self.partition, now);
        }
        self.advance_high_watermark();
    }

    /// Stops leading or following until the next leader epoch.
    pub fn resign(&mut self) {
        if let Role::Leader(_) = std::mem::replace(&mut self.role, Role::Idle) {
            self.former_term = Some((self.partition.leader_epoch, self.high_watermark));
        }
    }

    fn take_role(&mut self, now: Instant) {
        self.role = match self.partition.leader {
            None => Role::Idle,
            Some(leader) if leader == self.me => {
                Role::Leader(Leading::new(self.me, &self.partition, self.span.end, now))
            }
            Some(leader) => Role::Follower(Following::new(leader)),
        };
    }

    /// Notes a batch that the log has taken, as leader or as follower.
    pub fn appended(
        &mut self,
        batch: &BatchHeader,
        marker: Option<Marker>,
        now: Instant,
        now_ms: i64,
    ) {
        assert!(batch.base_offset >= self.span.end, "a log only grows at its end");
        if let Role::Leader(leading) = &mut self.role {
            for follower in &mut leading.followers {
                follower.before_append(self.span.end, now);
            }
        }
        self.span.end = batch.next_offset();
        self.history.observe(batch, marker, now_ms);
    }

    /// Notes that all before `offset` is as durable as the topic demands.
    pub fn store(&mut self, offset: Offset) {
        assert!(offset <= self.span.end, "only what was appended can be stored");
        self.stored = self.stored.max(offset);
        self.advance_high_watermark();
    }

    /// Notes that the log has dropped all before `start`.
    pub fn advance_start(&mut self, start: Offset) {
        assert!(start <= self.high_watermark, "only committed records are deleted");
        self.span.start = self.span.start.max(start);
        self.history.epochs.forget_before(self.span.start);
        self.history.transactions.forget_before(self.span.start);
    }

    pub(crate) fn set_high_watermark(&mut self, offset: Offset) {
        self.high_watermark = offset;
        self.history.transactions.settle(offset);
    }

    pub fn expire_producers(&mut self, idle_since_ms: i64) {
        self.history.producers.expire(idle_since_ms);
    }

    pub fn producer_count(&self) -> usize {
        self.history.producers.len()
    }

    /// Whether the batch would add a producer to those that are remembered.
    pub fn is_from_new_producer(&self, batch: &BatchHeader) -> bool {
        batch.producer_id >= 0 && !self.history.producers.knows(batch.producer_id)
    }

    /// Forgets the half that has not written for longest, but none with a transaction open.
    pub fn halve_producers(&mut self) {
        if let half @ 1.. = self.producer_count() / 2 {
            self.history.producers.forget_the_idlest(half);
        }
    }

    /// What the controller needs to know while the partition has no leader.
    pub fn report(&self) -> Option<LogReport> {
        self.partition.leader.is_none().then(|| LogReport {
            partition: self.id,
            leaderless_epoch: self.partition.leader_epoch,
            epochs: self.history.epochs.latest(REPORTED_EPOCHS_MAX).to_vec(),
            end: self.span.end,
        })
    }

    pub fn partition(&self) -> &Arc<Partition> {
        &self.partition
    }

    pub fn is_leader(&self) -> bool {
        matches!(self.role, Role::Leader(_))
    }

    pub fn span(&self) -> Span {
        self.span
    }

    pub fn stored(&self) -> Offset {
        self.stored
    }

    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    pub fn history(&self) -> &History {
        &self.history
    }
}
