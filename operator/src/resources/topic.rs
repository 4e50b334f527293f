//! The Topic resource: one topic of a Cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::config::Config;

/// The topic to keep.
#[derive(Clone, Debug, CustomResource, KubeSchema, Serialize, Deserialize)]
#[kube(
    group = "millrace.dev",
    version = "v1",
    kind = "Topic",
    doc = "A topic of a Millrace cluster. One that exists already is adopted.",
    namespaced,
    status = "TopicStatus",
    shortname = "mrt",
    category = "millrace",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Partitions", type_ = "integer", json_path = ".status.partitions"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicationFactor"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new("has(self.spec.topicName) || size(self.metadata.name) <= 249")
        .message("a topic's name has at most 249 characters: set spec.topicName"),
    validation = Rule::new("(has(self.spec.topicName) ? self.spec.topicName : self.metadata.name) == (has(oldSelf.spec.topicName) ? oldSelf.spec.topicName : oldSelf.metadata.name)")
        .message("a topic cannot be renamed")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TopicSpec {
    /// The Cluster's name, or namespace/name if it lists this namespace in its allowedNamespaces.
    #[schemars(pattern(r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    #[schemars(length(max = 109))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("a topic cannot move to another cluster"))]
    pub cluster: String,
    /// The topic's name, for names that Kubernetes does not allow. The default is the resource's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[a-zA-Z0-9._-]+$"), length(max = 249))]
    #[x_kube(validation = Rule::new("!(self in ['.', '..', '__cluster_metadata', '__consumer_offsets', '__transaction_state'])").message("this name is reserved"))]
    pub topic_name: Option<String>,
    /// The number of partitions, which can only grow. The default is the cluster's num.partitions.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 200_000))]
    #[x_kube(validation = Rule::new("self >= oldSelf").message("partitions cannot be removed"))]
    pub partitions: Option<i32>,
    /// The number of copies of each partition. The default is the number of brokers, up to three.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 500), with = "Option<i32>")]
    pub replication_factor: Option<i16>,
    /// Topic settings under Kafka's names, as strings, numbers or booleans. Changes made by other means are undone.
    #[serde(default)]
    pub config: Config,
    /// What deleting this resource does to the topic and its records: Retain or Delete.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
pub(crate) enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}

/// What the operator last saw of the topic.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TopicStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: the topic exists as specified.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The id of the topic that this resource manages. No topic with another id is deleted on its behalf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
    /// The number of partitions that the topic has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<i32>,
    /// The number of copies that each partition has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replication_factor: Option<i32>,
    /// Keys that the topic had set when it was adopted. They are left alone until spec.config names them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited_config: Vec<String>,
}

/// The namespace and name of a Cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClusterName {
    pub namespace: String,
    pub name: String,
}

impl ClusterName {
    pub(crate) fn of(cluster: &impl ResourceExt) -> Self {
        Self { namespace: cluster.namespace().unwrap_or_default(), name: cluster.name_any() }
    }
}

impl std::fmt::Display for ClusterName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Topic {
    pub(crate) fn topic_name(&self) -> String {
        self.spec.topic_name.clone().unwrap_or_else(|| self.name_any())
    }

    pub(crate) fn cluster_name(&self) -> ClusterName {
        let own = self.metadata.namespace.as_deref().unwrap_or_default();
        let cluster = &self.spec.cluster;
        let (namespace, name) = cluster.split_once('/').unwrap_or((own, cluster));
        ClusterName { namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn topic_id(&self) -> Option<&str> {
        self.status.as_ref()?.topic_id.as_deref()
    }
}
