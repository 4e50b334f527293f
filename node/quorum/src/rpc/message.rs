//! The calls between nodes. They are sent by position: new variants go at the end.

use millrace_metadata::Address;
use millrace_metadata::controller::{Reply, Request};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotMetaOf, VoteOf};
use serde::{Deserialize, Serialize};

use crate::types::{Applied, Description, NodeId, Types};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    Presence,
    Raft(NodeId, RaftCall),
    Controller(Request),
    Describe,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RaftCall {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, Applied),
    Transfer(TransferLeaderRequest<Types>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Presence(Presence),
    Append(AppendEntriesResponse<Types>),
    Vote(VoteResponse<Types>),
    Snapshot(SnapshotResponse<Types>),
    Transfer(TransferLeaderResponse<Types>),
    /// The call was for another node, or for this broker on another disk.
    WrongNode,
    /// The reply holds at this revision.
    Decided(u64, Reply),
    Described(Description),
    /// With the leader's address, if it is known.
    NotLeader(Option<Address>),
    Stopping,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Presence {
    pub(crate) node: NodeId,
    /// Whether the node knows of a cluster.
    pub(crate) formed: bool,
}
