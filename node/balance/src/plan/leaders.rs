//! Evens out the preferred leaders by the order of the replicas, which copies nothing.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use super::draft::Draft;

/// Partitions, each with its next leader. Only the brokers at its ends lead more or fewer afterwards.
type Chain = Vec<(usize, usize)>;

struct Leaders<'a> {
    draft: &'a mut Draft,
    /// The partitions that each broker comes first in.
    led: Vec<BTreeSet<usize>>,
    /// For each partition, the first of its topic.
    topic_of: Vec<usize>,
    /// How many of a topic those are, by topic and broker.
    shares: HashMap<(usize, usize), usize>,
}

/// The whole comes first, and each topic is evened out as far as that allows.
pub(super) fn even(draft: &mut Draft) {
    let led = vec![BTreeSet::new(); draft.brokers.len()];
    let (topics, mut topic_of) = (draft.topics.clone(), vec![0; draft.partitions.len()]);
    topics.iter().for_each(|topic| topic_of[topic.clone()].fill(topic.start));
    let mut leaders = Leaders { draft, led, topic_of, shares: HashMap::new() };
    (0..leaders.draft.partitions.len()).for_each(|nth| leaders.note(nth));
    for nth in topics.iter().cloned().flatten() {
        let replicas = &leaders.draft.partitions[nth].replicas;
        let load = |broker: usize| (leaders.share(nth, broker), leaders.led[broker].len());
        let (from, to) = (load(replicas[0]), replicas.iter().copied().min_by_key(|&it| load(it)));
        if let Some(to) = to.filter(|&to| load(to).0 + 1 < from.0 && load(to).1 + 1 < from.1) {
            leaders.pass(nth, to);
        }
    }
    loop {
        while leaders.level(Leaders::for_the_whole) {}
        let mut is_settled = true;
        for topic in topics.iter().filter(|it| it.len() > 1) {
            while leaders.level(|it, from| it.for_a_topic(topic, from)) {
                is_settled = false;
            }
        }
        if is_settled {
            return;
        }
    }
}

impl Leaders<'_> {
    /// How many partitions the broker leads of this one's topic.
    fn share(&self, nth: usize, broker: usize) -> usize {
        self.shares.get(&(self.topic_of[nth], broker)).copied().unwrap_or(0)
    }

    fn note(&mut self, nth: usize) {
        let leader = self.draft.partitions[nth].replicas[0];
        self.led[leader].insert(nth);
        *self.shares.entry((self.topic_of[nth], leader)).or_default() += 1;
    }

    fn pass(&mut self, nth: usize, to: usize) {
        let topic = self.topic_of[nth];
        let replicas = &mut self.draft.partitions[nth].replicas;
        self.led[replicas[0]].remove(&nth);
        self.shares.entry((topic, replicas[0])).and_modify(|it| *it -= 1);
        let place = replicas.iter().position(|&it| it == to).expect("it is a replica");
        replicas[..=place].rotate_right(1);
        self.note(nth);
    }

    /// Carries out the chain of the busiest broker that has one, and says whether any has.
    fn level(&mut self, find: impl Fn(&Self, usize) -> Option<Chain>) -> bool {
        let mut order = Vec::from_iter(0..self.led.len());
        order.sort_by_key(|&it| Reverse(self.led[it].len()));
        let Some(chain) = order.into_iter().find_map(|from| find(self, from)) else { return false };
        chain.into_iter().for_each(|(nth, to)| self.pass(nth, to));
        true
    }

    /// From this broker to one that leads two fewer.
    fn for_the_whole(&self, from: usize) -> Option<Chain> {
        let is_short = |broker: usize| self.led[broker].len() + 1 < self.led[from].len();
        self.chain(from, 0..usize::MAX, is_short, |_, _, _| true)
    }

    /// From this broker to one that leads two fewer of the topic. If that would make the whole less
    /// even, it goes on through other topics that are none the worse for it.
    fn for_a_topic(&self, topic: &Range<usize>, from: usize) -> Option<Chain> {
        let share = |broker| self.share(topic.start, broker);
        let limit = share(from).checked_sub(1).filter(|&it| it > 0)?;
        let mut chain = self.chain(from, topic.clone(), |it| share(it) < limit, |_, _, _| true)?;
        let (to, has_room) =
            (chain[0].1, |it: usize| it == from || self.led[it].len() < self.led[from].len());
        if !has_room(to) {
            let is_harmless = |nth, from, to| {
                !topic.contains(&nth) && self.share(nth, from) > self.share(nth, to)
            };
            chain.extend(self.chain(to, 0..usize::MAX, has_room, is_harmless)?);
        }
        Some(chain)
    }

    /// The shortest chain of hand-overs among these partitions, from its end backwards.
    fn chain(
        &self,
        from: usize,
        among: Range<usize>,
        is_end: impl Fn(usize) -> bool,
        may_pass: impl Fn(usize, usize, usize) -> bool,
    ) -> Option<Chain> {
        (0..self.led.len()).find(|&it| is_end(it))?;
        let (mut reached_by, mut queue) = (vec![None; self.led.len()], VecDeque::from([from]));
        while let Some(broker) = queue.pop_front() {
            for &nth in self.led[broker].range(among.clone()) {
                for &next in &self.draft.partitions[nth].replicas[1..] {
                    if next == from || reached_by[next].is_some() || !may_pass(nth, broker, next) {
                        continue;
                    }
                    reached_by[next] = Some((nth, broker));
                    if is_end(next) {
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
