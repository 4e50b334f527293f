//! The Connector reconciler: observes, carries out the plan, and reports.

mod plan;
mod rest;
mod restarts;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::DeserializeGuard;

use self::plan::{Action, Observed, Plan, plan};
use self::rest::{Rest, RestError};
use crate::controllers::Context;
use crate::resources::cluster::Cluster;
use crate::resources::connector::{Connector, ConnectorStatus};
use crate::resources::worker::ConnectWorker;
use crate::runtime::Namespaced;
use crate::runtime::claims::Claimant;
use crate::runtime::driver::Next;
use crate::runtime::finalizer::Finalizer;
use crate::runtime::lookup::{Unusable, look_up};
use crate::runtime::report::{Outlook, Verdict, write_status};

const FINALIZER: Finalizer = Finalizer("millrace.dev/delete-connector");

pub(crate) async fn reconcile(
    context: &Context,
    object: &DeserializeGuard<Connector>,
) -> kube::Result<Next> {
    let cached = match &object.0 {
        Ok(connector) => connector,
        Err(invalid) => {
            context.events.warning(object, "Undecodable", invalid.to_string()).await;
            return FINALIZER.give_up(&context.client, object).await.map(|()| Next::Resync);
        }
    };
    let (observed, rest) = observe(context, cached).await;
    let now = Timestamp::now();
    let draft = plan(cached, &observed, now);
    if let Some(verdict) = &draft.verdict
        && draft.actions.is_empty()
        && !FINALIZER.differs(cached, draft.guarded)
        && cached.status == Some(complete(cached, draft.status, verdict))
    {
        return Ok(next(&observed, verdict.outlook == Outlook::Waiting));
    }

    // What happens once depends on the status, where the cache may lack the last write.
    let fresh = Connector::beside(&context.client, cached).get_opt(&cached.name_any()).await?;
    let Some(connector) = fresh.filter(|fresh| fresh.uid() == cached.uid()) else {
        return Ok(Next::Resync);
    };
    let Plan { guarded, actions, mut status, verdict } = plan(&connector, &observed, now);
    FINALIZER.set(&context.client, &connector, guarded).await?;
    let outcome = match &rest {
        Some(rest) => carry_out(context, &connector, rest, &actions, &mut status).await,
        None => Ok(()),
    };
    let (verdict, next) = match (outcome, verdict) {
        // One change is often followed by another, which no watch would show.
        (Ok(()), Some(verdict)) => (verdict, next(&observed, true)),
        (Ok(()), None) => {
            return FINALIZER.set(&context.client, &connector, false).await.map(|()| Next::Resync);
        }
        (Err(RestError::Refused(why)), _) => (Verdict::failed("Refused", why), Next::BackOff),
        (Err(error), _) => (Verdict::waiting("WorkerUnavailable", error), Next::BackOff),
    };
    let status = complete(&connector, status, &verdict);
    if connector.status.as_ref() != Some(&status) {
        write_status(&context.client, &connector, &status).await?;
    }
    let created = actions.iter().any(|action| matches!(action, Action::Create(..)));
    if let Some(name) = status.connector_name.filter(|_| !connector.holds() && !created) {
        let note = format!("adopted the existing connector {name}");
        context.events.normal(&connector, "Adopted", note).await;
    }
    let before = connector.status.as_ref().map_or(&[][..], |status| &status.conditions);
    context.events.announce(&connector, verdict, before).await;
    Ok(next)
}

/// Also returns the way to the workers, if it came to asking them.
async fn observe(context: &Context, connector: &Connector) -> (Observed, Option<Rest>) {
    let name = connector.worker_name();
    let worker = match look_up(&context.workers, &name, connector) {
        Ok(worker) => worker,
        Err(why) => {
            let message = why.explain::<ConnectWorker>(&name);
            return match why {
                Unusable::Gone => (Observed::Gone(message), None),
                Unusable::Undecodable => (Observed::Idle(message), None),
                Unusable::NotAdmitted => (Observed::NotAdmitted, None),
            };
        }
    };
    if let Some(rival) = context.connector_claims.rival(connector, &worker) {
        return (Observed::Rival(rival), None);
    }
    if let Some(cluster) = worker.cluster_name()
        && let Err(why @ Unusable::Gone) = look_up(&context.clusters, &cluster, &worker)
    {
        return (Observed::Gone(why.explain::<Cluster>(&cluster)), None);
    }
    if worker.ready_replicas() == 0 {
        return (Observed::Idle(format!("waiting for a worker of ConnectWorker {name}")), None);
    }
    let pass = crate::worker::rest_pass(context, &worker).await.map_err(|error| error.to_string());
    let rest = pass.and_then(|it| {
        Rest::new(&worker, connector.connector_name(), it).map_err(|error| error.to_string())
    });
    let rest = match rest {
        Ok(rest) => rest,
        Err(why) => return (Observed::Unreachable(why), None),
    };
    let observed = match rest.describe().await {
        Ok(Some(live)) => Observed::Present(live),
        Ok(None) => Observed::Absent,
        Err(error) => Observed::Unreachable(error.to_string()),
    };
    (observed, Some(rest))
}

async fn carry_out(
    context: &Context,
    connector: &Connector,
    rest: &Rest,
    actions: &[Action],
    status: &mut ConnectorStatus,
) -> Result<(), RestError> {
    for action in actions {
        rest.perform(action).await?;
        action.record(connector, status);
        let name = connector.connector_name();
        // Values of the config stay out of Events, since people do write passwords there.
        let (reason, note) = match action {
            Action::Create(..) => ("Created", format!("created connector {name}")),
            Action::Configure(_) => ("Reconfigured", format!("gave {name} the config of the spec")),
            Action::Enter(state) => ("StateChanged", format!("set {name} to {state:?}")),
            Action::Restart(value) => ("Restarted", format!("restarted {name}, for {value:?}")),
            Action::RestartFailed(record) => {
                ("AutoRestarted", format!("restarted what had failed (attempt {})", record.count))
            }
            Action::ResetOffsets(value) => {
                ("OffsetsReset", format!("reset the offsets of {name}, for {value:?}"))
            }
            Action::Delete => ("Deleted", format!("deleted connector {name}")),
        };
        context.events.normal(connector, reason, note).await;
    }
    Ok(())
}

fn complete(connector: &Connector, status: ConnectorStatus, verdict: &Verdict) -> ConnectorStatus {
    let generation = connector.metadata.generation;
    let conditions = vec![verdict.condition("Ready", generation, &status.conditions)];
    ConnectorStatus { observed_generation: generation, conditions, ..status }
}

fn next(observed: &Observed, is_changing: bool) -> Next {
    match observed {
        Observed::Unreachable(_) => Next::BackOff,
        Observed::Absent | Observed::Present(_) if is_changing => Next::Poll,
        _ => Next::Resync,
    }
}
