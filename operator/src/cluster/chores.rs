//! Carries out the parts of a plan that are neither objects nor a restart.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use millrace_balance::{Goal, Layout, Progress, cordon, plan};
use millrace_client::admin::ConfigResource;
use millrace_client::{Admin, ErrorCode};
use serde_json::json;

use super::placement;
use super::plan::Chore;
use crate::controllers::Context;
use crate::pods::names::Names;
use crate::resources::cluster::Cluster;
use crate::runtime::Namespaced;
use crate::runtime::report::Verdict;

/// Of one request, so that the controller soon gets to the next.
const MOVES_MAX: usize = 5000;

#[derive(Debug, thiserror::Error)]
pub(super) enum ChoreError {
    #[error(transparent)]
    Brokers(#[from] millrace_client::Error),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

impl ChoreError {
    pub(super) fn verdict(&self) -> Verdict {
        match self {
            Self::Brokers(error) if matches!(error.code(), Some(ErrorCode::INVALID_CONFIG)) => {
                Verdict::failed("Refused", self)
            }
            Self::Api(kube::Error::Api(status)) if status.code == 403 => {
                Verdict::failed("Refused", &status.message)
            }
            _ => Verdict::waiting("Retrying", self),
        }
    }
}

pub(super) struct Hands<'a> {
    pub context: &'a Context,
    pub cluster: &'a Cluster,
    pub admin: &'a Admin,
    pub layout: Option<&'a Layout>,
    /// What the moves that this pass has started come to.
    pub started: Progress,
}

impl Hands<'_> {
    pub(super) async fn perform(&mut self, chore: &Chore) -> Result<(), ChoreError> {
        let Self { context, cluster, admin, .. } = *self;
        let pool = Names::of(cluster).pool();
        let (reason, note) = match chore {
            Chore::Place { pod, places } => {
                let patch = Patch::Merge(
                    json!({"metadata": {"annotations": {placement::ANNOTATION: places}}}),
                );
                let pods = Pod::beside(&context.client, cluster);
                return unless_gone(
                    pods.patch_metadata(pod, &PatchParams::default(), &patch).await,
                );
            }
            Chore::Configure(changes) => {
                admin.alter_config(ConfigResource::BrokerDefaults, changes.clone()).await?;
                ("Reconfigured", Vec::from_iter(changes.iter().map(ToString::to_string)).join(", "))
            }
            &Chore::Cordon(id, is_leaving) => {
                cordon(admin, id, is_leaving).await?;
                (
                    "Scaling",
                    format!("broker {id} is to {}", if is_leaving { "leave" } else { "stay" }),
                )
            }
            Chore::Move(goal) => match self.start(goal).await? {
                Progress { partitions: 0, .. } => return Ok(()),
                Progress { partitions, bytes_left } => {
                    ("Moving", format!("moving {partitions} partitions, and {bytes_left} bytes"))
                }
            },
            &Chore::Unregister(id) => {
                admin.unregister_broker(id).await?;
                ("Scaling", format!("unregistered broker {id}"))
            }
            Chore::DeleteClaim { name, uid } => {
                let same = DeleteParams::default().preconditions(Preconditions {
                    uid: Some(uid.clone()),
                    resource_version: None,
                });
                unless_gone(
                    PersistentVolumeClaim::beside(&context.client, cluster)
                        .delete(name, &same)
                        .await,
                )?;
                ("DeletedClaim", format!("deleted claim {name}"))
            }
            Chore::DeleteService(name) => {
                return unless_gone(
                    Service::beside(&context.client, cluster)
                        .delete(name, &DeleteParams::default())
                        .await,
                );
            }
            Chore::RenewSet => {
                return unless_gone(
                    StatefulSet::beside(&context.client, cluster)
                        .delete(&pool, &DeleteParams::orphan())
                        .await,
                );
            }
        };
        context.events.normal(cluster, reason, note).await;
        Ok(())
    }

    async fn start(&mut self, goal: &Goal) -> Result<Progress, ChoreError> {
        let (layout, goal) =
            (self.layout.expect("moves are planned on a layout").clone(), goal.clone());
        let sizes = layout.sizes(self.admin).await;
        // A large plan would hold up every other pass, and the Lease.
        let moves = tokio::task::spawn_blocking(move || plan(&layout, &sizes, &goal))
            .await
            .expect("planning does not panic");
        let mut refusal = Ok(());
        for some in moves.chunks(MOVES_MAX) {
            let orders =
                Vec::from_iter(some.iter().map(|it| (it.partition.clone(), Some(it.to.clone()))));
            for (outcome, it) in self.admin.reassign(&orders).await?.into_iter().zip(some) {
                self.started.partitions += usize::from(outcome.is_ok());
                self.started.bytes_left += outcome.as_ref().map_or(0, |()| it.bytes);
                refusal = refusal.and(outcome);
            }
        }
        Ok(refusal.map(|()| self.started)?)
    }
}

fn unless_gone<T>(outcome: kube::Result<T>) -> Result<(), ChoreError> {
    match outcome {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}
