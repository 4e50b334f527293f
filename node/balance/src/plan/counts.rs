//! Evens out the number of replicas, with one move for each that a broker has too many.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use super::draft::Draft;

/// Of the replicas that are nearest to the ideal size, so many each way are compared.
const COMPARED_MAX: usize = 8;

pub(super) fn even(draft: &mut Draft) {
    // Topic by topic first, so that a new broker gets its share of each, and not all of one.
    for topic in draft.topics.clone() {
        level(draft, topic, true);
    }
    level(draft, 0..draft.partitions.len(), false);
}

/// Evens out these partitions' replicas, by moves that even out the whole too.
fn level(draft: &mut Draft, pool: Range<usize>, is_a_topic: bool) {
    let mut held = vec![BTreeSet::new(); draft.brokers.len()];
    for nth in pool {
        let partition = &draft.partitions[nth];
        partition.replicas.iter().for_each(|&it| _ = held[it].insert((partition.bytes, nth)));
    }
    let total: usize = draft.brokers.iter().map(|it| it.held.len()).sum();
    let (least, most) = (total / held.len(), total.div_ceil(held.len()));
    // The pairs of brokers between which the racks let nothing move.
    let mut barred = BTreeSet::new();
    loop {
        let count = |broker: usize| draft.brokers[broker].held.len();
        let mut order = Vec::from_iter(0..held.len());
        order.sort_by_key(|&it| {
            (Reverse(held[it].len()), Reverse(count(it)), Reverse(draft.brokers[it].bytes))
        });
        let helps = |&(from, to): &(usize, usize)| {
            let is_needed = count(from) > most && count(to) < least;
            count(from) > count(to) + 1 && (is_needed || !is_a_topic)
        };
        let pairs = order.iter().take_while(|&&from| held[from].len() > 1).flat_map(|&from| {
            let (held, lighter) = (&held, order.iter().rev());
            lighter
                .take_while(move |&&to| held[to].len() + 1 < held[from].len())
                .map(move |&to| (from, to))
        });
        let mut pairs = pairs.filter(helps).filter(|pair| !barred.contains(pair));
        let Some((from, to)) = pairs.next() else { return };
        match choose(draft, &held[from], from, to) {
            Some(replica @ (_, nth)) => {
                held[from].remove(&replica);
                held[to].insert(replica);
                draft.shift(nth, from, to);
            }
            None => _ = barred.insert((from, to)),
        }
    }
}

/// One of such a size that, once the counts are even, the bytes are too.
fn choose(
    draft: &Draft,
    held: &BTreeSet<(u64, usize)>,
    from: usize,
    to: usize,
) -> Option<(u64, usize)> {
    let (giver, taker) = (&draft.brokers[from], &draft.brokers[to]);
    let ideal =
        giver.bytes.saturating_sub(taker.bytes) / (giver.held.len() - taker.held.len()) as u64;
    let may_go = |&&(_, nth): &&(u64, usize)| draft.may_shift(nth, from, to);
    let above = held.range((ideal, 0)..).filter(may_go).take(COMPARED_MAX);
    let below = held.range(..(ideal, 0)).rev().filter(may_go).take(COMPARED_MAX);
    above
        .chain(below)
        .copied()
        .min_by_key(|&(bytes, nth)| (!draft.is_free(nth, from, to), bytes.abs_diff(ideal)))
}
