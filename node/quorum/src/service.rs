//! Answers the calls of other nodes, and this node's own calls when it leads.

use std::time::Instant;

use millrace_metadata::controller::{Reply, Request};
use openraft::vote::RaftLeaderId;
use openraft::{Instant as _, Snapshot};
use tokio::sync::oneshot;

use crate::node::Node;
use crate::rpc::{Answer, Call, Presence, RaftCall};
use crate::types::{Description, Member, Metrics};

impl Node {
    pub(crate) async fn answer(&self, call: Call) -> Answer {
        match call {
            Call::Presence => Answer::Presence(Presence {
                node: self.config.node,
                formed: self.knows_a_cluster().await,
            }),
            Call::Raft(target, _) if target != self.config.node => Answer::WrongNode,
            Call::Raft(_, call) => self.answer_raft(call).await.unwrap_or(Answer::Stopping),
            Call::Controller(request) => {
                self.decide(request).await.unwrap_or_else(|| self.redirect())
            }
            Call::Describe if self.holds_lease() => Answer::Described(self.metrics(describe)),
            Call::Describe => self.redirect(),
        }
    }

    pub(crate) async fn knows_a_cluster(&self) -> bool {
        // A vote alone does not count: its candidate may have lost its disk before it wrote a thing.
        let has_log = self
            .raft
            .with_raft_state(|state| state.membership_state.effective().log_id().is_some());
        self.identity.cluster.get().is_some() || has_log.await.unwrap_or(true)
    }

    fn redirect(&self) -> Answer {
        let other = self.leader().filter(|(leader, _)| *leader != self.config.node);
        Answer::NotLeader(other.map(|(_, address)| address))
    }

    async fn answer_raft(&self, call: RaftCall) -> Option<Answer> {
        Some(match call {
            RaftCall::Append(request) => {
                let leader = request.vote.leader_id().node_id().broker;
                *self.last_leader.lock() = Some((leader, Instant::now()));
                Answer::Append(self.raft.append_entries(request).await.ok()?)
            }
            RaftCall::Vote(request) => Answer::Vote(self.raft.vote(request).await.ok()?),
            RaftCall::PreVote(request) => Answer::Vote(self.raft.pre_vote(request).await.ok()?),
            RaftCall::Snapshot(vote, meta, snapshot) => Answer::Snapshot(
                self.raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await.ok()?,
            ),
            RaftCall::Transfer(request) => {
                Answer::Transfer(self.raft.handle_transfer_leader(request).await.ok()?)
            }
        })
    }

    /// `None` if this node is not the controller, or stopped being it meanwhile.
    async fn decide(&self, request: Request) -> Option<Answer> {
        {
            let mut controller = self.controller.lock();
            let controller = controller.as_mut()?;
            let applied = self.applied.borrow().clone();
            let heard = match &request {
                Request::Heartbeat(beat) => controller.hear(&applied.image, beat, Instant::now()),
                _ => None,
            };
            if !self.holds_lease() {
                return None;
            }
            if let Some(standing) = heard {
                return Some(Answer::Decided(applied.revision, Reply::Heartbeat(standing)));
            }
        }
        let (caller, decided) = oneshot::channel();
        self.decisions.send((request, caller)).await.ok()?;
        let (revision, reply) = decided.await.ok()?;
        Some(Answer::Decided(revision, reply))
    }
}

pub(crate) fn describe(metrics: &Metrics) -> Description {
    let membership = metrics.membership_config.membership();
    let voters: Vec<_> = membership.voter_ids().collect();
    let members = membership.nodes().map(|(&id, address)| {
        let matched = metrics.replication.as_ref().and_then(|progress| *progress.get(&id)?);
        let heard = metrics.heartbeat.as_ref().and_then(|heard| *heard.get(&id)?);
        Member {
            id,
            address: address.clone(),
            voter: voters.contains(&id),
            end: matched.map(|last| last.index + 1),
            heard_ago: if id == metrics.id {
                Some(Default::default())
            } else {
                heard.map(|at| at.elapsed())
            },
        }
    });
    Description {
        leader: metrics.id.broker,
        term: metrics.current_term,
        committed: metrics.local_committed.map_or(0, |last| last.index + 1),
        members: members.collect(),
    }
}
