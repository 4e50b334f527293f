//! Builds the objects that make up a Cluster.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use serde_json::{Value, json};

use super::observe::Claim;
use super::outside;
use crate::pods::names::{Names, Owner, Reasons, Role};
use crate::resources::cluster::{Cluster, INTERNAL_PORT};
use crate::runtime::apply::Manifest;
use crate::runtime::quantity;

pub(super) const CONTROLLER_PORT: i32 = 9093;
pub(super) const DATA_VOLUME: &str = "data";
pub(super) const DATA_PATH: &str = "/var/lib/millrace";

impl Owner for Cluster {
    const ROLE: &'static Role = &Role {
        name: "broker",
        label: "millrace.dev/cluster",
        file: "server.properties",
        asks_first: true,
        reasons: Reasons {
            failing: "BrokerFailing",
            unscheduled: "BrokerUnscheduled",
            starting: "BrokerStarting",
            stopping: "BrokerStopping",
            missing: "BrokerMissing",
        },
    };
}

pub(super) fn broker_of_claim(names: &Names, claim: &str) -> Option<i32> {
    claim.strip_prefix(&format!("{DATA_VOLUME}-{}-", names.pool()))?.parse().ok()
}

/// The objects of a cluster of `size` brokers, in the order in which to apply them.
///
/// `claim_template` is that of the existing StatefulSet, where it cannot change. `served`
/// are the client ports of the present pods, which stay on the Services while a pod has them.
pub(super) fn objects(
    cluster: &Cluster,
    size: i32,
    pod: Value,
    claim_template: Option<&Value>,
    served: &BTreeSet<i32>,
    allows_eviction: bool,
) -> Vec<Manifest> {
    let names = Names::of(cluster);
    // By number, since pods that are yet to be replaced may know a port by another name.
    let port = |name: &str, port| json!({"name": name, "port": port, "targetPort": port});
    let mut ports: Vec<_> =
        cluster.spec.listeners.iter().map(|it| port(&it.name, it.port)).collect();
    let outgoing =
        served.iter().filter(|&&old| cluster.spec.listeners.iter().all(|it| it.port != old));
    // The name is longer than a listener's can be.
    ports.extend(outgoing.map(|&old| port(&format!("outgoing-listener-{old}"), old)));
    ports.push(port("millrace", INTERNAL_PORT));

    let bootstrap = json!({"selector": names.selector(), "ports": ports});
    let mut objects = vec![names.owned::<Service>(cluster.bootstrap_service(), bootstrap)];

    // Clients cache addresses and brokers need each other to become ready, so each broker has
    // an address that outlives its pod and does not wait for readiness.
    ports.push(port("controller", CONTROLLER_PORT));
    objects.extend((0..size).map(|id| {
        let selector = json!({"statefulset.kubernetes.io/pod-name": names.pod(id)});
        let spec = json!({"selector": selector, "ports": ports, "publishNotReadyAddresses": true});
        names.owned::<Service>(names.pod(id), spec)
    }));

    objects.extend(cluster.outside_listeners().flat_map(|it| outside::services(cluster, it, size)));

    // A lone broker that is not ready could otherwise never be evicted.
    objects.push(names.budget(allows_eviction.into(), size > 1));

    let storage = &cluster.spec.storage;
    let claim = claim_template.cloned().unwrap_or_else(|| {
        let mut spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage.size}}});
        if let Some(class) = &storage.storage_class_name {
            spec["storageClassName"] = json!(class);
        }
        json!({"metadata": {"name": DATA_VOLUME, "labels": names.labels()}, "spec": spec})
    });
    objects.push(names.stateful_set(size, pod, Some(claim)));
    objects
}

/// What to apply to a claim that is too small, or whose owner does not match `deleteClaims`.
///
/// The owner is the Cluster and not the StatefulSet, so that deleting the latter loses nothing.
pub(super) fn claim_update(cluster: &Cluster, claim: &Claim) -> Option<Manifest> {
    let storage = &cluster.spec.storage;
    // Only a bound claim may be resized.
    let grows =
        claim.bound && quantity::thousandths(&claim.size) < quantity::thousandths(&storage.size);
    (grows || claim.owned != storage.delete_claims).then(|| {
        let size = if grows { &storage.size } else { &claim.size };
        let owners = if storage.delete_claims { Names::of(cluster).owners } else { json!([]) };
        let body = json!({
            "metadata": {"ownerReferences": owners},
            "spec": {"resources": {"requests": {"storage": size}}},
        });
        Manifest::new::<PersistentVolumeClaim>(claim.name.clone(), body)
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// The Cluster home/demo, with these fields in its spec.
    pub(in crate::cluster) fn cluster(spec: &str) -> Cluster {
        let metadata = "{namespace: home, name: demo, uid: u}";
        let storage = if spec.contains("storage:") { "" } else { "storage: {size: 2Gi}," };
        serde_yaml::from_str(&format!("{{metadata: {metadata}, spec: {{{storage} {spec}}}}}"))
            .unwrap()
    }

    #[test]
    fn only_the_bootstrap_service_follows_readiness() {
        let objects = objects(&cluster(""), 2, json!({}), None, &BTreeSet::new(), true);
        let services: Vec<_> = (objects.iter().filter(|it| it.body["kind"] == "Service"))
            .map(|it| (it.name.as_str(), it.body["spec"]["publishNotReadyAddresses"] == true))
            .collect();
        assert_eq!(
            services,
            [("demo-bootstrap", false), ("demo-broker-0", true), ("demo-broker-1", true)]
        );
    }

    #[test]
    fn a_claim_grows_once_bound_never_shrinks_and_is_owned_only_on_request() {
        for (size, bound, owned, delete_claims, expected) in [
            ("2048Mi", true, false, false, None),
            ("3Gi", true, false, false, None),
            ("1Gi", false, false, false, None),
            ("1Gi", true, false, false, Some(("2Gi", false))),
            ("3Gi", true, false, true, Some(("3Gi", true))),
            ("2Gi", true, true, false, Some(("2Gi", false))),
        ] {
            let cluster =
                cluster(&format!("storage: {{size: 2Gi, deleteClaims: {delete_claims}}}"));
            let claim = Claim {
                name: "c".into(),
                broker: 0,
                size: size.into(),
                bound,
                owned,
                ..Claim::default()
            };
            let body = claim_update(&cluster, &claim).map(|update| update.body);
            let update = body.as_ref().map(|body| {
                let size = body["spec"]["resources"]["requests"]["storage"].as_str().unwrap();
                (size, body["metadata"]["ownerReferences"][0]["uid"] == "u")
            });
            assert_eq!(update, expected, "{claim:?}");
        }
    }
}
