//! Record batches in Kafka's format, version 2: reading, building and validating them.

mod builder;
mod checked;
mod error;
mod header;
mod marker;
mod reader;
mod retain;
mod varint;
mod walk;

pub use builder::{BatchBuilder, Producer};
pub use checked::{BatchRules, CheckedBatch, Recompression, Timestamps};
pub use error::{BatchError, RecordFault};
pub use header::{BatchHeader, Checksum, HEADER_BYTES, NO_TIMESTAMP, TimestampType, crc32c};
pub use marker::{Marker, Stamp};
pub use reader::{Batch, Batches, Decompressed, Header, Headers, Record, batches};
pub use retain::Retained;

pub use crate::compression::allowance::with_allowance;
pub use crate::compression::{Compression, DecompressError, ParseCompressionError};
