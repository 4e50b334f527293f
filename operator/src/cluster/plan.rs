//! Decides what to do about a Cluster, from its spec and what was observed.

use super::observe::{Claim, Observed};
use super::{manifests, pod, properties};
use crate::pods::names::Names;
use crate::pods::roll::{Restart, Roll, roll};
use crate::pods::template::OwnImage;
use crate::resources::cluster::Cluster;
use crate::runtime::apply::Manifest;
use crate::runtime::report::Verdict;

/// A quorum of fewer cannot lose a member.
const REDUNDANT_SIZE_MIN: i32 = 3;

pub(super) struct Plan {
    /// The number of brokers, which is not always what the spec asks for.
    pub size: i32,
    pub claims: Vec<Manifest>,
    pub objects: Vec<Manifest>,
    pub restart: Option<Restart>,
    pub verdict: Verdict,
}

pub(super) fn plan(cluster: &Cluster, observed: &Observed, own_image: &OwnImage) -> Plan {
    let size = size(cluster, observed);
    let idle = |verdict| Plan { size, claims: vec![], objects: vec![], restart: None, verdict };
    if cluster.spec.paused {
        return idle(Verdict::waiting("Paused", "nothing is changed while spec.paused is true"));
    }
    // A full disk is a reason for bad health, so volumes wait for nothing.
    let claims =
        observed.claims.iter().filter_map(|it| manifests::claim_update(cluster, it)).collect();
    let template = match pod::template(cluster, size, own_image) {
        Ok(template) => template,
        Err(invalid) => return Plan { claims, ..idle(Verdict::failed("InvalidSpec", invalid)) },
    };

    let names = Names::of(cluster);
    let Roll { restart, change, awaited } = roll(&names, &observed.pool, size, &template.revision);
    let mut used = observed.claims.iter().filter(|claim| claim.broker < size);
    let verdict = change
        .or_else(|| used.find_map(|claim| wrong_class(cluster, claim, &names)))
        .or(awaited)
        .unwrap_or_else(|| settled(cluster, observed, size));
    let claim_template = observed.pool.set.as_ref().and_then(|set| set.claim_template.as_ref());
    let pods = observed.pool.pods.values();
    let files = pods.filter_map(|pod| pod.annotations.get(&names.file_annotation()));
    let served = files.flat_map(|file| properties::client_ports(file)).collect();
    let objects = manifests::objects(cluster, size, template.body, claim_template, &served);
    Plan { size, claims, objects, restart, verdict }
}

/// The size that the cluster was created with: every broker may hold replicas or a vote.
fn size(cluster: &Cluster, observed: &Observed) -> i32 {
    let recorded =
        cluster.status.as_ref().and_then(|status| status.replicas).filter(|&size| size > 0);
    recorded
        .or(observed.pool.set.as_ref().map(|set| set.size).filter(|&size| size > 0))
        .unwrap_or_else(|| {
            let retained = observed.claims.iter().filter(|claim| claim.bound);
            retained
                .map(|claim| claim.broker.saturating_add(1))
                .fold(cluster.spec.replicas, i32::max)
        })
}

/// A claim that an earlier Cluster left without a volume, and that asks for another class.
fn wrong_class(cluster: &Cluster, claim: &Claim, names: &Names) -> Option<Verdict> {
    let wanted = &cluster.spec.storage.storage_class_name;
    // Kubernetes writes the name of the default class into a claim that names none.
    if claim.bound || claim.class == *wanted || (wanted.is_none() && !claim.adopted) {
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

/// The verdict on a cluster whose pods are all ready and up to date.
fn settled(cluster: &Cluster, observed: &Observed, size: i32) -> Verdict {
    let recorded = cluster.status.as_ref().and_then(|status| status.cluster_id.as_ref());
    match (&observed.answer, recorded) {
        (Some(Err(why)), _) => Verdict::waiting("Unreachable", why),
        (Some(Ok(id)), Some(recorded)) if id != recorded => {
            let message =
                format!("the brokers belong to cluster {id}, not {recorded}; check their volumes");
            Verdict::failed("ForeignCluster", message)
        }
        _ if size != cluster.spec.replicas => {
            let message = format!(
                "the operator cannot change the number of brokers; set replicas back to {size}"
            );
            Verdict::failed("ReplicasHeld", message)
        }
        _ if size < REDUNDANT_SIZE_MIN => {
            let message =
                format!("{size} of {size} brokers ready; a cluster under three has no redundancy");
            Verdict::met("Ready", message)
        }
        _ => Verdict::met("Ready", format!("{size} of {size} brokers ready")),
    }
}

#[cfg(test)]
mod tests;
