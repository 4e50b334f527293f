//! Takes records out of a stored batch. The others keep their offsets, and the batch its range.

use super::header::{BATCH_BYTES_MAX, CODEC_MASK};
use super::{
    BatchError, BatchHeader, Compression, Decompressed, HEADER_BYTES, NO_TIMESTAMP, Record,
    TimestampType,
};
use crate::compression::compress;

/// What is left of a batch.
#[derive(Debug)]
pub enum Retained {
    All,
    /// A new header, and the body that follows it.
    Some(BatchHeader, Vec<u8>),
    None,
}

impl BatchHeader {
    /// A whole batch with no records. It still tells of its offsets, leader epoch and producer.
    #[must_use]
    pub fn emptied(&self) -> Self {
        let mut header = Self {
            attributes: self.attributes & !CODEC_MASK,
            base_timestamp: NO_TIMESTAMP,
            max_timestamp: NO_TIMESTAMP,
            record_count: 0,
            ..*self
        };
        header.seal(&[]);
        header
    }
}

impl Decompressed<'_> {
    pub fn retain(
        &self,
        mut keep: impl FnMut(&Record<'_>) -> bool,
    ) -> Result<Retained, BatchError> {
        let (mut kept, mut record_count, mut max_timestamp) = (Vec::new(), 0, NO_TIMESTAMP);
        let mut rest = &*self.bytes;
        for index in 0..self.header.record_count {
            let before = rest;
            let record =
                Record::parse(&self.header, &mut rest).ok_or(BatchError::malformed(index))?;
            if keep(&record) {
                kept.extend_from_slice(&before[..before.len() - rest.len()]);
                record_count += 1;
                max_timestamp = max_timestamp.max(record.timestamp);
            }
        }
        if record_count == 0 {
            return Ok(Retained::None);
        }
        if record_count == self.header.record_count {
            return Ok(Retained::All);
        }
        let codec = self.header.compression();
        if codec != Compression::None {
            let mut packed = Vec::new();
            compress(
                codec,
                None,
                kept.len(),
                &mut &kept[..],
                &mut packed,
                BATCH_BYTES_MAX - HEADER_BYTES,
            )
            .map_err(|cause| BatchError::Compress { codec, cause: cause.to_string() })?;
            kept = packed;
        }
        let mut header = BatchHeader { record_count, ..self.header };
        if header.timestamp_type() == TimestampType::Create {
            header.max_timestamp = max_timestamp;
        }
        header.seal(&kept);
        Ok(Retained::Some(header, kept))
    }
}
