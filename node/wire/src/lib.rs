//! Kafka messages, frames, record batches and compression.

pub mod access;
#[cfg_attr(test, macro_use)]
mod api;
pub mod batch;
mod codec;
mod compression;
#[cfg(test)]
mod conformance;
mod error_code;
mod frame;
mod ids;
pub mod messages;
mod output;
mod records;
pub mod stored;
mod string;

pub use api::{ApiKey, Request, Visitor};
pub use codec::{DecodeError, EncodeError, Message};
pub use error_code::ErrorCode;
pub use frame::{RequestHeader, decode_request, decode_response, encode_request, encode_response};
pub use ids::{BrokerId, LeaderEpoch, Offset, ParseUuidError, Uuid};
pub use output::{Chunk, Output};
pub use records::{FileRange, Records};
pub use string::Str;
