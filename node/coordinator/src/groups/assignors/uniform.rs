//! Evens out the members' counts of partitions, and moves as few as that takes.

use std::collections::{BTreeMap, BTreeSet};

use millrace_metadata::PartitionId;

use super::{Candidate, Partitions, subscribers};

/// Only unequal subscriptions take more than one round, and they seldom take more than three.
const ROUNDS_MAX: usize = 16;

/// The partitions of all the topics that have the same subscribers.
struct Pool {
    /// By the place of the candidate.
    shares: BTreeMap<usize, Vec<PartitionId>>,
    /// Those that may be given more.
    takers: Vec<usize>,
}

/// A member that `is_spared` gets only what no other can take.
pub(super) fn assign(
    candidates: &[Candidate<'_>],
    is_spared: impl Fn(&Candidate<'_>) -> bool,
) -> Vec<Partitions> {
    let held = candidates
        .iter()
        .enumerate()
        .flat_map(|(place, it)| it.held.iter().map(move |&id| (id, place)));
    let holders: BTreeMap<_, _> = held.collect();
    let mut by_subscribers = BTreeMap::<_, Vec<_>>::new();
    for ((topic, count), places) in subscribers(candidates) {
        by_subscribers
            .entry(places)
            .or_default()
            .extend((0..count).map(|index| PartitionId { topic, index }));
    }

    let (mut loads, mut pools) = (vec![0; candidates.len()], Vec::new());
    for (places, mut partitions) in by_subscribers {
        let mut takers = places.clone();
        if !places.iter().all(|&place| is_spared(&candidates[place])) {
            takers.retain(|&place| !is_spared(&candidates[place]));
        }
        let mut pool =
            Pool { shares: places.into_iter().map(|place| (place, Vec::new())).collect(), takers };
        partitions.retain(|&id| {
            let share =
                holders.get(&id).and_then(|&place| Some((place, pool.shares.get_mut(&place)?)));
            let Some((place, share)) = share else { return true };
            share.push(id);
            loads[place] += 1;
            false
        });
        pools.push((pool, partitions));
    }
    // Those with the fewest choices choose first.
    pools.sort_by_key(|(pool, _)| pool.takers.len());
    for (pool, orphans) in &mut pools {
        pool.place(std::mem::take(orphans), &mut loads);
    }
    for _ in 0..ROUNDS_MAX {
        if pools.iter_mut().map(|(pool, _)| pool.level(&mut loads)).sum::<usize>() == 0 {
            break;
        }
    }

    let mut targets = vec![Partitions::new(); candidates.len()];
    for (place, share) in pools.into_iter().flat_map(|(pool, _)| pool.shares) {
        targets[place].extend(share);
    }
    targets
}

impl Pool {
    fn by_load(places: impl Iterator<Item = usize>, loads: &[usize]) -> BTreeSet<(usize, usize)> {
        places.map(|place| (loads[place], place)).collect()
    }

    fn place(&mut self, orphans: Vec<PartitionId>, loads: &mut [usize]) {
        let mut takers = Self::by_load(self.takers.iter().copied(), loads);
        for id in orphans {
            let (load, place) = takers.pop_first().expect("a pool has subscribers");
            self.shares.entry(place).or_default().push(id);
            loads[place] += 1;
            takers.insert((load + 1, place));
        }
    }

    /// Moves partitions from the fullest to the emptiest, and returns how many.
    fn level(&mut self, loads: &mut [usize]) -> usize {
        // Highest indexes go first, so that what moves is a part of each topic.
        self.shares.values_mut().for_each(|share| share.sort_by_key(|id| id.index));
        let mut takers = Self::by_load(self.takers.iter().copied(), loads);
        let mut givers = Self::by_load(self.shares.keys().copied(), loads);
        let mut moved = 0;
        while let (Some((most, giver)), Some(&(least, taker))) = (givers.pop_last(), takers.first())
            && most > least + 1
        {
            let Some(id) = self.shares.entry(giver).or_default().pop() else { continue };
            self.shares.entry(taker).or_default().push(id);
            (loads[giver], loads[taker]) = (most - 1, least + 1);
            givers.insert((most - 1, giver));
            takers.pop_first();
            takers.insert((least + 1, taker));
            if takers.remove(&(most, giver)) {
                takers.insert((most - 1, giver));
            }
            givers.remove(&(least, taker));
            moved += 1;
        }
        moved
    }
}
