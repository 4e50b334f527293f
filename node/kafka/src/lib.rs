//! The Kafka front end: connections, and a file per API.

mod admission;
mod api;
mod budget;
mod codes;
mod connection;
mod frames;
mod lookup;
mod metrics;
mod server;

pub use metrics::Metrics;
pub use server::{Server, Settings};
