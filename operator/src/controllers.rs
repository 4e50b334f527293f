//! Connects watches to reconcilers: which change calls for a pass over which resource.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Client, ResourceExt};
use tokio::sync::{mpsc, oneshot};

use crate::admins::Admins;
use crate::cluster::OwnImage;
use crate::resources::cluster::Cluster;
use crate::resources::topic::{ClusterName, Topic};
use crate::runtime::apply::MANAGED_BY;
use crate::runtime::driver::{Driver, Key};
use crate::runtime::metrics::Metrics;
use crate::runtime::mirror::{Mirror, Scope};
use crate::runtime::report::Events;
use crate::runtime::{MANAGER, Namespaced};
use crate::topic::Claims;
use crate::{cluster, topic};

const CLUSTER_PASSES_MAX: u16 = 16;
/// Passes that run at the same time share their requests to the brokers.
const TOPIC_PASSES_MAX: u16 = 64;

pub(crate) struct Settings {
    pub image: OwnImage,
    pub identity: String,
    pub scope: Scope,
    pub resync: Duration,
}

/// What the passes share.
pub(crate) struct Context {
    pub client: Client,
    pub events: Events,
    pub admins: Admins,
    pub clusters: Store<DeserializeGuard<Cluster>>,
    pub claims: Claims,
    pub image: OwnImage,
}

/// Runs every reconciler until dropped.
pub(crate) async fn run(client: Client, settings: Settings, metrics: Arc<Metrics>) {
    let Settings { image, identity, scope, resync } = settings;
    let clusters = Mirror::<DeserializeGuard<Cluster>>::new(scope.clone());
    let topics = Mirror::<DeserializeGuard<Topic>>::new(scope.clone());
    let context = Context {
        client: client.clone(),
        events: Events::new(client.clone(), identity),
        admins: Admins::default(),
        clusters: clusters.store(),
        claims: Claims::default(),
        image,
    };
    let (wake_cluster, triggers) = mpsc::unbounded_channel();
    let cluster_driver =
        Driver { store: clusters.store(), triggers, concurrency: CLUSTER_PASSES_MAX, resync };
    let (wake_topic, triggers) = mpsc::unbounded_channel();
    let topic_driver =
        Driver { store: topics.store(), triggers, concurrency: TOPIC_PASSES_MAX, resync };
    let wake_topics =
        |keys: Vec<Key<Topic>>| keys.into_iter().for_each(|key| drop(wake_topic.send(key)));

    let (listed, clusters_listed) = oneshot::channel();
    let watch_clusters = clusters.run(&client, listed, |before, after| {
        let Some(cluster) = after.or(before) else { return };
        let _ = wake_cluster.send(ObjectRef::from_obj(cluster));
        let name = ClusterName::of(cluster);
        if after.is_none() {
            context.admins.forget(&name);
        }
        if before.map(seen_by_topics) != after.map(seen_by_topics) {
            wake_topics(context.claims.on_cluster(&name));
        }
    });
    let (listed, topics_listed) = oneshot::channel();
    let watch_topics = topics.run(&client, listed, |before, after| {
        wake_topics(after.or(before).map(ObjectRef::from_obj).into_iter().collect());
        wake_topics(context.claims.update(decoded(before), decoded(after)));
    });
    let watch_parts = async {
        tokio::join!(
            watch_owned::<StatefulSet>(&client, &scope, &wake_cluster),
            watch_owned::<Service>(&client, &scope, &wake_cluster),
            watch_owned::<PodDisruptionBudget>(&client, &scope, &wake_cluster),
            watch_owned::<Pod>(&client, &scope, &wake_cluster),
            watch_owned::<PersistentVolumeClaim>(&client, &scope, &wake_cluster),
        )
    };
    let reconcile = async {
        // With half a list, a Cluster could look deleted, or a younger claimant the oldest.
        let _ = tokio::join!(clusters_listed, topics_listed);
        tokio::join!(
            cluster_driver.run(&metrics, async |it| cluster::reconcile(&context, it).await),
            topic_driver.run(&metrics, async |it| topic::reconcile(&context, it).await),
        )
    };
    tokio::select! {
        () = watch_clusters => {}
        () = watch_topics => {}
        _ = watch_parts => {}
        _ = reconcile => {}
    }
}

fn decoded<K>(object: Option<&DeserializeGuard<K>>) -> Option<&K> {
    object?.0.as_ref().ok()
}

/// The part of a Cluster on which its Topics depend.
fn seen_by_topics(cluster: &DeserializeGuard<Cluster>) -> impl PartialEq + use<> {
    let meta = kube::Resource::meta(cluster);
    let available = cluster.0.as_ref().is_ok_and(Cluster::is_available);
    (meta.uid.clone(), meta.generation, meta.deletion_timestamp.is_some(), available)
}

/// Wakes a Cluster whenever an object that carries its label changes.
async fn watch_owned<K: Namespaced>(
    client: &Client,
    scope: &Scope,
    wake: &mpsc::UnboundedSender<Key<Cluster>>,
) {
    let config = watcher::Config::default().labels(&format!("{MANAGED_BY}={MANAGER}"));
    let mut events = scope.watch::<PartialObjectMeta<K>>(client, &config);
    while let Some((_, event)) = events.next().await {
        if let Event::Apply(part) | Event::InitApply(part) | Event::Delete(part) = event
            && let Some(cluster) = part.labels().get(cluster::CLUSTER_LABEL)
        {
            let _ = wake.send(Key::new(cluster).within(&part.namespace().unwrap_or_default()));
        }
    }
}
