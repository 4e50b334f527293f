//! A broker's disk: what outlives its process.

use std::collections::BTreeMap;

use millrace_metadata::{BrokerEpoch, PartitionId};
use millrace_replica::{History, Replica, Span};
use millrace_wire::batch::{BatchHeader, HEADER_BYTES, Marker, Stamp};
use millrace_wire::{LeaderEpoch, Offset, Uuid};

const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

pub(crate) fn batch(content: u32, producer_id: i64, base_sequence: i32) -> BatchHeader {
    BatchHeader {
        base_offset: Offset(0),
        size: HEADER_BYTES,
        leader_epoch: LeaderEpoch(-1),
        crc: content,
        attributes: 0,
        last_offset_delta: 0,
        base_timestamp: 0,
        max_timestamp: 0,
        producer_id,
        producer_epoch: 0,
        base_sequence,
        record_count: 1,
    }
}

pub(crate) fn transactional_batch(
    content: u32,
    id: i64,
    producer_epoch: i16,
    sequence: i32,
) -> BatchHeader {
    BatchHeader { attributes: TRANSACTIONAL, producer_epoch, ..batch(content, id, sequence) }
}

/// Batches have no body here, so a marker is kept in fields that the rules do not read.
pub(crate) fn marker_batch(content: u32, marker: Marker) -> BatchHeader {
    BatchHeader {
        attributes: TRANSACTIONAL | CONTROL,
        size: marker.commit.into(),
        base_timestamp: marker.decided.offset.0,
        max_timestamp: marker.decided.epoch.0.into(),
        ..transactional_batch(content, marker.producer_id, marker.producer_epoch, -1)
    }
}

pub(crate) fn marker_in(batch: &BatchHeader) -> Option<Marker> {
    batch.is_control().then_some(Marker {
        producer_id: batch.producer_id,
        producer_epoch: batch.producer_epoch,
        commit: batch.size == 1,
        decided: Stamp {
            epoch: LeaderEpoch(batch.max_timestamp as i32),
            offset: Offset(batch.base_timestamp),
        },
    })
}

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

    pub(crate) fn batches(&self) -> &[BatchHeader] {
        &self.batches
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
        self.batches.iter().for_each(|batch| history.observe(batch, marker_in(batch), 0));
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
