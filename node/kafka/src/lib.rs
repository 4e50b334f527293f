//! The Kafka front end: connections, and a file per API.

mod admission;
mod api;
mod backlog;
mod budget;
mod codes;
mod connection;
mod context;
mod frames;
mod login;
mod lookup;
mod metrics;
mod server;
mod throttle;

pub use admission::ConnectionLimits;
pub use metrics::Metrics;
pub use server::{ListenerSettings, Server, Settings};
