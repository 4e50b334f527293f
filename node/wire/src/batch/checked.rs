//! The validation that stands between a producer's bytes and the log.

use bytes::Bytes;

use super::header::{BATCH_BYTES_MAX, CODEC_MASK, LOG_APPEND_TIME, TRANSACTIONAL};
use super::walk::walk;
use super::{
    Batch, BatchError, BatchHeader, Compression, HEADER_BYTES, NO_TIMESTAMP, Producer, RecordFault,
    TimestampType,
};
use crate::compression::{Decompressor, allowance, compress};

/// Producers tell each record's sender whether it is to blame. This covers their largest default batch.
const CULPRITS_MAX: usize = 10_000;

const DECOMPRESSED_BYTES_DEFAULT: usize = 256 << 20;

/// What a topic demands of a batch. The default demands only a sound structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchRules {
    /// Applies to the batch as sent, and again after recompression.
    pub batch_bytes_max: usize,
    pub decompressed_bytes_max: usize,
    pub require_keys: bool,
    pub timestamps: Timestamps,
    /// `None` keeps the producer's codec.
    pub compression: Option<Recompression>,
}

impl Default for BatchRules {
    fn default() -> Self {
        Self {
            batch_bytes_max: BATCH_BYTES_MAX,
            decompressed_bytes_max: DECOMPRESSED_BYTES_DEFAULT,
            require_keys: false,
            timestamps: Timestamps::Create { earliest: i64::MIN, latest: i64::MAX },
            compression: None,
        }
    }
}

/// Whose timestamps a topic keeps, in Unix milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timestamps {
    /// The producer's, which must be absent or within these inclusive bounds.
    Create { earliest: i64, latest: i64 },
    /// The broker's.
    LogAppend { now: i64 },
}

/// The codec that a topic stores. A batch that already has it is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recompression {
    pub codec: Compression,
    /// For gzip and zstd, clamped to the codec's range. The others have one level.
    pub level: Option<i32>,
}

impl From<Compression> for Recompression {
    fn from(codec: Compression) -> Self {
        Self { codec, level: None }
    }
}

/// One batch from a producer that is fit to store.
#[derive(Clone, Debug)]
pub struct CheckedBatch {
    header: BatchHeader,
    body: Bytes,
}

impl CheckedBatch {
    /// Validates a partition's records from a Produce request.
    pub fn parse(mut bytes: Bytes, rules: &BatchRules) -> Result<Self, BatchError> {
        let batch = Batch::parse(&bytes)?;
        let sent = batch.header;
        if sent.size < bytes.len() {
            return Err(BatchError::MoreThanOne(bytes.len() - sent.size));
        }
        if sent.size > rules.batch_bytes_max {
            return Err(BatchError::TooLarge { size: sent.size, limit: rules.batch_bytes_max });
        }
        batch.verify()?;
        check_header(&sent, rules)?;
        let (max_timestamp, decompressed_bytes) = check_records(&sent, batch.body(), rules)?;

        // The other attributes are the broker's to set.
        let attributes = sent.attributes & (CODEC_MASK | TRANSACTIONAL);
        let mut header = BatchHeader { attributes, max_timestamp, ..sent };
        if let Timestamps::LogAppend { now } = rules.timestamps {
            header.attributes |= LOG_APPEND_TIME;
            header.max_timestamp = now;
        }
        match rules.compression {
            Some(target) if target.codec != sent.compression() => {
                header.attributes = header.attributes & !CODEC_MASK | target.codec as i16;
                let limit = rules.batch_bytes_max.min(BATCH_BYTES_MAX);
                bytes = recompress(&batch, decompressed_bytes, target, limit)?.into();
            }
            _ => bytes::Buf::advance(&mut bytes, HEADER_BYTES),
        }
        if header != sent {
            header.seal(&bytes);
        }
        Ok(Self { header, body: bytes })
    }

    pub(super) fn trusted(header: BatchHeader, body: Bytes) -> Self {
        Self { header, body }
    }

    /// The header to store, but for base offset and leader epoch, which the CRC does not cover.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// What follows the header.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

fn check_header(header: &BatchHeader, rules: &BatchRules) -> Result<(), BatchError> {
    let (count, delta) = (header.record_count, header.last_offset_delta);
    let producer = Producer {
        id: header.producer_id,
        epoch: header.producer_epoch,
        base_sequence: header.base_sequence,
    };
    let producer_is_sound = match producer.id {
        0.. => producer.epoch >= 0 && producer.base_sequence >= 0,
        _ => !header.is_transactional(),
    };
    if header.base_offset.0 != 0 {
        Err(BatchError::BaseOffset(header.base_offset.0))
    } else if delta.checked_add(1) != Some(count) {
        Err(BatchError::RecordCount { count, delta })
    } else if header.is_control() {
        Err(BatchError::Control)
    } else if !producer_is_sound {
        Err(BatchError::Producer(producer))
    } else if header.timestamp_type() == TimestampType::LogAppend
        && matches!(rules.timestamps, Timestamps::LogAppend { .. })
    {
        Err(BatchError::TimestampType)
    } else {
        Ok(())
    }
}

/// Returns the records' highest timestamp and their decompressed size.
fn check_records(
    header: &BatchHeader,
    body: &[u8],
    rules: &BatchRules,
) -> Result<(i64, usize), BatchError> {
    let (earliest, latest) = match rules.timestamps {
        Timestamps::Create { earliest, latest } => (earliest, latest),
        Timestamps::LogAppend { .. } => (i64::MIN, i64::MAX),
    };
    let (mut max_timestamp, mut faulty) = (NO_TIMESTAMP, None);
    let limit = rules.decompressed_bytes_max.min(allowance::left_bytes());
    let size = walk(header, body, limit, |index, record| {
        let timestamp = header.base_timestamp.wrapping_add(record.timestamp_delta);
        max_timestamp = max_timestamp.max(timestamp);
        let fault = if record.offset_delta != index {
            RecordFault::OffsetDelta(record.offset_delta)
        } else if rules.require_keys && !record.has_key {
            RecordFault::MissingKey
        } else if !(earliest..=latest).contains(&timestamp) && timestamp != NO_TIMESTAMP {
            RecordFault::Timestamp { timestamp, earliest, latest }
        } else {
            return Ok(());
        };
        match &mut faulty {
            None => faulty = Some((index, fault, Vec::new())),
            Some((_, _, others)) if others.len() + 1 < CULPRITS_MAX => others.push(index),
            Some(_) => {}
        }
        Ok(())
    })?;
    match faulty {
        Some((index, fault, others)) => Err(BatchError::Record { index, fault, others }),
        None => Ok((max_timestamp, size)),
    }
}

fn recompress(
    batch: &Batch<'_>,
    decompressed_bytes: usize,
    target: Recompression,
    limit: usize,
) -> Result<Vec<u8>, BatchError> {
    let mut source = Decompressor::new(batch.header.compression(), batch.body(), usize::MAX)?;
    let mut body = Vec::new();
    let room = limit.saturating_sub(HEADER_BYTES);
    let written =
        compress(target.codec, target.level, decompressed_bytes, &mut source, &mut body, room);
    if body.len() > room {
        return Err(BatchError::TooLarge { size: HEADER_BYTES + body.len(), limit });
    }
    written
        .map_err(|cause| BatchError::Compress { codec: target.codec, cause: cause.to_string() })?;
    Ok(body)
}
