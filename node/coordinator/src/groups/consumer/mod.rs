//! Groups of the consumer protocol (KIP-848). The coordinator sets a target for every member, and
//! leads each to its own: a partition is handed on only after its owner has let go of it.

mod bridge;
mod heartbeat;
mod member;
mod reconcile;
mod target;
mod topics;

use std::collections::BTreeMap;
use std::time::Instant;

pub(super) use bridge::read_classic;
pub(super) use heartbeat::{Denial, check_heartbeat};
pub(super) use member::{Current, Member, Progress};
use millrace_metadata::PartitionId;
use millrace_wire::Str;
use millrace_wire::stored::SubscriptionValue;
use topics::Topics;

use super::assignors::Pace;
use super::partitions::{self, Partitions};
use super::{Change, Turn};
use crate::{Connection, Full, Now};

/// A partition in a target, with its owner, and in that member.
const PARTITION_BYTES: usize = 256;

static NO_PARTITIONS: Partitions = Partitions::new();

#[derive(Default)]
pub(super) struct ConsumerGroup {
    /// Rises with every change that calls for new targets.
    pub(super) epoch: i32,
    /// Of the topics that were subscribed to at that epoch.
    metadata_hash: i64,
    /// The epoch that the targets were made for.
    pub(super) target_epoch: i32,
    pub(super) changed_ms: i64,
    pub(super) members: BTreeMap<Str, Member>,
    targets: BTreeMap<Str, Partitions>,
    /// Who holds each partition, and since which of that member's epochs.
    owners: BTreeMap<PartitionId, (Str, i32)>,
    /// The member of each instance id.
    instances: BTreeMap<Str, Str>,
    topics: Topics,
    /// How many partitions the targets were last made of.
    planned: usize,
    pace: Pace,
}

impl ConsumerGroup {
    /// All that is stored changes here, so the next coordinator finds the same.
    pub(super) fn write(&mut self, turn: &mut Turn<'_>, change: Change) {
        turn.log(&change);
        self.apply(change, turn.now);
    }

    pub(super) fn apply(&mut self, change: Change, at: Now) {
        self.changed_ms = at.unix_ms;
        match change {
            Change::Epoch(Some(value)) => {
                (self.epoch, self.metadata_hash) = (value.epoch, value.metadata_hash)
            }
            Change::TargetEpoch(value) => self.target_epoch = value.map_or(0, |value| value.epoch),
            Change::Target(id, Some(value)) => {
                _ = self.targets.insert(id, partitions::from_ids(&value.partitions))
            }
            Change::Target(id, None) => _ = self.targets.remove(&id),
            Change::Subscription(id, Some(subscription)) => {
                self.topics.invalidate();
                self.instances.extend(
                    subscription.instance_id.clone().map(|instance| (instance, id.clone())),
                );
                let bytes = member::size_bytes(&id, &subscription);
                let member = self.members.entry(id).or_insert_with(|| Member::new(at.instant));
                (member.subscription, member.bytes) = (subscription, bytes);
            }
            Change::Subscription(id, None) => {
                self.topics.invalidate();
                self.set_current(&id, Current::default());
                self.instances.retain(|_, holder| *holder != id);
                self.members.remove(&id);
            }
            Change::Current(id, Some(value)) => {
                self.members.entry(id.clone()).or_insert_with(|| Member::new(at.instant));
                self.set_current(&id, Current::from_value(&value));
            }
            Change::Current(id, None) => self.set_current(&id, Current::default()),
            Change::Epoch(None) | Change::Classic(_) | Change::Offset(..) => {
                unreachable!("the group as a whole applies these")
            }
        }
    }

    /// A member that leaves frees none, so that the others can always take its partitions.
    fn partition_count(&self) -> usize {
        let planned = if self.members.is_empty() { 0 } else { self.planned };
        planned.max(self.owners.len()).max(self.targets.values().map(Partitions::len).sum())
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.members.values().map(|member| member.bytes).sum::<usize>()
            + self.partition_count() * PARTITION_BYTES
            + self.topics.size_bytes()
    }

    /// Decides on a subscription for `id`, which may take the place of another member.
    fn admit(
        &self,
        turn: &mut Turn<'_>,
        (id, replaced): (&Str, Option<&Str>),
        new: &SubscriptionValue,
    ) -> Result<(), Full> {
        let old = self.members.get(replaced.unwrap_or(id));
        let growth = member::size_bytes(id, new).saturating_sub(old.map_or(0, |it| it.bytes));
        turn.admit(growth)
    }

    fn set_current(&mut self, id: &Str, current: Current) {
        let Some(member) = self.members.get_mut(id) else { return };
        for partition in member.current.held().filter(|it| !current.holds(it)) {
            if self.owners.get(partition).is_some_and(|(owner, _)| owner == id) {
                self.owners.remove(partition);
            }
        }
        for &partition in current.held().filter(|it| !member.current.holds(it)) {
            self.owners.insert(partition, (id.clone(), current.epoch));
        }
        member.current = current;
    }

    pub(super) fn removal(id: &Str) -> [Change; 3] {
        [
            Change::Current(id.clone(), None),
            Change::Target(id.clone(), None),
            Change::Subscription(id.clone(), None),
        ]
    }

    /// Frees the member's partitions. The next heartbeat of another finds them a target.
    fn remove(&mut self, turn: &mut Turn<'_>, id: &Str) {
        Self::removal(id).into_iter().for_each(|change| self.write(turn, change));
        self.next_epoch(turn);
    }

    pub(super) fn target(&self, id: &Str) -> &Partitions {
        self.targets.get(id).unwrap_or(&NO_PARTITIONS)
    }

    pub(super) fn held_since(&self, id: &Str, partition: PartitionId) -> Option<i32> {
        self.owners.get(&partition).filter(|(owner, _)| owner == id).map(|&(_, since)| since)
    }

    pub(super) fn owned_partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.owners.keys().copied()
    }

    /// Whether every member has reached a target that is up to date.
    pub(super) fn is_settled(&self) -> bool {
        let has_arrived = |it: &Member| {
            it.current.epoch == self.epoch && it.current.progress == Progress::Settled
        };
        self.target_epoch == self.epoch && self.members.values().all(has_arrived)
    }

    pub(super) fn state_name(&self) -> &'static str {
        match () {
            () if self.members.is_empty() => "Empty",
            () if self.epoch > self.target_epoch => "Assigning",
            () if self.is_settled() => "Stable",
            () => "Reconciling",
        }
    }

    pub(super) fn resume(&mut self, now: Instant, next: Connection) {
        self.members.values_mut().for_each(|member| member.resume(now, next));
    }

    pub(super) fn deadline(&self, turn: &Turn<'_>) -> Option<Instant> {
        let session = turn.settings.session_of(turn.image, &turn.group);
        self.members.values().map(|member| member.deadline(session)).min()
    }

    pub(super) fn on_time(&mut self, turn: &mut Turn<'_>) {
        let (now, session) = (turn.now.instant, turn.settings.session_of(turn.image, &turn.group));
        let overdue = self.members.iter().filter(|(_, member)| member.deadline(session) <= now);
        let overdue: Vec<_> =
            overdue.map(|(id, it)| (id.clone(), it.due.is_some_and(|due| due <= now))).collect();
        for (id, is_late) in overdue {
            let why =
                if is_late { "did not finish its rebalance in time" } else { "has gone silent" };
            turn.notify(format!("removed the member {id:?}, which {why}"));
            self.remove(turn, &id);
        }
    }
}
