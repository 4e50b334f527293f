//! Kafka messages, frames, record batches and compression.
