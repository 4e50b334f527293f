//! A sum over the whole broker, of which each shard or partition owns a part.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct Tally(Arc<AtomicUsize>);

/// It leaves the sum when it is dropped.
pub(crate) struct Part {
    sum: Arc<AtomicUsize>,
    own: usize,
}

impl Tally {
    pub(crate) fn part(&self, own: usize) -> Part {
        self.0.fetch_add(own, Relaxed);
        Part { sum: self.0.clone(), own }
    }

    pub(crate) fn sum(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn parts(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

impl Part {
    pub(crate) fn set(&mut self, own: usize) {
        if own != self.own {
            self.sum.fetch_add(own.wrapping_sub(self.own), Relaxed);
            self.own = own;
        }
    }

    /// The sum of all other parts.
    pub(crate) fn others(&self) -> usize {
        self.sum.load(Relaxed) - self.own
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.set(0);
    }
}
