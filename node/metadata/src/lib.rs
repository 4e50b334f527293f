//! Cluster records, the immutable image that they replay into, and the controller's decisions.
//!
//! Nothing here does I/O or reads a clock: time is an argument, and effects are return values.

pub mod access;
mod broker;
pub mod config;
pub mod controller;
mod delta;
mod image;
mod partition;
mod placement;
mod record;
pub mod topic_name;

pub use broker::{Address, Broker, BrokerEpoch, BrokerState, Endpoint};
pub use delta::{Delta, TopicChange};
pub use image::{Configs, Image, Topic};
pub use partition::{Partition, PartitionEpoch, PartitionId, Reassignment};
pub use record::{ConfigOwner, METADATA_VERSION, Record};
