//! Kafka messages, frames, record batches and compression.

mod ids;

pub use ids::{BrokerId, LeaderEpoch, Offset, ParseUuidError, Uuid};
