//! Forms a new cluster, once and on one node only.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use millrace_metadata::Address;

use crate::membership::voters_for;
use crate::node::{Config, Node, Seed};
use crate::rpc::{Answer, Call, Presence};
use crate::types::NodeId;

const ASK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Form(BTreeMap<NodeId, Address>),
    /// A cluster exists. Registering with it makes this node a member.
    Join,
    Await(String),
}

pub(crate) async fn run(node: Arc<Node>) {
    if node.metrics(|metrics| metrics.membership_config.voter_ids().eq([node.config.node])) {
        // A lone voter has no one to wait for.
        _ = node.raft.trigger().elect(false).await;
    }
    while !node.knows_a_cluster().await {
        let asked = node.config.seeds.iter().map(|seed| ask(&node, seed));
        match judge(&node.config, &join_all(asked).await) {
            Verdict::Join => break,
            Verdict::Form(voters) => {
                tracing::info!(voters = voters.len(), "no peer knows of a cluster: forming one");
                if let Err(error) = node.raft.initialize(voters).await {
                    tracing::debug!(%error, "did not form a cluster");
                }
                break;
            }
            Verdict::Await(what) => *node.awaiting.lock() = Some(what),
        }
        tokio::time::sleep(ASK_INTERVAL).await;
    }
    node.awaiting.lock().take();
    warn_of_forming_again(&node).await;
}

/// With neither peers to ask nor a cluster's id, an empty disk cannot know that it is a replacement.
async fn warn_of_forming_again(node: &Node) {
    if node.config.names_peers() || node.config.configured_cluster.is_some() {
        return;
    }
    let (me, mut applied) = (node.config.node.broker, node.applied.clone());
    let grown = applied.wait_for(|applied| applied.image.brokers().any(|broker| broker.id != me));
    if let Some(cluster) = grown.await.ok().and_then(|applied| applied.image.cluster_id()) {
        tracing::warn!(
            "on an empty disk this broker would form a second cluster: add the other brokers to \
             controller.quorum.voters, and set cluster.id={cluster}"
        );
    }
}

async fn ask(node: &Node, seed: &Seed) -> Result<Presence, String> {
    if seed.id == Some(node.config.node.broker) {
        return Ok(Presence { node: node.config.node, formed: false });
    }
    match node.network.peer(&seed.address).call(Call::Presence).await {
        Ok(Answer::Presence(presence)) => Ok(presence),
        Ok(other) => Err(format!("it answered {other:?}")),
        Err(error) => Err(error.to_string()),
    }
}

/// Only the lowest id forms a cluster, and only after every configured peer has said that it knows
/// of none. A node on an empty disk so never starts a second cluster beside its own.
fn judge(config: &Config, answers: &[Result<Presence, String>]) -> Verdict {
    if answers.iter().flatten().any(|presence| presence.formed) {
        return Verdict::Join;
    }
    let me = config.node;
    let mut members = BTreeMap::new();
    for (Seed { id, address }, answer) in config.seeds.iter().zip(answers) {
        let node = match answer {
            Ok(presence) => presence.node,
            Err(error) => {
                return Verdict::Await(format!("the peer {address}, to form a cluster: {error}"));
            }
        };
        if let Some(id) = id.filter(|&id| id != node.broker) {
            return Verdict::Await(format!(
                "broker {id} at {address}, where broker {} answers",
                node.broker
            ));
        }
        if members.keys().any(|other: &NodeId| other.broker == node.broker && *other != node) {
            return Verdict::Await(format!("distinct ids: two peers have node.id {}", node.broker));
        }
        members.insert(node, if node == me { config.address.clone() } else { address.clone() });
    }
    match members.keys().next() {
        None => Verdict::Form([(me, config.address.clone())].into()),
        Some(&lowest) if lowest == me => {
            let voters = voters_for(members.len(), config.voters_max);
            Verdict::Form(members.into_iter().take(voters).collect())
        }
        Some(lowest) => Verdict::Await(format!("broker {} to form the cluster", lowest.broker)),
    }
}
