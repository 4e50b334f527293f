//! The records of the metadata log.
//!
//! They are stored by position, not by name: a later format adds variants at the end and never
//! changes an existing one.

use millrace_wire::access::{Acl, Quota, QuotaEntity};
use millrace_wire::{BrokerId, Uuid};
use serde::{Deserialize, Serialize};

use crate::access::Credentials;
use crate::{Broker, Configs, Partition, PartitionId};

/// The newest metadata version that this build reads and writes.
pub const METADATA_VERSION: u16 = 1;

/// What a set of dynamic configs belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigOwner {
    Cluster,
    Broker(BrokerId),
    Topic(Uuid),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    /// The first record of every cluster.
    Cluster {
        id: Uuid,
        metadata_version: u16,
    },
    Broker(Broker),
    BrokerRemoved(BrokerId),
    Topic {
        id: Uuid,
        name: String,
    },
    TopicRemoved(Uuid),
    /// Replaces a partition, or adds the next one.
    Partition(PartitionId, Partition),
    /// Replaces all of the owner's dynamic configs.
    Configs(ConfigOwner, Configs),
    /// Every producer id under `next` is taken.
    ProducerIds {
        next: i64,
    },
    /// Replaces all of a group's configs.
    GroupConfigs(String, Configs),
    Acl(Acl),
    AclRemoved(Acl),
    /// Replaces all of a user's credentials.
    Credentials(String, Credentials),
    /// Replaces all of an entity's quotas.
    Quota(QuotaEntity, Quota),
}
