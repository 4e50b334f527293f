//! Writes a Cluster's status.

use std::collections::BTreeMap;

use millrace_balance::Progress;

use super::observe::Observed;
use super::outside;
use super::plan::REDUNDANT_SIZE_MIN;
use crate::controllers::Context;
use crate::pods::names::Names;
use crate::resources::cluster::{Cluster, ClusterStatus, Moves};
use crate::runtime::report::{Verdict, write_status};

pub(super) fn moves(before: Option<Moves>, now: Progress) -> Option<Moves> {
    let bytes_left = now.bytes_left as i64;
    let bytes_total = before.map_or(0, |it| it.bytes_total).max(bytes_left);
    (now.partitions > 0).then_some(Moves {
        partitions: now.partitions as i64,
        bytes_left,
        bytes_total,
    })
}

/// `None` while a broker is away, and cannot say.
fn redundancy(cluster: &Cluster, observed: &Observed, size: i32) -> Option<Verdict> {
    let pods = &observed.pool.pods;
    if size < REDUNDANT_SIZE_MIN {
        return Some(Verdict::waiting(
            "TooFewBrokers",
            "a cluster under three has one vote on its metadata",
        ));
    }
    let layout = &observed.brokers().filter(|_| observed.pool.ready() == size)?.layout;
    let stall =
        pods.iter().find_map(|(name, pod)| Some((name, pod.status["stopAlwaysStalls"].as_str()?)));
    let mut racks = BTreeMap::<_, usize>::new();
    layout.brokers.values().flatten().for_each(|rack| *racks.entry(rack).or_default() += 1);
    Some(match stall {
        Some((pod, what)) => Verdict::waiting(
            "NoSpareReplica",
            format!(
                "{what} can take no acks=all write while {pod} is away; raise the replication factor"
            ),
        ),
        None if cluster.spec.rack_topology_key.is_some()
            && racks.len() < REDUNDANT_SIZE_MIN as usize =>
        {
            Verdict::waiting(
                "TooFewRacks",
                format!("the brokers are in {} racks, and it takes three to lose one", racks.len()),
            )
        }
        None => Verdict::met("Redundant", "any one broker can be lost"),
    })
}

/// `status` has what the pass has done. This adds what it has seen.
pub(super) async fn report(
    context: &Context,
    cluster: &Cluster,
    observed: &Observed,
    mut status: ClusterStatus,
    verdict: Verdict,
) -> kube::Result<()> {
    let (before, generation) =
        (cluster.status.clone().unwrap_or_default(), cluster.metadata.generation);
    let (available, id) = match &observed.answer {
        Some(Ok(id)) => (Verdict::met("Available", "the bootstrap Service answers"), Some(id)),
        Some(Err(why)) => (Verdict::waiting("Unreachable", why), None),
        None => (Verdict::waiting("NoBrokerReady", "no broker is ready"), None),
    };
    let condition =
        |verdict: &Verdict, kind| verdict.condition(kind, generation, &before.conditions);
    let redundant = status
        .replicas
        .and_then(|size| redundancy(cluster, observed, size))
        .map(|it| condition(&it, "Redundant"));
    let redundant =
        redundant.or(before.conditions.iter().find(|it| it.type_ == "Redundant").cloned());
    status.conditions = [condition(&verdict, "Ready"), condition(&available, "Available")]
        .into_iter()
        .chain(redundant)
        .collect();
    status.observed_generation = generation;
    status.ready_replicas = Some(observed.pool.ready());
    status.selector = Some(Names::of(cluster).selector_text());
    status.bootstrap_servers =
        Some(format!("{}:{}", cluster.bootstrap_service(), cluster.first_port()));
    status.listeners = outside::statuses(cluster, observed);
    status.cluster_id = status.cluster_id.or(id.cloned());
    if status != before {
        write_status(&context.client, cluster, &status).await?;
    }
    context.events.announce(cluster, verdict, &before.conditions).await;
    Ok(())
}

/// For a pass that could not look at the brokers: all but the Ready condition stays.
pub(super) async fn halt(
    context: &Context,
    cluster: &Cluster,
    verdict: Verdict,
) -> kube::Result<()> {
    let (before, generation) =
        (cluster.status.clone().unwrap_or_default(), cluster.metadata.generation);
    let others = before.conditions.iter().filter(|it| it.type_ != "Ready").cloned();
    let conditions = [verdict.condition("Ready", generation, &before.conditions)]
        .into_iter()
        .chain(others)
        .collect();
    let status = ClusterStatus {
        observed_generation: generation,
        conditions,
        ..super::plan::status_of(cluster)
    };
    if status != before {
        write_status(&context.client, cluster, &status).await?;
    }
    context.events.announce(cluster, verdict, &before.conditions).await;
    Ok(())
}
