//! An async client for Millrace and Apache Kafka: connections, bootstrap and administration.

pub mod admin;
mod bootstrap;
mod connection;
mod error;
mod options;
mod socket;

pub use admin::Admin;
pub use bootstrap::{Address, Bootstrap, ParseAddressError};
pub use connection::{Connection, Pending};
pub use error::{Cause, Error};
pub use millrace_wire::ErrorCode;
pub use options::Options;
