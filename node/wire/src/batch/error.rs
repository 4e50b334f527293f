//! Why a batch is refused, and the code that tells a producer so.

use super::{Compression, DecompressError, Producer};
use crate::ErrorCode;

/// What is wrong with a batch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short: it has {present} bytes of {needed}")]
    Truncated { present: usize, needed: usize },
    #[error("the batch has format version {0}, and only version 2 is supported")]
    Magic(i8),
    #[error("the batch's length field, {0}, is shorter than its header")]
    Length(i32),
    #[error("the batch names the unknown compression codec {0}")]
    UnknownCodec(i16),
    #[error("the batch's base offset {base} and last offset delta {delta} form no valid range")]
    OffsetRange { base: i64, delta: i32 },
    #[error("the batch's CRC is {stored:#010x}, but its bytes give {computed:#010x}")]
    Crc { stored: u32, computed: u32 },
    #[error("a partition takes exactly one batch per request, and {0} bytes follow the first")]
    MoreThanOne(usize),
    #[error("the batch has {size} bytes or more, and the limit is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("the batch's base offset is {0}, and a producer must send 0")]
    BaseOffset(i64),
    #[error("the batch counts {count} records, but its last offset delta is {delta}")]
    RecordCount { count: i32, delta: i32 },
    #[error("clients may not write control batches")]
    Control,
    #[error(
        "producer id {}, epoch {} and sequence {} do not identify a producer",
        .0.id, .0.epoch, .0.base_sequence
    )]
    Producer(Producer),
    #[error("a producer may not set the timestamp type to LogAppendTime")]
    TimestampType,
    #[error(transparent)]
    Decompress(#[from] DecompressError),
    #[error("cannot compress the batch with {codec}: {cause}")]
    Compress { codec: Compression, cause: String },
    #[error("record {index} {fault}")]
    Record {
        index: i32,
        fault: RecordFault,
        /// Later records that break a rule too, or the first thousands of them.
        others: Vec<i32>,
    },
    #[error("bytes follow the last record that the batch counts")]
    TrailingBytes,
}

/// What is wrong with one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordFault {
    #[error("is missing, or its fields do not add up to its length")]
    Malformed,
    #[error("has offset delta {0}, which is not its place in the batch")]
    OffsetDelta(i32),
    #[error("has no key, which a compacted topic requires")]
    MissingKey,
    #[error("has timestamp {timestamp}, outside the accepted range {earliest} to {latest}")]
    Timestamp { timestamp: i64, earliest: i64, latest: i64 },
}

impl BatchError {
    /// Only damage that may have happened in transit gets a code that makes producers retry.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Crc { .. } | Self::Length(_) => ErrorCode::CORRUPT_MESSAGE,
            Self::TooLarge { .. }
            | Self::Decompress(DecompressError::TooLarge { .. } | DecompressError::Window(_)) => {
                ErrorCode::MESSAGE_TOO_LARGE
            }
            Self::UnknownCodec(_) | Self::Compress { .. } => {
                ErrorCode::UNSUPPORTED_COMPRESSION_TYPE
            }
            Self::TimestampType | Self::Record { fault: RecordFault::Timestamp { .. }, .. } => {
                ErrorCode::INVALID_TIMESTAMP
            }
            _ => ErrorCode::INVALID_RECORD,
        }
    }

    /// The places in the batch of the records at fault, if the fault is theirs.
    pub fn culprits(&self) -> Vec<i32> {
        match self {
            Self::Record { index, others, .. } => [&[*index], &others[..]].concat(),
            _ => Vec::new(),
        }
    }

    pub(super) fn malformed(index: i32) -> Self {
        Self::Record { index, fault: RecordFault::Malformed, others: Vec::new() }
    }
}
