//! Evens out the bytes by swaps, which leave the counts as they are.

use std::cmp::Reverse;

use super::draft::Draft;

/// A gap between two brokers is worth a swap once it is over this share of the mean, and this size.
const GAP_SHARE: u64 = 5;
const GAP_BYTES_MIN: u64 = 16 << 20;
/// Of a broker's largest replicas, so many are tried.
const TRIED_MAX: usize = 256;

pub(super) fn even(draft: &mut Draft) {
    let mean = draft.brokers.iter().map(|it| it.bytes).sum::<u64>() / draft.brokers.len() as u64;
    let tolerance = GAP_BYTES_MIN.max(mean / GAP_SHARE);
    // Each swap narrows a gap, so this ends.
    while let Some((heavy, light, large, small)) = next(draft, tolerance) {
        draft.shift(large, heavy, light);
        draft.shift(small, light, heavy);
    }
}

fn next(draft: &Draft, tolerance: u64) -> Option<(usize, usize, usize, usize)> {
    let bytes = |broker: usize| draft.brokers[broker].bytes;
    let mut order = Vec::from_iter(0..draft.brokers.len());
    order.sort_by_key(|&it| Reverse(bytes(it)));
    order.iter().find_map(|&heavy| {
        let mut lighter =
            order.iter().rev().take_while(|&&light| bytes(light) + tolerance < bytes(heavy));
        lighter.find_map(|&light| {
            swap(draft, heavy, light).map(|(large, small)| (heavy, light, large, small))
        })
    })
}

/// The two replicas whose exchange comes nearest to closing the gap, if it is worth the copying.
fn swap(draft: &Draft, heavy: usize, light: usize) -> Option<(usize, usize)> {
    let (giver, taker) = (&draft.brokers[heavy], &draft.brokers[light]);
    let gap = giver.bytes - taker.bytes;
    let large = giver
        .held
        .range(..(gap * 2, 0))
        .rev()
        .filter(|&&(_, nth)| draft.may_shift(nth, heavy, light));
    let swaps = large.take(TRIED_MAX).flat_map(|&(bytes, large)| {
        let (ideal, may_go) = (bytes.saturating_sub(gap / 2), |it: &&(u64, usize)| {
            draft.may_shift(it.1, light, heavy)
        });
        let nearest = [
            taker.held.range((ideal, 0)..).find(may_go),
            taker.held.range(..(ideal, 0)).rfind(may_go),
        ];
        nearest.into_iter().flatten().filter_map(move |&(less, small)| {
            let left = gap.abs_diff(2 * bytes.checked_sub(less)?);
            // It must close more of the gap than it copies for nothing.
            (left + 2 * less < gap).then_some((left + less, large, small))
        })
    });
    swaps.min().map(|(_, large, small)| (large, small))
}
