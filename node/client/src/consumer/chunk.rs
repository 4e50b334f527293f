//! Turns what one fetch brought of one partition into records, a batch at a time.

use bytes::{Buf, Bytes};
use millrace_wire::batch::{Batch, BatchError, BatchHeader, Decompressed, batches};
use millrace_wire::messages::fetch::AbortedTransaction;

use super::Record;
use crate::TopicPartition;

/// The offset of the next record, and the leader epoch of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Point {
    pub(super) offset: i64,
    pub(super) epoch: Option<i32>,
}

impl Point {
    fn after(batch: &BatchHeader) -> Self {
        Self {
            offset: batch.next_offset().0,
            epoch: Some(batch.leader_epoch.0).filter(|&epoch| epoch >= 0),
        }
    }
}

pub(super) struct Chunk {
    pub(super) partition: TopicPartition,
    /// Whole batches.
    pub(super) bytes: Bytes,
    /// Where the partition ended, for the reader's isolation.
    pub(super) end: i64,
    /// Those whose marker has not been passed.
    aborted: Vec<AbortedTransaction>,
}

impl Chunk {
    /// Also returns where the next fetch starts, if there is a whole batch.
    pub(super) fn new(
        partition: TopicPartition,
        mut bytes: Bytes,
        end: i64,
        aborted: Vec<AbortedTransaction>,
    ) -> Result<(Self, Option<Point>), BatchError> {
        let (mut whole, mut next) = (0, None);
        for batch in batches(&bytes) {
            match batch {
                Ok(batch) => {
                    (whole, next) = (whole + batch.header.size, Some(Point::after(&batch.header)))
                }
                Err(error) if whole == 0 => return Err(error),
                Err(_) => {}
            }
        }
        bytes.truncate(whole);
        Ok((Self { partition, bytes, end, aborted }, next))
    }

    /// The next batch's records from an offset on, and the position after it.
    pub(super) fn take(
        &mut self,
        from: i64,
        bytes_max: usize,
    ) -> Result<(Vec<Record>, Point), BatchError> {
        let batch = Batch::parse(&self.bytes)?;
        batch.verify()?;
        let header = batch.header;
        let holds = |it: &AbortedTransaction| {
            it.producer_id == header.producer_id && it.first_offset <= header.last_offset().0
        };
        let mut records = Vec::new();
        if header.is_control() {
            self.aborted.retain(|it| !holds(it));
        } else if !(header.is_transactional() && self.aborted.iter().any(holds)) {
            let (_, bytes) = batch.decompress(bytes_max)?.share(&self.bytes);
            records.reserve(bytes.len().min(header.record_count.max(0) as usize).min(1 << 16));
            let share = |part: &[u8]| bytes.slice_ref(part);
            for record in Decompressed::of(header, &bytes).records() {
                let record = record?;
                records.extend((record.offset.0 >= from).then(|| Record {
                    topic: self.partition.topic.clone(),
                    partition: self.partition.partition,
                    offset: record.offset.0,
                    timestamp: record.timestamp,
                    key: record.key.map(share),
                    value: record.value.map(share),
                    headers:
                        record.headers.map(|it| (share(it.key), it.value.map(share))).collect(),
                }));
            }
        }
        self.bytes.advance(header.size);
        Ok((records, Point::after(&header)))
    }
}
