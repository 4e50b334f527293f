//! Bounds the decompression of several batches together, whatever calls lead to their checks.

use std::cell::Cell;

thread_local! {
    static LEFT_BYTES: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Runs `work`, in which a batch that decompresses to more than what is left of `bytes` fails its
/// check as too large. Also returns how many of them were used.
pub fn with_allowance<T>(bytes: usize, work: impl FnOnce() -> T) -> (T, usize) {
    let outer = LEFT_BYTES.replace(bytes);
    let outcome = work();
    (outcome, bytes - LEFT_BYTES.replace(outer))
}

pub(crate) fn left_bytes() -> usize {
    LEFT_BYTES.get()
}

pub(super) fn spend(bytes: usize) {
    LEFT_BYTES.set(LEFT_BYTES.get().saturating_sub(bytes));
}
