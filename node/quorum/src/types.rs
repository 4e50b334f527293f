//! The types that Raft is instantiated with.

use std::fmt;
use std::sync::Arc;

use millrace_metadata::{Address, Image, Record};
use millrace_wire::{BrokerId, Uuid};
use serde::{Deserialize, Serialize};

/// A broker on one data directory. On an empty disk it is a new node, with no vote.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct NodeId {
    pub broker: BrokerId,
    pub directory: Uuid,
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.broker, self.directory)
    }
}

/// One entry of the log: decisions that take effect together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Proposal {
    /// The revision that they were made on. On any other they are void, so a controller that lost
    /// its term and won another cannot commit what it decided in the first.
    pub(crate) based_on: u64,
    pub(crate) records: Vec<Record>,
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records on revision {}", self.records.len(), self.based_on)
    }
}

/// The metadata that has committed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Applied {
    /// Counts the entries that changed the image.
    pub revision: u64,
    pub image: Arc<Image>,
}

openraft::declare_raft_types!(
    /// The reply to a proposal says whether it took effect.
    pub(crate) Types: D = Proposal, R = bool, NodeId = NodeId, Node = Address
);

pub(crate) type Raft = openraft::Raft<Types, crate::store::Machine>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;

/// The quorum as its leader sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub leader: BrokerId,
    pub term: u64,
    /// The number of committed entries.
    pub committed: u64,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub id: NodeId,
    pub address: Address,
    pub voter: bool,
    /// The number of entries that it is known to hold.
    pub end: Option<u64>,
    pub heard_ago: Option<std::time::Duration>,
}
