//! The Cluster reconciler: carries out the plan, and reports.

mod health;
mod manifests;
mod observe;
mod overlay;
mod plan;
mod pod;
mod properties;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, EvictParams, Preconditions};
use kube::core::DeserializeGuard;

use self::health::Health;
pub(crate) use self::manifests::CLUSTER_LABEL;
use self::manifests::Names;
use self::observe::{Observed, observe};
use self::plan::{Plan, Restart, plan};
pub(crate) use self::pod::OwnImage;
use crate::controllers::Context;
use crate::resources::cluster::{Cluster, ClusterStatus};
use crate::runtime::Namespaced;
use crate::runtime::apply::ApplyError;
use crate::runtime::driver::Next;
use crate::runtime::report::{Outlook, Verdict, write_status};

pub(crate) async fn reconcile(
    context: &Context,
    object: &DeserializeGuard<Cluster>,
) -> kube::Result<Next> {
    if let Err(invalid) = &object.0 {
        context.events.warning(object, "Undecodable", invalid.to_string()).await;
        return Ok(Next::Resync);
    }
    // The cached copy may lack the size and the id that the last pass recorded.
    let cluster = Cluster::beside(&context.client, object).get_opt(&object.name_any()).await?;
    let Some(cluster) = cluster.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
        return Ok(Next::Resync);
    };
    let observed = observe(context, &cluster).await?;
    let plan = plan(&cluster, &observed, &context.image);
    let (verdict, next) = match carry_out(context, &cluster, &plan).await {
        Ok(verdict) if verdict.outlook == Outlook::Waiting && !cluster.spec.paused => {
            (verdict, Next::Poll)
        }
        Ok(verdict) if matches!(observed.answer, Some(Err(_))) => (verdict, Next::BackOff),
        Ok(verdict) => (verdict, Next::Resync),
        Err(ApplyError::Api(error)) => return Err(error),
        Err(error @ ApplyError::Leaving(_)) => (Verdict::waiting("Replacing", error), Next::Poll),
        Err(error @ ApplyError::Foreign(_)) => (Verdict::failed("NameTaken", error), Next::BackOff),
        Err(error @ ApplyError::Refused { .. }) => {
            (Verdict::failed("Refused", error), Next::BackOff)
        }
    };
    report(context, &cluster, &observed, plan.size, verdict).await?;
    Ok(next)
}

async fn carry_out(
    context: &Context,
    cluster: &Cluster,
    plan: &Plan,
) -> Result<Verdict, ApplyError> {
    let namespace = cluster.namespace().unwrap_or_default();
    // A volume that cannot grow must not hold up the rest.
    let mut claims = Ok(());
    for claim in &plan.claims {
        claims = claims.and(claim.overwrite(&context.client, &namespace).await);
    }
    for object in &plan.objects {
        object.apply(&context.client, &namespace).await?;
    }
    if let Some(pod) = &plan.restart
        && let Some(obstacle) = restart(context, cluster, pod).await?
    {
        return Ok(obstacle);
    }
    claims.map(|()| plan.verdict.clone())
}

/// Returns what is in the way, if the pod may not stop now.
async fn restart(
    context: &Context,
    cluster: &Cluster,
    restart: &Restart,
) -> kube::Result<Option<Verdict>> {
    let Restart { pod, uid, serves } = restart;
    let pods = Pod::beside(&context.client, cluster);
    let same_pod = Preconditions { uid: Some(uid.clone()), resource_version: None };
    let delete = DeleteParams::default().preconditions(same_pod);
    let stopped = if *serves {
        let evict = EvictParams { delete_options: Some(delete), ..EvictParams::default() };
        pods.evict(pod, &evict).await.map(drop)
    } else {
        pods.delete(pod, &delete).await.map(drop)
    };
    match stopped {
        Ok(()) => {
            context
                .events
                .normal(cluster, "Restarting", format!("restarting {pod} to apply a change"))
                .await;
            Ok(None)
        }
        // The pod has gone by itself.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
        Err(kube::Error::Api(status)) => {
            let message = format!("waiting to restart {pod}: {}", status.message);
            Ok(Some(Verdict::waiting("RestartRefused", message)))
        }
        Err(error) => Err(error),
    }
}

async fn report(
    context: &Context,
    cluster: &Cluster,
    observed: &Observed,
    size: i32,
    verdict: Verdict,
) -> kube::Result<()> {
    let before = cluster.status.clone().unwrap_or_default();
    let generation = cluster.metadata.generation;
    let (available, id) = match &observed.answer {
        Some(Ok(id)) => (Verdict::met("Available", "the bootstrap Service answers"), Some(id)),
        Some(Err(why)) => (Verdict::waiting("Unreachable", why), None),
        None => (Verdict::waiting("NoBrokerReady", "no broker is ready"), None),
    };
    let ready = observed.pods.values().filter(|pod| pod.health == Health::Ready).count();
    let status = ClusterStatus {
        observed_generation: generation,
        conditions: vec![
            verdict.condition("Ready", generation, &before.conditions),
            available.condition("Available", generation, &before.conditions),
        ],
        // Until there are brokers, the spec may still choose their number.
        replicas: before.replicas.or(observed.pool.as_ref().map(|_| size)),
        ready_replicas: Some(ready as i32),
        selector: Some(Names::of(cluster).selector_text()),
        bootstrap_servers: Some(format!(
            "{}:{}",
            cluster.bootstrap_service(),
            cluster.first_port()
        )),
        cluster_id: before.cluster_id.clone().or(id.cloned()),
    };
    if status != before {
        write_status(&context.client, cluster, &status).await?;
    }
    if verdict.is_news(&before.conditions) {
        match verdict.outlook {
            Outlook::Met => context.events.normal(cluster, verdict.reason, verdict.message).await,
            Outlook::Failed => {
                context.events.warning(cluster, verdict.reason, verdict.message).await
            }
            Outlook::Waiting => {}
        }
    }
    Ok(())
}
