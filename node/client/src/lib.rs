#![doc = include_str!("../../../docs/client.md")]

pub mod admin;
mod bootstrap;
mod cluster;
mod connection;
pub mod consumer;
mod coordinator;
mod error;
pub mod group;
mod offsets;
mod options;
pub mod producer;
mod properties;
mod retry;
mod socket;
mod topic_partition;

pub use admin::Admin;
pub use bootstrap::{Address, Bootstrap, ParseAddressError};
pub use connection::{Connection, Pending};
pub use consumer::Consumer;
pub use error::{Cause, Error};
pub use millrace_security::{ClientSecurity, Secret};
pub use millrace_wire::access;
pub use millrace_wire::batch::{Compression, Header};
pub use millrace_wire::{BrokerId, ErrorCode, Str};
pub use offsets::{Committed, Isolation, Place};
pub use options::Options;
pub use producer::Producer;
pub use properties::ConfigError;
pub use topic_partition::TopicPartition;
