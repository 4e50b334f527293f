//! Carries Raft's messages to the other nodes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_metadata::Address;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{AnyError, OptionalSend, RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::rpc::{Answer, Call, CallError, ConnectError, Identity, Peer, RaftCall};
use crate::types::{Applied, NodeId, Types};

const PATIENCE: Duration = Duration::from_secs(3);
pub(crate) const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(60);

/// Proof that a node was gone at that time: its port was closed, or another node had it.
pub(crate) type Absence = (NodeId, Instant);

/// One connection to each other node, shared by Raft and the calls to the controller.
#[derive(Clone)]
pub(crate) struct Network {
    runtime: Handle,
    identity: Arc<Identity>,
    peers: Arc<Mutex<HashMap<Address, Peer>>>,
    absences: mpsc::Sender<Absence>,
}

impl Network {
    pub(crate) fn new(identity: Arc<Identity>, absences: mpsc::Sender<Absence>) -> Self {
        Self { runtime: Handle::current(), identity, peers: Arc::default(), absences }
    }

    pub(crate) fn peer(&self, address: &Address) -> Peer {
        let mut peers = self.peers.lock();
        peers.entry(address.clone()).or_insert_with(|| self.new_peer(address, PATIENCE)).clone()
    }

    fn new_peer(&self, address: &Address, patience: Duration) -> Peer {
        Peer::spawn(&self.runtime, self.identity.clone(), address.clone(), patience)
    }

    /// Calls a node, and reports it if it turns out to be gone.
    pub(crate) async fn call(
        &self,
        peer: &Peer,
        node: NodeId,
        call: Call,
    ) -> Result<Answer, CallError> {
        let began = Instant::now();
        let answer = peer.call(call).await;
        let gone_at = match answer {
            Err(CallError::Connect(ConnectError::Refused(at))) => at,
            Ok(Answer::WrongNode) => began,
            _ => return answer,
        };
        // With a full queue the next attempt reports it.
        _ = self.absences.try_send((node, gone_at));
        answer
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, target: NodeId, address: &Address) -> Link {
        Link { network: self.clone(), peer: self.peer(address), target }
    }

    /// A snapshot has a connection of its own, so that it holds up no heartbeat.
    async fn new_snapshot_client(&mut self, target: NodeId, address: &Address) -> Link {
        Link { network: self.clone(), peer: self.new_peer(address, SNAPSHOT_PATIENCE), target }
    }
}

pub(crate) struct Link {
    network: Network,
    peer: Peer,
    target: NodeId,
}

/// Makes a Raft call, and takes the expected variant out of its answer.
macro_rules! call {
    ($link:expr, $call:expr, $expected:path) => {
        match $link.network.call(&$link.peer, $link.target, Call::Raft($link.target, $call)).await {
            Ok($expected(response)) => Ok(response),
            Ok(other) => {
                Err(Unreachable::new(&AnyError::error(format!("it answered {other:?}"))).into())
            }
            Err(error) => Err(Unreachable::new(&error).into()),
        }
    };
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Applied;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        call!(self, RaftCall::Append(request), Answer::Append)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        call!(self, RaftCall::Vote(request), Answer::Vote)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        call!(self, RaftCall::PreVote(request), Answer::Vote)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Applied>,
        cancel: impl Future<Output = ReplicationClosed> + OptionalSend + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let call = RaftCall::Snapshot(vote, snapshot.meta, snapshot.snapshot);
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = async { call!(self, call, Answer::Snapshot) } => sent,
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        call!(self, RaftCall::Transfer(request), Answer::Transfer)
    }
}
