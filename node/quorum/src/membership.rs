//! Keeps Raft's members in step with the registered brokers, and chooses the voters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use millrace_metadata::{Address, Image};
use openraft::ChangeMembers;
use openraft::async_runtime::WatchReceiver;

use crate::node::{LEASE, Node};
use crate::service::describe;
use crate::types::{Description, Member, NodeId};

/// How often to look again while a learner catches up.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A member within this many entries of the commit has caught up.
const LAG_ENTRIES_MAX: u64 = 16;

#[derive(Debug, PartialEq, Eq)]
enum Step {
    /// Adds learners, or corrects addresses.
    Admit(BTreeMap<NodeId, Address>),
    Voters(BTreeSet<NodeId>),
    Remove(BTreeSet<NodeId>),
    HandOver(NodeId),
}

/// An even number would tolerate no more failures than the odd one below it.
pub(crate) fn voters_for(members: usize, voters_max: usize) -> usize {
    (members.clamp(1, voters_max) - 1) / 2 * 2 + 1
}

pub(crate) async fn run(node: Arc<Node>) {
    let mut applied = node.applied.clone();
    let mut changes = node.raft.server_metrics();
    while changes.wait_until(|server| server.state.is_leader()).await.is_ok() {
        let image = applied.borrow_and_update().image.clone();
        let step = node.metrics(|metrics| {
            match metrics.membership_config.membership().get_joint_config().as_slice() {
                // A leader before this one left a change half done.
                [_, goal] => Some(Step::Voters(goal.clone())),
                _ => plan(&describe(metrics), node.config.node, &image, node.config.voters_max),
            }
        });
        // Only the active controller's image is known to be the newest.
        let active = node.controller.lock().is_some();
        if let Some(step) = step.filter(|_| active)
            && take(&node, step).await
        {
            continue;
        }
        _ = tokio::time::timeout(RECHECK_INTERVAL, applied.changed()).await;
    }
}

/// Returns whether the members changed.
async fn take(node: &Node, step: Step) -> bool {
    let list = |ids: &mut dyn Iterator<Item = &NodeId>| {
        ids.map(NodeId::to_string).collect::<Vec<_>>().join(", ")
    };
    let (done, change) = match step {
        Step::HandOver(to) => {
            tracing::info!(to = %to.broker, "handing over the metadata quorum");
            _ = node.raft.trigger().transfer_leader(to).await;
            return false;
        }
        Step::Admit(nodes) => {
            (format!("admitted {}", list(&mut nodes.keys())), ChangeMembers::SetNodes(nodes))
        }
        Step::Voters(ids) => (
            format!("the voters are {}", list(&mut ids.iter())),
            ChangeMembers::ReplaceAllVoters(ids),
        ),
        Step::Remove(ids) => {
            (format!("removed {}", list(&mut ids.iter())), ChangeMembers::RemoveNodes(ids))
        }
    };
    match node.raft.change_membership(change, true).await {
        Ok(_) => {
            tracing::info!("metadata quorum: {done}");
            // The metrics trail the change, and would have it planned again.
            _ = node.raft.with_raft_state(|_| ()).await;
            tokio::task::yield_now().await;
            true
        }
        Err(error) => {
            tracing::debug!(%error, "the metadata quorum's members did not change");
            false
        }
    }
}

/// Who votes follows from who is registered and not cordoned. Liveness only delays a promotion.
fn plan(quorum: &Description, me: NodeId, image: &Image, voters_max: usize) -> Option<Step> {
    let known =
        |id, address: &Address| quorum.members.iter().any(|m| m.id == id && m.address == *address);
    let unknown: BTreeMap<_, _> = image
        .brokers()
        .map(|broker| {
            (NodeId { broker: broker.id, directory: broker.directory }, broker.peer_address.clone())
        })
        .filter(|(id, address)| !known(*id, address))
        .collect();
    if !unknown.is_empty() {
        return Some(Step::Admit(unknown));
    }

    let broker = |member: &Member| image.broker(member.id.broker);
    let (gone, present): (Vec<_>, Vec<_>) = quorum.members.iter().partition(|member| {
        image.is_retired(member.id.broker)
            || broker(member).is_some_and(|b| b.directory != member.id.directory)
    });
    let caught_up = |member: &Member| {
        member.end.is_some_and(|end| end + LAG_ENTRIES_MAX >= quorum.committed)
            && member.heard_ago.is_some_and(|ago| ago < LEASE)
    };
    let rack = |member: &Member| broker(member).and_then(|broker| broker.rack.as_ref());
    let (staying, cordoned): (Vec<_>, Vec<_>) =
        present.into_iter().partition(|m| !image.is_cordoned(m.id.broker));
    let is_leaving = !staying.is_empty() && cordoned.iter().any(|m| m.id == me);
    let present = if staying.is_empty() { cordoned } else { staying };
    let successors =
        present.iter().filter(|m| m.voter && caught_up(m) && image.is_active(m.id.broker));
    let hand_over =
        successors.max_by_key(|member| member.end).map(|member| Step::HandOver(member.id));
    // Before its vote goes, so that the quorum is never without a leader.
    if is_leaving && hand_over.is_some() {
        return hand_over;
    }
    let mut candidates: Vec<_> =
        present.iter().copied().filter(|m| m.voter || caught_up(m)).collect();
    let wanted = voters_for(present.len(), voters_max);
    let mut voters: Vec<&Member> = Vec::new();
    while voters.len() < wanted && !candidates.is_empty() {
        candidates.sort_by_key(|&m| {
            let in_rack = voters.iter().filter(|voter| rack(voter) == rack(m)).count();
            (in_rack, m.id != me, !m.voter, !caught_up(m), m.id)
        });
        voters.push(candidates.remove(0));
    }
    let chosen: BTreeSet<_> = voters.iter().map(|voter| voter.id).collect();
    let sitting: BTreeSet<_> = quorum.members.iter().filter(|m| m.voter).map(|m| m.id).collect();
    let can_commit = voters.iter().filter(|voter| caught_up(voter)).count() > wanted / 2;
    if chosen.len() == wanted && chosen != sitting && can_commit {
        return Some(Step::Voters(chosen));
    }

    let removable: BTreeSet<_> = gone.iter().filter(|m| !m.voter).map(|m| m.id).collect();
    if !removable.is_empty() {
        return Some(Step::Remove(removable));
    }
    hand_over.filter(|_| image.broker(me.broker).is_some_and(|broker| broker.barred))
}
