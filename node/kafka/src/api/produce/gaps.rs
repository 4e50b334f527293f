//! Remembers the batches that a connection will send again, so that those behind them in its
//! pipeline do not overtake them.
//!
//! A partition enforces the order of a producer that it knows. But a producer's first batch can be
//! turned away, say just before this broker learns of a new topic, and its second one arrive just after.

use std::hash::BuildHasher;

use foldhash::HashMap;
use millrace_wire::batch::BatchHeader;
use millrace_wire::{ErrorCode, Uuid};

const GAPS_MAX: usize = 4096;

/// A topic's name and id as the request gave them, and a partition.
type Place<'a> = (&'a str, Uuid, i32);

/// The lowest refused sequence, by a hash of the partition and the producer.
#[derive(Default)]
pub(crate) struct Gaps(HashMap<u64, i32>);

impl Gaps {
    fn key(&self, place: Place<'_>, batch: &BatchHeader) -> u64 {
        self.0.hasher().hash_one((place, batch.producer_id, batch.producer_epoch))
    }

    /// Whether an earlier batch of the same producer was refused, and has not come again.
    pub(super) fn precede(&self, place: Place<'_>, batch: Option<BatchHeader>) -> bool {
        batch.filter(|_| !self.0.is_empty()).is_some_and(|batch| {
            self.0
                .get(&self.key(place, &batch))
                .is_some_and(|&refused| refused < batch.base_sequence)
        })
    }

    pub(super) fn note(&mut self, place: Place<'_>, batch: Option<BatchHeader>, code: ErrorCode) {
        let Some(batch) = batch.filter(|batch| batch.producer_id >= 0) else { return };
        if code == ErrorCode::NONE {
            if !self.0.is_empty() {
                self.0.remove(&self.key(place, &batch));
            }
        } else if code.is_retriable() || code == ErrorCode::MESSAGE_TOO_LARGE {
            if self.0.len() >= GAPS_MAX {
                self.0.clear();
            }
            let lowest = self.0.entry(self.key(place, &batch)).or_insert(batch.base_sequence);
            *lowest = batch.base_sequence.min(*lowest);
        }
    }
}
