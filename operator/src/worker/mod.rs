//! The ConnectWorker reconciler: observes, carries out the plan, and reports.

mod manifests;
mod plan;
mod pod;
mod security;

use kube::ResourceExt;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::ObjectRef;

pub(crate) use self::manifests::domain;
use self::plan::{Observed, Plan, SECRETS_STAMP, plan};
pub(crate) use self::pod::own_topics;
pub(crate) use self::security::rest_pass;
use crate::controllers::Context;
use crate::pods::apply::{apply, current, explain};
use crate::pods::credentials;
use crate::pods::health::Health;
use crate::pods::names::Names;
use crate::pods::observe::Pool;
use crate::resources::cluster::INTERNAL_PORT;
use crate::resources::worker::{ConnectWorker, ConnectWorkerStatus, REST_PORT};
use crate::runtime::apply::ApplyError;
use crate::runtime::driver::Next;
use crate::runtime::lookup::look_up;
use crate::runtime::report::{Outlook, Verdict, write_status};

pub(crate) async fn reconcile(
    context: &Context,
    object: &DeserializeGuard<ConnectWorker>,
) -> kube::Result<Next> {
    // A cached copy with an earlier size or template would undo what the last pass did.
    let Some(worker) = current(context, object).await? else { return Ok(Next::Resync) };
    let observed = observe(context, &worker).await?;
    let plan = plan(&worker, &observed, &context.image);
    let (verdict, next) = match carry_out(context, &worker, &observed.pool, &plan).await {
        Ok(verdict) if verdict.outlook == Outlook::Waiting && !plan.objects.is_empty() => {
            (verdict, Next::Poll)
        }
        Ok(verdict) => (verdict, Next::Resync),
        Err(error) => explain(error)?,
    };
    report(context, &worker, &observed.pool, verdict).await?;
    Ok(next)
}

async fn observe(context: &Context, worker: &ConnectWorker) -> kube::Result<Observed> {
    let names = Names::of(worker);
    let bootstrap_servers = match worker.cluster_name() {
        Some(name) => match look_up(&context.clusters, &name, worker) {
            Ok(cluster) => {
                let host = Names::of(&cluster).host(&cluster.bootstrap_service());
                Ok(format!("{host}:{INTERNAL_PORT}"))
            }
            Err(why) => Err((name, why)),
        },
        None => Ok(worker.spec.external.iter().map(|it| it.bootstrap_servers.as_str()).collect()),
    };
    let secrets = context.secrets.as_ref().map(|store| {
        let version = |name: &String| {
            let secret = store.get(&ObjectRef::new(name).within(&names.namespace))?;
            Some((name.clone(), secret.resource_version()?))
        };
        worker.spec.secrets.iter().filter_map(version).collect()
    });
    Ok(Observed { pool: Pool::observe(&context.client, &names).await?, bootstrap_servers, secrets })
}

async fn carry_out(
    context: &Context,
    worker: &ConnectWorker,
    pool: &Pool,
    plan: &Plan,
) -> Result<Verdict, ApplyError> {
    for (pod, stamp) in &plan.stamps {
        credentials::refresh(&context.client, &Names::of(worker), pod, SECRETS_STAMP, stamp).await;
    }
    // The pods that run need their certificate renewed, whatever is wrong with the spec.
    if let Ok(cluster) =
        worker.cluster_name().map(|it| look_up(&context.clusters, &it, worker)).transpose()
    {
        security::provide(context, worker, cluster.as_ref(), pool).await?;
    }
    let obstacle = apply(context, worker, &plan.objects, plan.restart.as_ref()).await?;
    Ok(obstacle.unwrap_or_else(|| plan.verdict.clone()))
}

async fn report(
    context: &Context,
    worker: &ConnectWorker,
    pool: &Pool,
    verdict: Verdict,
) -> kube::Result<()> {
    let before = worker.status.clone().unwrap_or_default();
    let staying = pool.pods.values().filter(|pod| pod.health != Health::Stopping);
    let status = ConnectWorkerStatus {
        observed_generation: worker.metadata.generation,
        conditions: vec![verdict.condition(
            "Ready",
            worker.metadata.generation,
            &before.conditions,
        )],
        replicas: Some(staying.count() as i32),
        ready_replicas: Some(pool.ready()),
        selector: Some(Names::of(worker).selector_text()),
        url: Some(format!("http://{}:{REST_PORT}", worker.rest_service())),
    };
    if status != before {
        write_status(&context.client, worker, &status).await?;
    }
    context.events.announce(worker, verdict, &before.conditions).await;
    Ok(())
}
