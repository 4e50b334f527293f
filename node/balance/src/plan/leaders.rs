//! Evens out the preferred leaders by the order of the replicas, which copies nothing.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use super::draft::Draft;

struct Leaders<'a> {
    draft: &'a mut Draft,
    /// The partitions that each broker comes first in.
    led: Vec<BTreeSet<usize>>,
}

pub(super) fn even(draft: &mut Draft) {
    let mut led = vec![BTreeSet::new(); draft.brokers.len()];
    draft.partitions.iter().enumerate().for_each(|(nth, it)| _ = led[it.replicas[0]].insert(nth));
    let mut leaders = Leaders { draft, led };
    for topic in leaders.draft.topics.clone() {
        let mut counts =
            Vec::from_iter(leaders.led.iter().map(|it| it.range(topic.clone()).count()));
        for nth in topic {
            let replicas = &leaders.draft.partitions[nth].replicas;
            let count = |broker: usize| leaders.led[broker].len();
            let (from, to) =
                (replicas[0], replicas.iter().copied().min_by_key(|&it| (counts[it], count(it))));
            if let Some(to) =
                to.filter(|&to| counts[to] + 1 < counts[from] && count(to) + 1 < count(from))
            {
                (counts[from], counts[to]) = (counts[from] - 1, counts[to] + 1);
                leaders.pass(nth, to);
            }
        }
    }
    loop {
        let mut order = Vec::from_iter(0..leaders.led.len());
        order.sort_by_key(|&it| Reverse(leaders.led[it].len()));
        let Some(chain) = order.into_iter().find_map(|from| leaders.chain(from)) else { return };
        chain.into_iter().for_each(|(nth, to)| leaders.pass(nth, to));
    }
}

impl Leaders<'_> {
    fn pass(&mut self, nth: usize, to: usize) {
        let replicas = &mut self.draft.partitions[nth].replicas;
        self.led[replicas[0]].remove(&nth);
        self.led[to].insert(nth);
        let place = replicas.iter().position(|&it| it == to).expect("it is a replica");
        replicas[..=place].rotate_right(1);
    }

    /// The shortest chain of hand-overs from this broker to one that leads two fewer.
    fn chain(&self, from: usize) -> Option<Vec<(usize, usize)>> {
        let is_short = |broker: usize| self.led[broker].len() + 1 < self.led[from].len();
        (0..self.led.len()).find(|&it| is_short(it))?;
        let (mut reached_by, mut queue) = (vec![None; self.led.len()], VecDeque::from([from]));
        while let Some(broker) = queue.pop_front() {
            for &nth in &self.led[broker] {
                for &next in &self.draft.partitions[nth].replicas[1..] {
                    if next == from || reached_by[next].is_some() {
                        continue;
                    }
                    reached_by[next] = Some((nth, broker));
                    if is_short(next) {
                        let back = std::iter::successors(Some(next), |&it| Some(reached_by[it]?.1));
                        return Some(back.filter_map(|it| Some((reached_by[it]?.0, it))).collect());
                    }
                    queue.push_back(next);
                }
            }
        }
        None
    }
}
