//! Chooses the brokers for new partitions: even in leaders and replicas, and spread over racks.

use std::collections::BTreeMap;

use millrace_wire::BrokerId;

use crate::Broker;

pub(crate) struct Placer<'a> {
    /// One broker of each rack, then the second of each, and so on.
    ring: Vec<&'a Broker>,
}

impl<'a> Placer<'a> {
    pub(crate) fn new(brokers: impl Iterator<Item = &'a Broker>) -> Self {
        let mut seen = BTreeMap::<_, usize>::new();
        let mut ring: Vec<_> = brokers
            .map(|broker| {
                let rank = seen.entry(&broker.rack).or_default();
                *rank += 1;
                (*rank, broker)
            })
            .collect();
        ring.sort_by_key(|&(rank, broker)| (rank, &broker.rack));
        Self { ring: ring.into_iter().map(|(_, broker)| broker).collect() }
    }

    /// The replicas of the cluster's `nth` partition. Leaders go round the ring, and each lap
    /// shifts the followers, so that a lost broker's load spreads over all the others.
    pub(crate) fn place(&self, nth: usize, count: usize) -> Vec<BrokerId> {
        let size = self.ring.len();
        assert!((1..=size).contains(&count), "the caller checks the replication factor");
        let mut others = self.ring.clone();
        others.rotate_left(nth % size);
        let mut chosen = vec![others.remove(0)];
        others.rotate_left(nth / size % (size - 1).max(1));
        while chosen.len() < count {
            let in_rack = |at: &usize| chosen.iter().filter(|c| c.rack == others[*at].rack).count();
            let at = (0..others.len()).min_by_key(in_rack).expect("there are enough brokers");
            chosen.push(others.remove(at));
        }
        chosen.iter().map(|broker| broker.id).collect()
    }
}
