//! Reads the state of a pool's StatefulSet and pods.
//!
//! Nothing comes from a cache: a pod that only looked ready could cost a second one.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::health::{self, Health};
use super::names::Names;
use super::template::REVISION;

#[derive(Default)]
pub(crate) struct Pool {
    pub set: Option<Set>,
    /// By name.
    pub pods: BTreeMap<String, Member>,
}

/// The StatefulSet.
pub(crate) struct Set {
    pub size: i32,
    /// The revision that a pod would get if it were created now.
    pub revision: Option<String>,
    /// `None` too if the set is on its way out: its successor must not inherit this.
    pub claim_template: Option<Value>,
    /// Of its pod template.
    pub annotations: BTreeMap<String, String>,
}

pub(crate) struct Member {
    pub uid: String,
    pub annotations: BTreeMap<String, String>,
    pub health: Health,
    pub node: Option<String>,
    /// As the kubelet gives it.
    pub node_address: Option<String>,
    /// What the process says at `/status`, or null.
    pub status: Value,
}

impl Pool {
    pub(crate) async fn observe(client: &Client, names: &Names) -> kube::Result<Self> {
        let ours = ListParams::default().labels(&names.selector_text());
        let sets = Api::<StatefulSet>::namespaced(client.clone(), &names.namespace);
        let pods = Api::<Pod>::namespaced(client.clone(), &names.namespace);
        let (sets, pods) = tokio::try_join!(sets.list(&ours), pods.list(&ours))?;
        let pods = join_all(pods.iter().map(async |pod| {
            let (uid, annotations) = (pod.uid().unwrap_or_default(), pod.annotations().clone());
            let (health, status) = health::of(pod, names.role.name).await;
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
            let node_address = pod.status.as_ref().and_then(|status| status.host_ip.clone());
            (pod.name_any(), Member { uid, annotations, health, node, node_address, status })
        }));
        Ok(Self {
            set: sets
                .into_iter()
                .find(|it| it.name_any() == names.pool())
                .and_then(|it| read_set(it, names)),
            pods: BTreeMap::from_iter(pods.await),
        })
    }

    pub(crate) fn ready(&self) -> i32 {
        self.pods.values().filter(|pod| pod.health == Health::Ready).count() as i32
    }
}

fn read_set(set: StatefulSet, names: &Names) -> Option<Set> {
    let is_former =
        |it: &OwnerReference| it.controller == Some(true) && names.owners[0]["uid"] != it.uid;
    let stays =
        set.metadata.deletion_timestamp.is_none() && !set.owner_references().iter().any(is_former);
    let spec = set.spec?;
    let is_noticed = set.status.and_then(|it| it.observed_generation) == set.metadata.generation;
    let annotations = spec.template.metadata.and_then(|it| it.annotations).unwrap_or_default();
    let claim = spec.volume_claim_templates.into_iter().flatten().next();
    Some(Set {
        size: spec.replicas?,
        revision: annotations.get(REVISION).filter(|_| is_noticed).cloned(),
        annotations,
        claim_template: claim.filter(|_| stays).map(without_defaults),
    })
}

/// A claim template as it was applied, so that applying it again counts as no change.
fn without_defaults(mut claim: PersistentVolumeClaim) -> Value {
    claim.spec.iter_mut().for_each(|spec| spec.volume_mode = None);
    json!({"metadata": claim.metadata, "spec": claim.spec})
}

#[cfg(test)]
impl Pool {
    /// A StatefulSet at `revision`, with a pod in each of the `states`. A `*` marks an outdated one.
    pub(crate) fn with(names: &Names, revision: Option<String>, states: &str) -> Self {
        let pods = states.split_whitespace().zip(0..).filter_map(|(state, id)| {
            let health = match state.trim_end_matches('*') {
                "ready" => Health::Ready,
                "starting" => Health::Starting(None),
                "recovering" => Health::Recovering,
                "failing" => Health::Failing("exited".into()),
                "unscheduled" => Health::Unscheduled("no room".into()),
                "stopping" => Health::Stopping,
                "missing" => return None,
                other => panic!("no state is called {other}"),
            };
            let revision = revision.clone().filter(|_| !state.ends_with('*'));
            let annotations = revision.map(|it| (REVISION.into(), it)).into_iter().collect();
            let status = if health == Health::Ready {
                json!({"nodeId": id, "safeToStop": true})
            } else {
                Value::Null
            };
            Some((
                names.pod(id),
                Member {
                    uid: "uid".into(),
                    annotations,
                    health,
                    node: None,
                    node_address: None,
                    status,
                },
            ))
        });
        let size = states.split_whitespace().count() as i32;
        Self {
            pods: pods.collect(),
            set: Some(Set { size, revision, claim_template: None, annotations: BTreeMap::new() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::cluster::Cluster;

    #[test]
    fn a_set_on_its_way_out_leaves_no_claim_template_to_its_successor() {
        let cluster = "{metadata: {name: demo, uid: now}, spec: {storage: {size: 1Gi}}}";
        let names = Names::of(&serde_yaml::from_str::<Cluster>(cluster).unwrap());
        for (owner, deleted, expected) in [
            ("now", None, true),
            ("former", None, false),
            ("now", Some("2030-01-01T00:00:00Z"), false),
        ] {
            let owner = json!({"apiVersion": "a", "kind": "Cluster", "name": "demo", "uid": owner, "controller": true});
            let set = json!({
                "metadata": {"ownerReferences": [owner], "deletionTimestamp": deleted},
                "spec": {"replicas": 1, "selector": {}, "template": {}, "volumeClaimTemplates": [{}]},
            });
            let set = read_set(serde_json::from_value(set).unwrap(), &names).unwrap();
            assert_eq!(set.claim_template.is_some(), expected, "{owner} {deleted:?}");
        }
    }
}
