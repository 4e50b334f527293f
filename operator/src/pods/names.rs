//! Names and labels the objects of a pool, and builds those that every pool has.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::runtime::apply::{MANAGED_BY, Manifest};
use crate::runtime::{MANAGER, Namespaced};

pub(crate) const POOL_LABEL: &str = "millrace.dev/pool";

/// What the pods of a pool are.
pub(crate) struct Role {
    /// That of the pool, of its container, and of the command that the container runs.
    pub name: &'static str,
    /// Its value is the name of the resource that the pool belongs to.
    pub label: &'static str,
    /// The name of the config file.
    pub file: &'static str,
    /// Whether a pod that serves is restarted only if its `/status` says `safeToStop`.
    pub asks_first: bool,
    pub reasons: Reasons,
}

/// What a condition gives as its reason while a pod is in each of these states.
pub(crate) struct Reasons {
    pub failing: &'static str,
    pub unscheduled: &'static str,
    pub starting: &'static str,
    pub stopping: &'static str,
    pub missing: &'static str,
}

/// A resource that has a pool.
pub(crate) trait Owner: Namespaced {
    const ROLE: &'static Role;
}

pub(crate) struct Names {
    pub role: &'static Role,
    pub namespace: String,
    owner: String,
    /// The owner references of its objects.
    pub owners: Value,
}

impl Names {
    pub(crate) fn of<K: Owner>(owner: &K) -> Self {
        Self {
            role: K::ROLE,
            namespace: owner.namespace().unwrap_or_default(),
            owner: owner.name_any(),
            owners: json!(Vec::from_iter(owner.controller_owner_ref(&()))),
        }
    }

    /// The StatefulSet and its budget.
    pub(crate) fn pool(&self) -> String {
        format!("{}-{}", self.owner, self.role.name)
    }

    pub(crate) fn pod(&self, id: i32) -> String {
        format!("{}-{id}", self.pool())
    }

    /// The id that a user's text begins with, alone or in its pod's name.
    pub(crate) fn id_in(&self, text: &str) -> Option<i32> {
        let text = text.strip_prefix(&format!("{}-", self.pool())).unwrap_or(text);
        text.split([' ', ',', ':', '@', '/']).next()?.parse().ok().filter(|&id| id >= 0)
    }

    /// A Service's name in any namespace, whatever the Kubernetes cluster's domain.
    pub(crate) fn host(&self, service: &str) -> String {
        format!("{service}.{}.svc", self.namespace)
    }

    /// The config file travels in this annotation of the pod and not in a ConfigMap, so a container
    /// that restarts cannot pick up a change that the operator is still trying out on another pod.
    pub(crate) fn file_annotation(&self) -> String {
        format!("millrace.dev/{}", self.role.file)
    }

    pub(crate) fn selector(&self) -> BTreeMap<&str, &str> {
        BTreeMap::from([(self.role.label, self.owner.as_str()), (POOL_LABEL, self.role.name)])
    }

    pub(crate) fn selector_text(&self) -> String {
        format!("{}={},{POOL_LABEL}={}", self.role.label, self.owner, self.role.name)
    }

    /// Without `app.kubernetes.io/instance`, by which GitOps tools claim objects as theirs.
    pub(crate) fn labels(&self) -> BTreeMap<&str, &str> {
        let mut labels = self.selector();
        labels.extend([
            ("app.kubernetes.io/name", "millrace"),
            ("app.kubernetes.io/component", self.role.name),
            (MANAGED_BY, MANAGER),
        ]);
        labels
    }

    /// An object that goes when the resource goes.
    pub(crate) fn owned<K: Namespaced>(&self, name: String, spec: Value) -> Manifest {
        let metadata = json!({"labels": self.labels(), "ownerReferences": self.owners});
        Manifest::new::<K>(name, json!({"metadata": metadata, "spec": spec}))
    }

    /// Allows so many pods out. `spares_unready` extends that to pods that are not ready.
    pub(crate) fn budget(&self, allowed: i32, spares_unready: bool) -> Manifest {
        let spec = json!({
            "selector": {"matchLabels": self.selector()},
            "maxUnavailable": allowed,
            "unhealthyPodEvictionPolicy": if spares_unready { "IfHealthyBudget" } else { "AlwaysAllow" },
        });
        self.owned::<PodDisruptionBudget>(self.pool(), spec)
    }

    /// It restarts no pod by itself.
    pub(crate) fn stateful_set(&self, size: i32, pod: Value, claim: Option<Value>) -> Manifest {
        let mut spec = json!({
            "replicas": size,
            "serviceName": self.pool(),
            "selector": {"matchLabels": self.selector()},
            "podManagementPolicy": "Parallel",
            "updateStrategy": {"type": "OnDelete"},
            "template": pod,
        });
        if let Some(claim) = claim {
            spec["volumeClaimTemplates"] = json!([claim]);
        }
        self.owned::<StatefulSet>(self.pool(), spec)
    }
}
