//! One batch, from its first record to its outcome.

use std::time::Instant;

use bytes::Bytes;
use millrace_wire::batch::{
    self, BatchBuilder, BatchError, BatchHeader, Checksum, HEADER_BYTES, Producer,
};

use crate::producer::delivery::{Fate, Promise};

pub(super) enum Content {
    Open(BatchBuilder),
    Sealed(Bytes),
    /// It keeps its place until all before it are settled too.
    Settled {
        written: bool,
    },
}

pub(super) struct Batch {
    /// Rises from batch to batch. The halves of a split share it.
    pub(super) number: u64,
    pub(super) content: Content,
    pub(super) promise: Promise,
    pub(super) records: i32,
    /// What it takes of the buffer.
    pub(super) bytes: usize,
    pub(super) created: Instant,
    /// It takes no more records, and does not linger.
    pub(super) is_closed: bool,
    pub(super) sequence: Option<i32>,
    /// The request that carries it.
    pub(super) flight: Option<u64>,
    /// Whether nothing was before it when it was last sent.
    pub(super) was_first: bool,
    /// An attempt went unanswered, so it may be in the log, or get there yet.
    pub(super) is_in_doubt: bool,
}

impl Batch {
    pub(super) fn new(number: u64, builder: BatchBuilder, created: Instant) -> Self {
        Self {
            number,
            records: builder.record_count(),
            bytes: builder.size_bytes(),
            content: Content::Open(builder),
            promise: Promise::default(),
            created,
            is_closed: false,
            sequence: None,
            flight: None,
            was_first: false,
            is_in_doubt: false,
        }
    }

    pub(super) fn is_settled(&self) -> bool {
        matches!(self.content, Content::Settled { .. })
    }

    /// Returns the bytes that it frees.
    pub(super) fn settle(&mut self, fate: Fate) -> usize {
        self.content = Content::Settled { written: matches!(fate, Fate::Written(_)) };
        self.is_in_doubt |= self.flight.take().is_some();
        self.promise.keep(fate);
        std::mem::take(&mut self.bytes)
    }

    /// The bytes to send, under this producer.
    pub(super) fn seal(&mut self, producer: Option<Producer>) -> Result<Bytes, BatchError> {
        let content = std::mem::replace(&mut self.content, Content::Sealed(Bytes::new()));
        let bytes = match (content, producer) {
            (Content::Open(builder), None) => builder.finish()?,
            (Content::Open(builder), Some(producer)) => builder.producer(producer).finish()?,
            (Content::Sealed(bytes), None) => bytes,
            (Content::Sealed(bytes), Some(producer)) => restamp(bytes, producer)?,
            (Content::Settled { .. }, _) => unreachable!("a settled batch is not sent"),
        };
        (self.content, self.is_closed) = (Content::Sealed(bytes.clone()), true);
        Ok(bytes)
    }

    /// Two halves that take its sequences, and its records' outcomes.
    pub(super) fn split(&self, empty: impl Fn() -> BatchBuilder) -> Option<[Self; 2]> {
        let Content::Sealed(bytes) = &self.content else { return None };
        let at = Some(self.records / 2).filter(|&at| at > 0)?;
        let records = batch::Batch::parse(bytes).ok()?.decompress(usize::MAX).ok()?;
        let mut builders = [empty(), empty()];
        for (record, index) in records.records().zip(0..) {
            let record = record.ok()?;
            let headers: Vec<_> = record.headers.collect();
            builders[usize::from(index >= at)].push(
                record.timestamp,
                record.key,
                record.value,
                &headers,
            );
        }
        let mut halves =
            builders.map(|it| Self { is_closed: true, ..Self::new(self.number, it, self.created) });
        halves[0].sequence = self.sequence;
        halves[1].sequence = self.sequence.map(|sequence| advance(sequence, at));
        self.promise.keep(Fate::Split(at, halves.each_ref().map(|half| half.promise.0.clone())));
        Some(halves)
    }
}

/// Sequences start again at 0 after the highest.
pub(super) fn advance(sequence: i32, records: i32) -> i32 {
    sequence.wrapping_add(records) & i32::MAX
}

fn restamp(bytes: Bytes, producer: Producer) -> Result<Bytes, BatchError> {
    let old = BatchHeader::parse(&bytes)?;
    let Producer { id: producer_id, epoch: producer_epoch, base_sequence } = producer;
    if (old.producer_id, old.producer_epoch, old.base_sequence)
        == (producer_id, producer_epoch, base_sequence)
    {
        return Ok(bytes);
    }
    let (mut header, body) =
        (BatchHeader { producer_id, producer_epoch, base_sequence, ..old }, &bytes[HEADER_BYTES..]);
    let mut checksum = Checksum::new(&header);
    checksum.update(body);
    header.crc = checksum.finish();
    Ok([&header.to_bytes()[..], body].concat().into())
}
