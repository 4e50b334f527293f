//! The Cluster reconciler: carries out the plan, and reports.

mod manifests;
mod observe;
mod plan;
mod pod;
mod properties;

use kube::ResourceExt;
use kube::core::DeserializeGuard;

use self::observe::{Observed, observe};
use self::plan::{Plan, plan};
use crate::controllers::Context;
use crate::pods::apply::{apply, current, explain};
use crate::pods::names::Names;
use crate::resources::cluster::{Cluster, ClusterStatus};
use crate::runtime::apply::ApplyError;
use crate::runtime::driver::Next;
use crate::runtime::report::{Outlook, Verdict, write_status};

pub(crate) async fn reconcile(
    context: &Context,
    object: &DeserializeGuard<Cluster>,
) -> kube::Result<Next> {
    // The cached copy may lack the size and the id that the last pass recorded.
    let Some(cluster) = current(context, object).await? else { return Ok(Next::Resync) };
    let observed = observe(context, &cluster).await?;
    let plan = plan(&cluster, &observed, &context.image);
    let (verdict, next) = match carry_out(context, &cluster, &plan).await {
        Ok(verdict) if verdict.outlook == Outlook::Waiting && !cluster.spec.paused => {
            (verdict, Next::Poll)
        }
        Ok(verdict) if matches!(observed.answer, Some(Err(_))) => (verdict, Next::BackOff),
        Ok(verdict) => (verdict, Next::Resync),
        Err(error) => explain(error)?,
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
    match apply(context, cluster, &plan.objects, plan.restart.as_ref()).await? {
        Some(obstacle) => Ok(obstacle),
        None => claims.map(|()| plan.verdict.clone()),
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
    let status = ClusterStatus {
        observed_generation: generation,
        conditions: vec![
            verdict.condition("Ready", generation, &before.conditions),
            available.condition("Available", generation, &before.conditions),
        ],
        // Until there are brokers, the spec may still choose their number.
        replicas: before.replicas.or(observed.pool.set.as_ref().map(|_| size)),
        ready_replicas: Some(observed.pool.ready()),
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
    context.events.announce(cluster, verdict, &before.conditions).await;
    Ok(())
}
