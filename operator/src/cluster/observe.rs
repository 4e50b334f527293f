//! Reads the state of a Cluster's objects and brokers.
//!
//! Nothing comes from a cache: a pod that only looked ready could cost a second broker.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::health::{self, Health};
use super::manifests::Names;
use super::pod::{PROPERTIES, REVISION};
use super::properties;
use crate::controllers::Context;
use crate::resources::cluster::Cluster;
use crate::runtime::Namespaced;

#[derive(Default)]
pub(super) struct Observed {
    pub pool: Option<Pool>,
    /// By name.
    pub pods: BTreeMap<String, BrokerPod>,
    pub claims: Vec<Claim>,
    /// The cluster id that the bootstrap Service gave, or why it gave none. It is not asked
    /// while no broker is ready.
    pub answer: Option<Result<String, String>>,
}

/// The StatefulSet.
pub(super) struct Pool {
    pub size: i32,
    /// The revision that a pod would get if it were created now.
    pub revision: Option<String>,
    pub claim_template: Option<Value>,
}

pub(super) struct BrokerPod {
    pub uid: String,
    pub revision: Option<String>,
    pub health: Health,
    /// Those on which it serves clients.
    pub ports: Vec<i32>,
}

#[derive(Debug, Default)]
pub(super) struct Claim {
    pub name: String,
    pub broker: i32,
    pub size: String,
    pub class: Option<String>,
    pub bound: bool,
    /// Whether it is older than the Cluster.
    pub adopted: bool,
    /// Whether it goes when the Cluster goes.
    pub owned: bool,
}

pub(super) async fn observe(context: &Context, cluster: &Cluster) -> kube::Result<Observed> {
    let (client, names) = (&context.client, Names::of(cluster));
    let ours = ListParams::default().labels(&names.selector_text());
    let (pool, pods, claims) = tokio::try_join!(
        async { StatefulSet::beside(client, cluster).list(&ours).await },
        async { Pod::beside(client, cluster).list(&ours).await },
        async { PersistentVolumeClaim::beside(client, cluster).list(&ours).await },
    )?;
    let pods = join_all(pods.iter().map(async |pod| {
        let revision = pod.annotations().get(REVISION).cloned();
        let uid = pod.uid().unwrap_or_default();
        let file = pod.annotations().get(PROPERTIES);
        let ports = file.map(|file| properties::client_ports(file)).unwrap_or_default();
        (pod.name_any(), BrokerPod { uid, revision, ports, health: health::of(pod).await })
    }));
    let pods = BTreeMap::from_iter(pods.await);
    let mut answer = None;
    if pods.values().any(|pod| pod.health == Health::Ready) {
        answer = Some(context.admins.of(cluster).cluster_id().await.map_err(|it| it.to_string()));
    }
    Ok(Observed {
        pool: pool.into_iter().find(|it| it.name_any() == names.pool()).and_then(read_pool),
        pods,
        claims: claims.iter().filter_map(|claim| read_claim(cluster, &names, claim)).collect(),
        answer,
    })
}

fn read_pool(pool: StatefulSet) -> Option<Pool> {
    let spec = pool.spec?;
    let is_noticed = pool.status.and_then(|it| it.observed_generation) == pool.metadata.generation;
    let revision = spec.template.metadata.and_then(|it| it.annotations?.remove(REVISION));
    let claim = spec.volume_claim_templates.into_iter().flatten().next();
    Some(Pool {
        size: spec.replicas?,
        revision: revision.filter(|_| is_noticed),
        claim_template: claim.map(without_defaults),
    })
}

/// A claim template as it was applied, so that applying it again counts as no change.
fn without_defaults(mut claim: PersistentVolumeClaim) -> Value {
    claim.spec.iter_mut().for_each(|spec| spec.volume_mode = None);
    json!({"metadata": claim.metadata, "spec": claim.spec})
}

fn read_claim(cluster: &Cluster, names: &Names, claim: &PersistentVolumeClaim) -> Option<Claim> {
    if claim.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let requests = claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?;
    Some(Claim {
        name: claim.name_any(),
        broker: names.broker_of_claim(&claim.name_any())?,
        size: requests.get("storage")?.0.clone(),
        class: claim.spec.as_ref()?.storage_class_name.clone(),
        adopted: claim.creation_timestamp() < cluster.creation_timestamp(),
        bound: claim.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Bound")),
        owned: claim
            .owner_references()
            .iter()
            .any(|it| Some(&it.uid) == cluster.metadata.uid.as_ref()),
    })
}
