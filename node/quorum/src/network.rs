//! Finds the other nodes, and carries Raft's messages to them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use millrace_metadata::Address;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::metrics::RaftServerMetrics;
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf, WatchReceiverOf};
use openraft::{AnyError, OptionalSend, RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::node::Seed;
use crate::rpc::{
    Answer, Call, CallError, ConnectError, Identity, NodePeer as Peer, Purpose, RaftCall,
};
use crate::types::{Applied, NodeId, Raft, Types};

const PATIENCE: Duration = Duration::from_secs(3);
pub(crate) const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(60);
/// A node with two addresses is searched for again once it has not answered for this long.
const SIGHTING_LIFETIME: Duration = Duration::from_secs(1);

/// Proof that a node was gone at that time: its port was closed, or another node had it.
pub(crate) type Absence = (NodeId, Instant);

/// One connection to each other node, shared by Raft and the calls to the controller.
#[derive(Clone)]
pub(crate) struct Network {
    runtime: Handle,
    identity: Arc<Identity>,
    peers: Arc<Mutex<HashMap<Address, Peer>>>,
    whereabouts: Arc<Whereabouts>,
    absences: mpsc::Sender<Absence>,
}

/// A node that has moved is at its configured address before the membership can say so, and at the
/// membership's before every file does.
#[derive(Default)]
struct Whereabouts {
    seeds: Vec<Seed>,
    membership: OnceLock<WatchReceiverOf<Types, RaftServerMetrics<Types>>>,
    /// Where each node last answered, and when.
    sightings: Mutex<HashMap<NodeId, (Address, Instant)>>,
    /// The addresses that were reported to answer for another cluster.
    foreign: Mutex<HashSet<Address>>,
}

impl Network {
    pub(crate) fn new(
        identity: Arc<Identity>,
        seeds: Vec<Seed>,
        absences: mpsc::Sender<Absence>,
    ) -> Self {
        let whereabouts = Arc::new(Whereabouts { seeds, ..Default::default() });
        Self { runtime: Handle::current(), identity, peers: Arc::default(), whereabouts, absences }
    }

    pub(crate) fn follow_membership(&self, raft: &Raft) {
        self.whereabouts.membership.get_or_init(|| raft.server_metrics());
    }

    pub(crate) fn peer(&self, address: &Address) -> Peer {
        let mut peers = self.peers.lock();
        peers.entry(address.clone()).or_insert_with(|| self.new_peer(address, PATIENCE)).clone()
    }

    fn new_peer(&self, address: &Address, patience: Duration) -> Peer {
        Peer::spawn(&self.runtime, self.identity.clone(), address.clone(), Purpose::Calls, patience)
    }

    /// The node's address in the latest membership, or else `stored`; and the configured one, if
    /// that is another.
    fn addresses(&self, node: NodeId, stored: &Address) -> (Address, Option<Address>) {
        let latest = self.whereabouts.membership.get().and_then(|server| {
            server.borrow_watched().membership_config.membership().get_node(&node).cloned()
        });
        let member = latest.unwrap_or_else(|| stored.clone());
        let seed = self.whereabouts.seeds.iter().find(|seed| seed.id == Some(node.broker));
        let configured =
            seed.filter(|seed| seed.address != member).map(|seed| seed.address.clone());
        (member, configured)
    }

    /// The address to call a node at.
    pub(crate) async fn locate(&self, node: NodeId, stored: &Address) -> Address {
        let (member, configured) = self.addresses(node, stored);
        if configured.is_none() {
            return member;
        }
        let sighting = self.whereabouts.sightings.lock().get(&node).cloned();
        match sighting {
            Some((address, at)) if at.elapsed() < SIGHTING_LIFETIME => address,
            _ => self.search(node, stored).await.unwrap_or(member),
        }
    }

    /// Asks for the node at all of its addresses at once, since a stale one may never answer.
    /// The error says what is wrong at each.
    pub(crate) async fn search(&self, node: NodeId, stored: &Address) -> Result<Address, String> {
        let (member, configured) = self.addresses(node, stored);
        let ask = async |address: Address| {
            let answer = self.peer(&address).call(Call::Presence).await;
            self.note(node, &address, &answer);
            match answer {
                Ok(Answer::Presence(presence)) if presence.node == node => Ok(address),
                Ok(_) => Err(format!("{address}: another broker, or another disk, answers")),
                Err(error) => Err(format!("{address}: {error}")),
            }
        };
        let mut asked: FuturesUnordered<_> =
            [member].into_iter().chain(configured).map(ask).collect();
        let mut failures = Vec::new();
        while let Some(found) = asked.next().await {
            match found {
                Ok(address) => return Ok(address),
                Err(failure) => failures.push(failure),
            }
        }
        Err(failures.join("; "))
    }

    /// Calls a node, and reports it if it turns out to be gone.
    pub(crate) async fn call(
        &self,
        node: NodeId,
        address: &Address,
        call: Call,
    ) -> Result<Answer, CallError> {
        let began = Instant::now();
        let answer = self.peer(address).call(call).await;
        self.note(node, address, &answer);
        let gone_at = match answer {
            Err(CallError::Connect(ConnectError::Refused(at))) => at,
            Ok(Answer::WrongNode) => began,
            _ => return answer,
        };
        // With a full queue the next attempt reports it.
        _ = self.absences.try_send((node, gone_at));
        answer
    }

    /// Takes in what an answer shows of who is at an address.
    fn note(&self, node: NodeId, address: &Address, answer: &Result<Answer, CallError>) {
        let Whereabouts { sightings, foreign, .. } = &*self.whereabouts;
        match answer {
            // It may have joined another cluster since its greeting, which only a new one shows.
            Ok(Answer::WrongNode) => _ = self.peers.lock().remove(address),
            Ok(Answer::Presence(presence)) if presence.node != node => {}
            Ok(Answer::NotLeader(_)) => {}
            Ok(_) => {
                sightings.lock().insert(node, (address.clone(), Instant::now()));
                foreign.lock().remove(address);
            }
            Err(CallError::Connect(error @ ConnectError::OtherCluster { .. })) => {
                if foreign.lock().insert(address.clone()) {
                    tracing::warn!(
                        broker = %node.broker, %address,
                        "a member's address answers for another cluster: {error}"
                    );
                }
            }
            Err(CallError::Connect(error @ ConnectError::Untrusted(_))) => {
                if foreign.lock().insert(address.clone()) {
                    tracing::warn!(broker = %node.broker, %address, "cannot reach a member: {error}");
                }
            }
            Err(_) => {}
        }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, target: NodeId, address: &Address) -> Link {
        Link { network: self.clone(), target, stored: address.clone() }
    }
}

/// Raft keeps a link when its node moves, so each call looks the address up.
pub(crate) struct Link {
    network: Network,
    target: NodeId,
    stored: Address,
}

impl Link {
    async fn call(&self, call: RaftCall) -> Result<Answer, CallError> {
        let address = self.network.locate(self.target, &self.stored).await;
        let is_snapshot = matches!(call, RaftCall::Snapshot(..));
        let call = Call::Raft(self.target, call);
        if is_snapshot {
            // It has a connection of its own, so that it holds up no heartbeat.
            self.network.new_peer(&address, SNAPSHOT_PATIENCE).call(call).await
        } else {
            self.network.call(self.target, &address, call).await
        }
    }
}

/// Makes a Raft call, and takes the expected variant out of its answer.
macro_rules! call {
    ($link:expr, $call:expr, $expected:path) => {
        match $link.call($call).await {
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
