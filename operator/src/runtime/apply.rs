//! Server-side apply that sends nothing when the object is already as wanted.

use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::{MANAGER, Namespaced, quantity};

pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// Holds a digest of the last manifest, since a removed field leaves no other trace to compare.
const APPLIED: &str = "millrace.dev/applied";

/// An object as the operator wants it.
pub(crate) struct Manifest {
    resource: ApiResource,
    pub name: String,
    pub body: Value,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApplyError {
    #[error("{0} exists and belongs to something else; remove it, or use another name")]
    Foreign(String),
    #[error("{0} is being deleted")]
    Leaving(String),
    #[error("waiting for {0}")]
    Awaited(String),
    #[error("Kubernetes refused {object}: {message}")]
    Refused { object: String, message: String },
    /// A Secret that is needed is missing, or does not hold what it should.
    #[error("{0}")]
    Secret(String),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

impl Manifest {
    pub(crate) fn new<K: Namespaced>(name: String, mut body: Value) -> Self {
        let resource = ApiResource::erase::<K>(&());
        body["apiVersion"] = json!(resource.api_version);
        body["kind"] = json!(resource.kind);
        body["metadata"]["name"] = json!(name);
        body["metadata"]["annotations"][APPLIED] = json!(digest(&body));
        Self { resource, name, body }
    }

    /// It changes with what is wanted.
    pub(crate) fn digest(&self) -> &str {
        self.body["metadata"]["annotations"][APPLIED].as_str().unwrap_or_default()
    }

    /// Creates or corrects the object, unless it is somebody else's.
    pub(crate) async fn apply(&self, client: &Client, namespace: &str) -> Result<(), ApplyError> {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &self.resource);
        if let Some(live) = api.get_opt(&self.name).await? {
            if live.labels().get(MANAGED_BY).is_none_or(|manager| manager != MANAGER) {
                return Err(ApplyError::Foreign(self.to_string()));
            }
            // What an earlier resource of the same name owned is the garbage collector's.
            let owner = &self.body["metadata"]["ownerReferences"][0]["uid"];
            let mut owners = live.owner_references().iter();
            if live.metadata.deletion_timestamp.is_some()
                || owners.any(|it| it.controller == Some(true) && *owner != it.uid)
            {
                return Err(ApplyError::Leaving(self.to_string()));
            }
            if contains(&json!(live), &self.body) {
                return Ok(());
            }
        }
        self.overwrite(client, namespace).await
    }

    /// Applies the manifest without looking first.
    pub(crate) async fn overwrite(
        &self,
        client: &Client,
        namespace: &str,
    ) -> Result<(), ApplyError> {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &self.resource);
        let params = PatchParams::apply(MANAGER).force();
        match api.patch(&self.name, &params, &Patch::Apply(&self.body)).await {
            Ok(_) => {
                tracing::info!(namespace, "applied {self}");
                Ok(())
            }
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                Err(ApplyError::Refused { object: self.to_string(), message: status.message })
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl std::fmt::Display for Manifest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.name)
    }
}

/// Whether `live` says all that `wanted` says, given that the API server adds defaults, drops
/// empty values and respells quantities.
fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(fields)) => {
            fields.iter().all(|(key, wanted)| contains(&live[key], wanted))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| live.iter().any(|live| contains(live, wanted)))
        }
        (Value::String(live), Value::String(wanted)) => {
            let amount = quantity::thousandths(live);
            live == wanted || amount.is_some() && amount == quantity::thousandths(wanted)
        }
        (Value::Null, _) => [json!(""), json!(0), json!(false), json!([])].contains(wanted),
        _ => live == wanted,
    }
}

/// A short digest that is the same in every release (FNV-1a), so that upgrades restart nothing.
pub(crate) fn digest(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    let hash = value.to_string().bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    format!("{hash:016x}")
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Service;

    use super::*;

    #[test]
    fn what_the_api_server_does_to_an_object_is_not_drift() {
        let wanted = json!({"ports": [{"port": 1}], "cpu": "0.5", "hostPID": false, "labels": {}});
        let live = json!({"ports": [{"port": 1, "protocol": "TCP"}], "cpu": "500m", "uid": "a"});
        assert!(contains(&live, &wanted));
    }

    #[test]
    fn a_changed_or_missing_value_is_drift() {
        let wanted = json!({"ports": [{"port": 1}], "image": "a"});
        for live in [
            json!({"ports": [{"port": 2}], "image": "a"}),
            json!({"ports": [{"port": 1}], "image": "b"}),
            json!({"ports": [{"port": 1}]}),
            json!({"image": "a"}),
        ] {
            assert!(!contains(&live, &wanted), "{live}");
        }
    }

    #[test]
    fn a_field_that_is_no_longer_wanted_is_applied_away() {
        let before = Manifest::new::<Service>("a".into(), json!({"spec": {"x": 1, "y": 2}}));
        let after = Manifest::new::<Service>("a".into(), json!({"spec": {"x": 1}}));
        assert!(!contains(&before.body, &after.body));
    }

    #[test]
    fn the_digest_never_changes() {
        assert_eq!(digest(&json!({"b": 2, "a": 1})), "a0ebc03bdc71de7b");
    }
}
