//! Adds and removes a finalizer, and lets go of a resource that cannot be decoded.

use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;

use super::Namespaced;

pub(crate) struct Finalizer(pub &'static str);

impl Finalizer {
    /// Whether [`Self::set`] would write anything.
    pub(crate) fn differs(&self, object: &impl Namespaced, wanted: bool) -> bool {
        // A resource that is being deleted cannot gain a finalizer.
        let is_too_late = wanted && object.meta().deletion_timestamp.is_some();
        !is_too_late && object.finalizers().iter().any(|it| it == self.0) != wanted
    }

    pub(crate) async fn set<K: Namespaced>(
        &self,
        client: &Client,
        object: &K,
        wanted: bool,
    ) -> kube::Result<()> {
        if !self.differs(object, wanted) {
            return Ok(());
        }
        let mut finalizers = object.finalizers().to_vec();
        finalizers.retain(|it| it != self.0);
        finalizers.extend(wanted.then(|| self.0.into()));
        // Not an apply, which could bring a deleted resource back. The version protects the
        // finalizers of others.
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
        let (api, name) = (K::beside(client, object), object.name_any());
        match api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            patched => patched.map(drop),
        }
    }

    /// What the resource asks for is unknown, so what it manages stays, and the resource may go.
    pub(crate) async fn give_up(
        &self,
        client: &Client,
        undecodable: &impl Namespaced,
    ) -> kube::Result<()> {
        match undecodable.meta().deletion_timestamp {
            Some(_) => self.set(client, undecodable, false).await,
            None => Ok(()),
        }
    }
}
