//! Decides the moves that take a layout to a goal.
//!
//! What must change comes first: replicas on brokers that are leaving, and replication factors.
//! Then come racks, counts, bytes and leaders, each only as far as the ones before allow.

mod bytes;
mod counts;
mod draft;
mod leaders;

use std::collections::{BTreeMap, BTreeSet};

use millrace_client::{BrokerId, TopicPartition};

use self::draft::Draft;
use crate::{Layout, Partition, Sizes};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Goal {
    /// The brokers that are to hold every replica.
    pub brokers: BTreeSet<BrokerId>,
    /// The topics that are to have another replication factor. None gets more than there are brokers.
    pub factors: BTreeMap<String, usize>,
    /// Whether to even out the load too. Moves under way are then planned anew.
    pub balance: bool,
}

impl Goal {
    fn factor(&self, partition: &Partition, present: usize) -> usize {
        self.factors.get(&*partition.name.topic).map_or(present, |&it| it).min(self.brokers.len())
    }

    /// Whether a partition is on its way to brokers and a replication factor that will do.
    pub fn admits(&self, partition: &Partition) -> bool {
        let bound = partition.bound_for();
        bound.len() == self.factor(partition, bound.len())
            && bound.iter().all(|id| self.brokers.contains(id))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub partition: TopicPartition,
    pub from: Vec<BrokerId>,
    /// The same as `from`, to cancel a move.
    pub to: Vec<BrokerId>,
    /// To be copied, for all the new replicas together.
    pub bytes: u64,
}

pub fn plan(layout: &Layout, sizes: &Sizes, goal: &Goal) -> Vec<Move> {
    if goal.brokers.is_empty() {
        return Vec::new();
    }
    let mut draft = Draft::new(layout, sizes, goal);
    if goal.balance {
        draft.spread_over_racks();
        counts::even(&mut draft);
        bytes::even(&mut draft);
        leaders::even(&mut draft);
    }
    let moved = |(nth, partition): (usize, &Partition)| {
        let to = Some(draft.replicas_of(nth)).filter(|to| to != partition.bound_for())?;
        let copies = to.iter().filter(|id| !partition.replicas.contains(id)).count() as u64;
        let (from, bytes) = (partition.replicas.clone(), copies * sizes.of(partition));
        Some(Move { partition: partition.name.clone(), from, to, bytes })
    };
    layout.partitions.iter().enumerate().filter_map(moved).collect()
}

#[cfg(test)]
mod tests;
