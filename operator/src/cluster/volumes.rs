//! Decides which volume claims grow, are replaced or go.

use millrace_balance::Layout;
use millrace_client::BrokerId;

use super::manifests;
use super::observe::{Claim, Observed};
use super::plan::Chore;
use crate::pods::health::Health;
use crate::pods::names::Names;
use crate::resources::cluster::{Cluster, ClusterStatus, REPLACE_VOLUME};
use crate::runtime::apply::Manifest;
use crate::runtime::quantity::thousandths;
use crate::runtime::report::Verdict;

/// A full disk is a reason for bad health, so this waits for nothing.
pub(super) fn updates(cluster: &Cluster, observed: &Observed) -> Vec<Manifest> {
    observed
        .claims
        .iter()
        .filter(|it| !it.leaving)
        .filter_map(|it| manifests::claim_update(cluster, it))
        .collect()
}

/// Whether the StatefulSet would make a new claim too small. It must be made anew to change that.
pub(super) fn is_outgrown(cluster: &Cluster, observed: &Observed) -> bool {
    let template = observed.pool.set.as_ref().and_then(|set| set.claim_template.as_ref());
    let size = template.and_then(|it| it["spec"]["resources"]["requests"]["storage"].as_str());
    size.is_some_and(|size| thousandths(size) < thousandths(&cluster.spec.storage.size))
}

/// The claims of brokers that have been emptied and removed, if the spec lets them go.
pub(super) fn spent(
    cluster: &Cluster,
    observed: &Observed,
    layout: &Layout,
    size: i32,
) -> Vec<Chore> {
    let is_spent = |it: &&Claim| {
        let id = BrokerId(it.broker);
        cluster.spec.storage.delete_claims
            && !it.leaving
            && it.broker >= size
            && !observed.pool.pods.contains_key(&Names::of(cluster).pod(it.broker))
            && !layout.brokers.contains_key(&id)
            && layout.partitions.iter().all(|partition| !partition.involves(id))
    };
    observed.claims.iter().filter(is_spent).map(delete).collect()
}

fn delete(claim: &Claim) -> Chore {
    Chore::DeleteClaim { name: claim.name.clone(), uid: claim.uid.clone() }
}

#[derive(Default)]
pub(super) struct Replacement {
    pub chore: Option<Chore>,
    /// The broker whose pod must go, so that its deleted claim can.
    pub evicts: Option<i32>,
    pub verdict: Option<Verdict>,
}

/// The claim is named in the status before it is deleted, so that one request costs one volume.
pub(super) fn replacement(
    cluster: &Cluster,
    observed: &Observed,
    size: i32,
    status: &mut ClusterStatus,
) -> Replacement {
    let names = Names::of(cluster);
    let stop = |verdict| Replacement { verdict: Some(verdict), ..Replacement::default() };
    let begun = observed.claims.iter().find(|it| Some(&it.uid) == status.replacing_claim.as_ref());
    let request = cluster
        .asks(REPLACE_VOLUME)
        .filter(|&it| Some(it) != status.last_replace_volume.as_deref());
    let claim = match (begun, request) {
        (Some(claim), _) => Some(claim),
        (None, Some(text)) => match observed
            .claims
            .iter()
            .find(|it| Some(it.broker) == names.id_in(text) && it.broker < size)
        {
            Some(claim) => Some(claim),
            None => {
                return stop(Verdict::failed(
                    "InvalidAnnotation",
                    format!(
                        "{REPLACE_VOLUME} must begin with the id of a broker that has a volume"
                    ),
                ));
            }
        },
        (None, None) => observed.claims.iter().find(|it| it.lost && it.broker < size),
    };
    status.replacing_claim = begun.map(|it| it.uid.clone());
    let Some(claim) = claim else { return Replacement::default() };
    let pod = names.pod(claim.broker);
    let verdict = Some(Verdict::waiting("ReplacingVolume", format!("giving {pod} a fresh volume")));
    if begun.is_some() && claim.leaving {
        return Replacement { chore: None, evicts: Some(claim.broker), verdict };
    }
    if let Some(why) = need_for(cluster, observed, size, claim.broker) {
        return stop(Verdict::waiting(
            "VolumeNeeded",
            format!("the volume of {pod} is not replaced while {why}"),
        ));
    }
    if begun.is_none() {
        status.replacing_claim = Some(claim.uid.clone());
        status.last_replace_volume =
            request.map(String::from).or(status.last_replace_volume.take());
    }
    Replacement { chore: begun.map(delete), evicts: None, verdict }
}

/// Why the others could not fill a broker's volume again.
fn need_for(cluster: &Cluster, observed: &Observed, size: i32, broker: i32) -> Option<String> {
    let (names, id) = (Names::of(cluster), BrokerId(broker));
    let ready = |id| observed.pool.pods.get(&names.pod(id)).filter(|it| it.health == Health::Ready);
    if let Some(other) = (0..size).find(|&other| other != broker && ready(other).is_none()) {
        return Some(format!("{} is not ready", names.pod(other)));
    }
    if (0..size)
        .filter_map(ready)
        .next()
        .is_none_or(|it| it.status["voters"] == serde_json::json!([broker]))
    {
        return Some("it holds the only vote on the metadata; that takes three brokers".into());
    }
    let Some(brokers) = observed.brokers() else {
        return Some("the controller does not answer".into());
    };
    let mut alone = brokers
        .layout
        .partitions
        .iter()
        .filter(|it| it.replicas.contains(&id) && it.isr.iter().all(|&it| it == id));
    alone.next().map(|it| {
        format!(
            "no other broker is in sync for partition {}; raise its replication factor, or move it",
            it.name
        )
    })
}

/// A claim that an earlier Cluster left without a volume, and that asks for another class.
pub(super) fn wrong_class(cluster: &Cluster, claim: &Claim, names: &Names) -> Option<Verdict> {
    let wanted = &cluster.spec.storage.storage_class_name;
    // Kubernetes writes the name of the default class into a claim that names none.
    if claim.bound
        || claim.leaving
        || claim.class == *wanted
        || (wanted.is_none() && !claim.adopted)
    {
        return None;
    }
    let show = |class: &Option<String>| {
        class
            .as_ref()
            .map_or("the default storage class".into(), |it| format!("storage class {it:?}"))
    };
    // Both are made again under the same names, so a kubectl that waits for them to go may never end.
    let message = format!(
        "claim {0} has no volume and asks for {1}, but the spec asks for {2}; to have it made anew, run: kubectl delete --wait=false -n {3} pvc/{0} pod/{4}",
        claim.name,
        show(&claim.class),
        show(wanted),
        names.namespace,
        names.pod(claim.broker),
    );
    Some(Verdict::failed("WrongStorageClass", message))
}
