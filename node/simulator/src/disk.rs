//! A broker's disk: what outlives its process.

use std::collections::BTreeMap;

use millrace_metadata::{BrokerEpoch, PartitionId};
use millrace_replica::{History, Replica, Span};
use millrace_wire::batch::BatchHeader;
use millrace_wire::{Offset, Uuid};

#[derive(Clone)]
pub(crate) struct Disk {
    pub(crate) directory: Uuid,
    pub(crate) clean_stop: Option<BrokerEpoch>,
    pub(crate) logs: BTreeMap<PartitionId, Log>,
}

impl Disk {
    pub(crate) fn new(directory: Uuid) -> Self {
        Self { directory, clean_stop: None, logs: BTreeMap::new() }
    }
}

/// Each batch is one record, whose `crc` stands for its content.
#[derive(Clone, Debug, Default)]
pub(crate) struct Log {
    /// The offset of the first of `batches`. Those before `start` stay, in place of a checkpoint.
    base: Offset,
    batches: Vec<BatchHeader>,
    before_base: Option<History>,
    pub(crate) start: Offset,
    pub(crate) synced: Offset,
    pub(crate) saved_high_watermark: Offset,
}

impl Log {
    pub(crate) fn end(&self) -> Offset {
        self.base + self.batches.len() as i64
    }

    pub(crate) fn span(&self) -> Span {
        Span { start: self.start, end: self.end() }
    }

    pub(crate) fn at(&self, offset: Offset) -> Option<&BatchHeader> {
        self.batches.get(usize::try_from(offset - self.base).ok()?)
    }

    /// Syncs, and stores what the replica has derived.
    pub(crate) fn checkpoint(&mut self, replica: &Replica) {
        self.synced = self.end();
        self.saved_high_watermark = replica.high_watermark();
        if self.batches.is_empty() {
            self.before_base = Some(replica.history().clone());
        }
    }

    pub(crate) fn push(&mut self, batch: BatchHeader) {
        assert_eq!(batch.base_offset, self.end(), "a log has no gaps");
        self.batches.push(batch);
    }

    pub(crate) fn history(&self) -> History {
        let mut history =
            self.before_base.clone().unwrap_or_else(|| History::starting_at(self.base));
        self.batches.iter().for_each(|batch| history.observe(batch, 0));
        history
    }

    pub(crate) fn truncate(&mut self, end: Offset) {
        self.batches.truncate((end - self.base) as usize);
        self.start = self.start.min(self.end());
        self.synced = self.synced.min(self.end());
        self.saved_high_watermark = self.saved_high_watermark.min(self.end());
    }

    pub(crate) fn reset(&mut self, start: Offset) {
        *self = Self {
            base: start,
            batches: Vec::new(),
            before_base: None,
            start,
            synced: start,
            saved_high_watermark: start,
        };
    }
}
