//! A plan in the making, in which brokers, racks and partitions go by their places.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use millrace_client::BrokerId;

use super::Goal;
use crate::{Layout, Sizes};

pub(super) struct Broker {
    id: BrokerId,
    rack: usize,
    pub(super) bytes: u64,
    /// Its partitions, by their bytes.
    pub(super) held: BTreeSet<(u64, usize)>,
}

pub(super) struct Partition {
    pub(super) bytes: u64,
    pub(super) replicas: Vec<usize>,
    /// The brokers that have it now, and so need no copy.
    holders: Vec<usize>,
}

pub(super) struct Draft {
    pub(super) brokers: Vec<Broker>,
    pub(super) partitions: Vec<Partition>,
    /// The partitions of each topic, the largest topic first.
    pub(super) topics: Vec<Range<usize>>,
}

impl Draft {
    /// With every partition on the goal's brokers, at the goal's replication factor.
    pub(super) fn new(layout: &Layout, sizes: &Sizes, goal: &Goal) -> Self {
        let ids = Vec::from_iter(goal.brokers.iter().copied());
        let rack = |id: &BrokerId| layout.brokers.get(id).and_then(Option::as_ref);
        let broker = |id: &BrokerId| {
            let rack =
                ids.iter().position(|other| rack(other) == rack(id)).expect("it is among them");
            Broker { id: *id, rack, bytes: 0, held: BTreeSet::new() }
        };
        let places =
            |of: &[BrokerId]| Vec::from_iter(of.iter().filter_map(|id| ids.binary_search(id).ok()));
        let mut draft = Self {
            brokers: ids.iter().map(broker).collect(),
            partitions: Vec::new(),
            topics: Vec::new(),
        };
        let mut factors = Vec::new();
        for (nth, it) in layout.partitions.iter().enumerate() {
            let base = if goal.admits(it) && !goal.balance { it.bound_for() } else { &it.replicas };
            factors.push(goal.factor(it, it.bound_for().len()));
            draft.partitions.push(Partition {
                bytes: sizes.of(it),
                replicas: Vec::new(),
                holders: places(&it.replicas),
            });
            places(base).into_iter().for_each(|broker| draft.add(nth, broker));
        }
        let mut start = 0;
        for topic in layout.partitions.chunk_by(|a, b| a.name.topic == b.name.topic) {
            draft.topics.push(start..start + topic.len());
            start += topic.len();
        }
        let bytes = |topic: &Range<usize>| {
            draft.partitions[topic.clone()].iter().map(|it| it.bytes).sum::<u64>()
        };
        draft.topics.sort_by_cached_key(|topic| Reverse(bytes(topic)));
        for topic in draft.topics.clone() {
            let mut counts = draft.counts_of(topic.clone());
            for nth in topic {
                draft.fit(nth, factors[nth], &places(&layout.partitions[nth].isr), &mut counts);
            }
        }
        draft
    }

    /// `counts` is how many replicas of the partition's topic each broker has.
    fn fit(&mut self, nth: usize, factor: usize, in_sync: &[usize], counts: &mut [usize]) {
        while self.partitions[nth].replicas.len() > factor {
            let replicas = self.partitions[nth].replicas.iter().enumerate();
            let worst = replicas.max_by_key(|&(place, &it)| {
                (!in_sync.contains(&it), self.in_rack(nth, it), place > 0, self.load(it))
            });
            let worst = *worst.expect("there are too many").1;
            self.take(nth, worst);
            self.partitions[nth].replicas.retain(|&it| it != worst);
            counts[worst] -= 1;
        }
        while self.partitions[nth].replicas.len() < factor {
            let free =
                (0..self.brokers.len()).filter(|it| !self.partitions[nth].replicas.contains(it));
            let best = free.min_by_key(|&it| {
                (
                    self.in_rack(nth, it),
                    self.brokers[it].held.len(),
                    counts[it],
                    self.brokers[it].bytes,
                )
            });
            let best = best.expect("no factor is above the number of brokers");
            self.add(nth, best);
            counts[best] += 1;
        }
    }

    pub(super) fn counts_of(&self, partitions: Range<usize>) -> Vec<usize> {
        let mut counts = vec![0; self.brokers.len()];
        self.partitions[partitions]
            .iter()
            .flat_map(|it| &it.replicas)
            .for_each(|&it| counts[it] += 1);
        counts
    }

    fn load(&self, broker: usize) -> (usize, u64) {
        (self.brokers[broker].held.len(), self.brokers[broker].bytes)
    }

    /// How many of the partition's replicas are in this broker's rack.
    fn in_rack(&self, nth: usize, broker: usize) -> usize {
        let rack = self.brokers[broker].rack;
        self.partitions[nth].replicas.iter().filter(|&&it| self.brokers[it].rack == rack).count()
    }

    fn give(&mut self, nth: usize, broker: usize) {
        let (bytes, broker) = (self.partitions[nth].bytes, &mut self.brokers[broker]);
        broker.held.insert((bytes, nth));
        broker.bytes += bytes;
    }

    fn take(&mut self, nth: usize, broker: usize) {
        let (bytes, broker) = (self.partitions[nth].bytes, &mut self.brokers[broker]);
        broker.held.remove(&(bytes, nth));
        broker.bytes -= bytes;
    }

    fn add(&mut self, nth: usize, broker: usize) {
        self.give(nth, broker);
        self.partitions[nth].replicas.push(broker);
    }

    /// Whether a replica can go from one broker to another, and leave the racks no less even.
    pub(super) fn may_shift(&self, nth: usize, from: usize, to: usize) -> bool {
        let is_within_rack = self.brokers[from].rack == self.brokers[to].rack;
        !self.partitions[nth].replicas.contains(&to)
            && (is_within_rack || self.in_rack(nth, to) < self.in_rack(nth, from))
    }

    /// Whether shifting this replica adds no copy to the plan.
    pub(super) fn is_free(&self, nth: usize, from: usize, to: usize) -> bool {
        let holders = &self.partitions[nth].holders;
        !holders.contains(&from) || holders.contains(&to)
    }

    /// The new replica takes the old one's place in the order.
    pub(super) fn shift(&mut self, nth: usize, from: usize, to: usize) {
        self.take(nth, from);
        self.give(nth, to);
        self.partitions[nth].replicas.iter_mut().filter(|it| **it == from).for_each(|it| *it = to);
    }

    pub(super) fn spread_over_racks(&mut self) {
        for nth in 0..self.partitions.len() {
            loop {
                let replicas = &self.partitions[nth].replicas;
                let from = replicas
                    .iter()
                    .copied()
                    .max_by_key(|&it| (self.in_rack(nth, it), self.load(it)));
                let free = (0..self.brokers.len()).filter(|it| !replicas.contains(it));
                let to = free.min_by_key(|&it| (self.in_rack(nth, it), self.load(it)));
                match from
                    .zip(to)
                    .filter(|&(from, to)| self.in_rack(nth, to) + 1 < self.in_rack(nth, from))
                {
                    Some((from, to)) => self.shift(nth, from, to),
                    None => break,
                }
            }
        }
    }

    pub(super) fn replicas_of(&self, nth: usize) -> Vec<BrokerId> {
        self.partitions[nth].replicas.iter().map(|&it| self.brokers[it].id).collect()
    }
}
