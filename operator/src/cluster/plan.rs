//! Decides what to do about a Cluster, from its spec and what was observed.

use super::health::Health;
use super::manifests::{self, Names};
use super::observe::{Claim, Observed};
use super::pod::{self, OwnImage};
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

pub(super) struct Restart {
    pub pod: String,
    pub uid: String,
    /// A pod that serves is evicted, under the budget. One that does not is deleted.
    pub serves: bool,
}

struct Broker<'a> {
    name: String,
    uid: &'a str,
    health: &'a Health,
    outdated: bool,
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
    let broker = |id| {
        let name = names.broker(id);
        let pod = observed.pods.get(&name);
        Broker {
            name,
            uid: pod.map_or("", |pod| &pod.uid),
            health: pod.map_or(&Health::Missing, |pod| &pod.health),
            outdated: pod.is_some_and(|pod| pod.revision.as_ref() != Some(&template.revision)),
        }
    };
    let brokers: Vec<_> = (0..size).map(broker).collect();
    let pool = observed.pool.as_ref();
    // Until the StatefulSet has the new template, a restart would bring back the old pod.
    let is_current = pool.is_some_and(|pool| pool.revision.as_ref() == Some(&template.revision));
    let restart = next_restart(&brokers).filter(|_| is_current).map(|broker| Restart {
        pod: broker.name.clone(),
        uid: broker.uid.into(),
        serves: *broker.health == Health::Ready,
    });
    let verdict = match &restart {
        Some(restart) => {
            Verdict::waiting("Restarting", format!("restarting {} to apply a change", restart.pod))
        }
        None if !is_current => {
            Verdict::waiting("Updating", format!("updating StatefulSet {}", names.pool()))
        }
        None => (observed.claims.iter().filter(|claim| claim.broker < size))
            .find_map(|claim| wrong_class(cluster, claim, &names))
            .or_else(|| awaited(&brokers, &names))
            .unwrap_or_else(|| settled(cluster, observed, size)),
    };
    let claim_template = pool.and_then(|pool| pool.claim_template.as_ref());
    let served = observed.pods.values().flat_map(|pod| pod.ports.iter().copied()).collect();
    let objects = manifests::objects(cluster, size, template.body, claim_template, &served);
    Plan { size, claims, objects, restart, verdict }
}

/// The size that the cluster was created with: every broker may hold replicas or a vote.
fn size(cluster: &Cluster, observed: &Observed) -> i32 {
    let recorded =
        cluster.status.as_ref().and_then(|status| status.replicas).filter(|&size| size > 0);
    recorded
        .or(observed.pool.as_ref().map(|pool| pool.size).filter(|&size| size > 0))
        .unwrap_or_else(|| {
            let retained = observed.claims.iter().filter(|claim| claim.bound);
            retained
                .map(|claim| claim.broker.saturating_add(1))
                .fold(cluster.spec.replicas, i32::max)
        })
}

fn next_restart<'a>(brokers: &'a [Broker<'a>]) -> Option<&'a Broker<'a>> {
    if brokers.iter().any(|it| matches!(it.health, Health::Missing | Health::Stopping)) {
        return None;
    }
    let outdated =
        |wanted: fn(&Health) -> bool| brokers.iter().rfind(|it| it.outdated && wanted(it.health));
    if let Some(broken) = outdated(Health::is_broken) {
        return Some(broken);
    }
    // The new revision may be what fails, and a broker that is not ready may still hold a vote.
    if brokers.iter().any(|it| it.health.is_broken()) {
        return None;
    }
    let all_ready = brokers.iter().all(|it| *it.health == Health::Ready);
    outdated(|health| matches!(health, Health::Starting(_)))
        .or_else(|| outdated(|_| true).filter(|_| all_ready))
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
        names.broker(claim.broker),
    );
    Some(Verdict::failed("WrongStorageClass", message))
}

/// What keeps a broker from being ready, with failures ahead of mere waiting.
fn awaited(brokers: &[Broker], names: &Names) -> Option<Verdict> {
    let failing = brokers.iter().find(|it| matches!(it.health, Health::Failing(_)));
    failing.into_iter().chain(brokers).find_map(|Broker { name, health, .. }| {
        Some(match health {
            Health::Ready => return None,
            Health::Failing(why) => Verdict::failed("BrokerFailing", format!("{name} {why}")),
            Health::Unscheduled(why) => Verdict::waiting("BrokerUnscheduled", format!("{name} is waiting for a node: {why}")),
            Health::Starting(Some(what)) => Verdict::waiting("BrokerStarting", format!("{name} is waiting for {what}")),
            Health::Starting(None) => Verdict::waiting("BrokerStarting", format!("waiting for {name} to be ready")),
            Health::Stopping => Verdict::waiting("BrokerStopping", format!("waiting for {name} to stop")),
            Health::Recovering => Verdict::waiting("BrokerRecovering", format!("{name} is checking its logs after an unclean stop")),
            Health::Missing => {
                let message = format!(
                    "waiting for pod {name} to be created; if that lasts, see the Events of StatefulSet {}",
                    names.pool()
                );
                Verdict::waiting("BrokerMissing", message)
            }
        })
    })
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
