//! What stays of each batch.

use std::collections::{BTreeMap, BTreeSet};

use millrace_wire::batch::{Batch, BatchHeader, Record, Retained};
use millrace_wire::{LeaderEpoch, Offset};

use super::key_map::KeyMap;

/// A batch that decompresses to more than this is kept whole.
pub(super) const DECOMPRESSED_BYTES_MAX: usize = 32 << 20;

/// What the caller knows about the batches of a pass.
#[derive(Default)]
pub struct Survivors {
    /// For each aborted transaction, its producer and first offset, and its marker's offset.
    pub aborted: BTreeMap<(i64, Offset), Offset>,
    /// The batches from which a new replica learns of the producers. They stay, even if empty.
    pub remembered: BTreeSet<Offset>,
}

impl Survivors {
    pub(super) fn is_aborted(&self, batch: &BatchHeader) -> bool {
        let (producer, base) = (batch.producer_id, batch.base_offset);
        let latest = self.aborted.range((producer, Offset(0))..=(producer, base)).next_back();
        batch.is_transactional() && latest.is_some_and(|(_, &marker)| base < marker)
    }
}

/// Is shown every batch from the start of the log, in order.
#[derive(Default)]
pub(super) struct Filter {
    pub(super) survivors: Survivors,
    /// Tombstones and markers before it have stayed for long enough.
    horizon: Offset,
    /// The producers with records left in the transaction that has not ended yet.
    with_records: BTreeSet<i64>,
    epoch: Option<LeaderEpoch>,
    /// A batch was not looked into, and any later tombstone may be for one of its records.
    blind: bool,
    pub(super) first_deletion: Option<Offset>,
    pub(super) forgotten: u64,
}

impl Filter {
    pub(super) fn new(horizon: Offset) -> Self {
        Self { horizon, ..Self::default() }
    }

    /// `is_last` of its new segment, whose name and end must not change.
    pub(super) fn apply(&mut self, batch: &Batch<'_>, keys: &KeyMap, is_last: bool) -> Retained {
        let header = &batch.header;
        // Followers are compared by where each epoch begins.
        let begins_epoch = self.epoch.replace(header.leader_epoch) != Some(header.leader_epoch);
        let must_stay =
            is_last || begins_epoch || self.survivors.remembered.contains(&header.base_offset);
        if header.is_control() {
            let is_needed = self.with_records.remove(&header.producer_id) || must_stay;
            return if is_needed || !self.forget(header.base_offset) {
                Retained::All
            } else {
                Retained::None
            };
        }
        let retained = if self.survivors.is_aborted(header) {
            Retained::None
        } else {
            let filtered = batch
                .decompress(DECOMPRESSED_BYTES_MAX)
                .and_then(|it| it.retain(|it| self.keeps(it, keys)));
            self.blind |= filtered.is_err();
            filtered.unwrap_or(Retained::All)
        };
        match retained {
            Retained::None if must_stay && header.record_count == 0 => Retained::All,
            Retained::None if must_stay => Retained::Some(header.emptied(), Vec::new()),
            Retained::None => Retained::None,
            retained => {
                self.with_records.extend(header.is_transactional().then_some(header.producer_id));
                retained
            }
        }
    }

    /// A record without a key is from before the topic was compacted. Nothing replaces it.
    fn keeps(&mut self, record: &Record<'_>, keys: &KeyMap) -> bool {
        record.key.is_none_or(|key| {
            !keys.has_later(key, record.offset)
                && (record.value.is_some() || self.blind || !self.forget(record.offset))
        })
    }

    /// Whether a tombstone or a marker can go now. If not, a later pass comes back for it.
    fn forget(&mut self, offset: Offset) -> bool {
        if offset < self.horizon {
            self.forgotten += 1;
        } else {
            self.first_deletion.get_or_insert(offset);
        }
        offset < self.horizon
    }
}
