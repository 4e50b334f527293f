//! Reads the state of a Cluster's objects and brokers.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use kube::api::ListParams;

use super::manifests::broker_of_claim;
use crate::controllers::Context;
use crate::pods::names::Names;
use crate::pods::observe::Pool;
use crate::resources::cluster::Cluster;
use crate::runtime::Namespaced;

#[derive(Default)]
pub(super) struct Observed {
    pub pool: Pool,
    pub claims: Vec<Claim>,
    /// The cluster id that the bootstrap Service gave, or why it gave none. It is not asked
    /// while no broker is ready.
    pub answer: Option<Result<String, String>>,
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
    let claims = PersistentVolumeClaim::beside(client, cluster);
    let (pool, claims) = tokio::try_join!(Pool::observe(client, &names), claims.list(&ours))?;
    let mut answer = None;
    if pool.ready() > 0 {
        answer = Some(context.admins.of(cluster).cluster_id().await.map_err(|it| it.to_string()));
    }
    Ok(Observed {
        pool,
        claims: claims.iter().filter_map(|claim| read_claim(cluster, &names, claim)).collect(),
        answer,
    })
}

fn read_claim(cluster: &Cluster, names: &Names, claim: &PersistentVolumeClaim) -> Option<Claim> {
    if claim.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let requests = claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?;
    Some(Claim {
        name: claim.name_any(),
        broker: broker_of_claim(names, &claim.name_any())?,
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
