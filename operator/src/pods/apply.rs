//! The parts of a pass over a pool that reach Kubernetes: reading its resource, and applying the plan.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, EvictParams, Preconditions};
use kube::core::DeserializeGuard;

use super::roll::Restart;
use crate::controllers::Context;
use crate::runtime::Namespaced;
use crate::runtime::apply::{ApplyError, Manifest};
use crate::runtime::driver::Next;
use crate::runtime::report::Verdict;

/// The resource as the API server has it, unless there is nothing to do for it.
pub(crate) async fn current<K: Namespaced>(
    context: &Context,
    cached: &DeserializeGuard<K>,
) -> kube::Result<Option<K>> {
    if let Err(invalid) = &cached.0 {
        context.events.warning(cached, "Undecodable", invalid.to_string()).await;
        return Ok(None);
    }
    let current = K::beside(&context.client, cached).get_opt(&cached.name_any()).await?;
    Ok(current.filter(|it| it.meta().deletion_timestamp.is_none()))
}

/// Returns what is in the way, if the pod may not stop now.
pub(crate) async fn apply(
    context: &Context,
    owner: &impl Namespaced,
    objects: &[Manifest],
    restart: Option<&Restart>,
) -> Result<Option<Verdict>, ApplyError> {
    let namespace = owner.namespace().unwrap_or_default();
    for object in objects {
        object.apply(&context.client, &namespace).await?;
    }
    let Some(Restart { pod, uid, serves }) = restart else { return Ok(None) };
    let pods = Pod::beside(&context.client, owner);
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
            let note = format!("restarting {pod}");
            context.events.normal(owner, "Restarting", note).await;
            Ok(None)
        }
        // The pod has gone by itself.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
        Err(kube::Error::Api(status)) => {
            let message = format!("waiting to restart {pod}: {}", status.message);
            Ok(Some(Verdict::waiting("RestartRefused", message)))
        }
        Err(error) => Err(error.into()),
    }
}

/// What to report about a failure to apply, and when to try again.
pub(crate) fn explain(error: ApplyError) -> kube::Result<(Verdict, Next)> {
    match error {
        ApplyError::Api(error) => Err(error),
        ApplyError::Leaving(_) => Ok((Verdict::waiting("Replacing", error), Next::Poll)),
        ApplyError::Awaited(_) => Ok((Verdict::waiting("ClusterUnavailable", error), Next::Poll)),
        ApplyError::Foreign(_) => Ok((Verdict::failed("NameTaken", error), Next::BackOff)),
        ApplyError::Secret(_) => Ok((Verdict::failed("SecretUnusable", error), Next::BackOff)),
        ApplyError::Refused { .. } => Ok((Verdict::failed("Refused", error), Next::BackOff)),
    }
}
