//! What a partition remembers of its idempotent producers, to keep their batches single and in order.

use std::collections::{BTreeMap, VecDeque};

use millrace_wire::Offset;
use millrace_wire::batch::BatchHeader;
use serde::{Deserialize, Serialize};

/// The most requests that an idempotent producer may have in flight.
const BATCHES_KEPT: usize = 5;
/// The most producers that one partition remembers. Beyond it, the longest idle are forgotten.
const PRODUCERS_MAX: usize = 100_000;

/// Where a batch went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    pub base: Offset,
    pub end: Offset,
    pub timestamp: i64,
}

impl From<&BatchHeader> for Written {
    fn from(header: &BatchHeader) -> Self {
        Self {
            base: header.base_offset,
            end: header.next_offset(),
            timestamp: header.max_timestamp,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    #[error("the producer's epoch is {sent}, and the partition has seen {seen}")]
    StaleEpoch { sent: i16, seen: i16 },
    #[error("the batch has sequence {sent}, and the partition expects {expected}")]
    OutOfOrder { sent: i32, expected: i32 },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Recent {
    first_sequence: i32,
    last_sequence: i32,
    written: Written,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Producer {
    epoch: i16,
    /// By the broker's clock: a producer that sends old timestamps is not idle.
    seen_ms: i64,
    /// Oldest first, and never empty.
    batches: VecDeque<Recent>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Producers {
    by_id: BTreeMap<i64, Producer>,
    /// Whether a producer that is unknown may yet have written here.
    incomplete: bool,
}

impl Producers {
    /// `Some` if the batch is a retry of one that is in the log.
    ///
    /// An unknown producer may start at any sequence, as in Kafka, because its topic may have been
    /// made anew. But where its first batch `may_be_astray`, a later one must not overtake it.
    pub(crate) fn check(
        &self,
        batch: &BatchHeader,
        may_be_astray: bool,
    ) -> Result<Option<Written>, SequenceError> {
        let sent = batch.base_sequence;
        let expected = match self.by_id.get(&batch.producer_id) {
            None if batch.producer_id >= 0 && may_be_astray && !self.incomplete => 0,
            None => sent,
            Some(known) if batch.producer_epoch < known.epoch => {
                return Err(SequenceError::StaleEpoch {
                    sent: batch.producer_epoch,
                    seen: known.epoch,
                });
            }
            Some(known) if batch.producer_epoch > known.epoch => 0,
            Some(known) => {
                let sequences = (sent, batch.last_sequence());
                let same = |old: &&Recent| (old.first_sequence, old.last_sequence) == sequences;
                if let Some(old) = known.batches.iter().find(same) {
                    return Ok(Some(old.written));
                }
                known
                    .batches
                    .back()
                    .map_or(0, |last| last.last_sequence.checked_add(1).unwrap_or(0))
            }
        };
        if sent == expected { Ok(None) } else { Err(SequenceError::OutOfOrder { sent, expected }) }
    }

    pub(crate) fn observe(&mut self, batch: &BatchHeader, now_ms: i64) {
        if batch.producer_id < 0 {
            return;
        }
        if self.by_id.len() >= PRODUCERS_MAX {
            self.forget_the_idlest();
        }
        let producer = self.by_id.entry(batch.producer_id).or_default();
        if producer.epoch != batch.producer_epoch {
            producer.epoch = batch.producer_epoch;
            producer.batches.clear();
        } else if producer.batches.len() == BATCHES_KEPT {
            producer.batches.pop_front();
        }
        producer.seen_ms = now_ms;
        producer.batches.push_back(Recent {
            first_sequence: batch.base_sequence,
            last_sequence: batch.last_sequence(),
            written: batch.into(),
        });
    }

    pub(crate) fn mark_incomplete(&mut self) {
        self.incomplete = true;
    }

    pub(crate) fn expire(&mut self, idle_since_ms: i64) {
        let before = self.by_id.len();
        self.by_id.retain(|_, producer| producer.seen_ms >= idle_since_ms);
        self.incomplete |= self.by_id.len() < before;
    }

    /// Forgets a tenth at a time, so that the search is rare.
    fn forget_the_idlest(&mut self) {
        let last_write = |producer: &Producer| producer.batches.back().map(|last| last.written.end);
        let mut writes: Vec<_> = self.by_id.values().map(last_write).collect();
        let oldest_kept = *writes.select_nth_unstable(PRODUCERS_MAX / 10).1;
        self.by_id.retain(|_, producer| last_write(producer) >= oldest_kept);
        self.incomplete = true;
    }
}
