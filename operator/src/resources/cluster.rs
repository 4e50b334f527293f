//! The Cluster resource: a set of brokers.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config::Config;
use super::pods::{NAME_MESSAGE, NAME_RULE, QUANTITY_PATTERN, Resources, any_object, one};
use super::reference::{NAMESPACE_PATTERN, Target};

/// The broker keys that follow from the spec, and so cannot be set in `config`.
pub(crate) const OWNED_KEYS: &[&str] = &[
    "advertised.listeners",
    "broker.id",
    "cluster.id",
    "controller.listener.names",
    "controller.quorum.bootstrap.servers",
    "controller.quorum.voters",
    "http.listener",
    "inter.broker.listener.name",
    "listener.security.protocol.map",
    "listeners",
    "log.dir",
    "log.dirs",
    "metadata.log.dir",
    "node.id",
    "process.roles",
];

const QUANTITY_CHARS_MAX: usize = 32;

/// The brokers to run.
#[derive(Clone, Debug, CustomResource, KubeSchema, Serialize, Deserialize)]
#[kube(
    group = "millrace.dev",
    version = "v1",
    kind = "Cluster",
    doc = "A cluster of Millrace brokers, which Kafka clients reach at NAME-bootstrap.",
    namespaced,
    status = "ClusterStatus",
    shortname = "mrc",
    category = "millrace",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Up", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Bootstrap", type_ = "string", json_path = ".status.bootstrapServers"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new(NAME_RULE).message(NAME_MESSAGE)
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterSpec {
    /// The number of brokers. A cluster under three has no redundancy.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 500))]
    pub replicas: i32,
    /// The volume of each broker.
    pub storage: Storage,
    /// Broker settings under Kafka's names, as strings, numbers or booleans. A change restarts the brokers one at a time.
    #[serde(default)]
    #[schemars(schema_with = "broker_config")]
    pub config: Config,
    /// The ports that Kafka clients inside Kubernetes connect to.
    #[serde(default = "default_listeners")]
    #[schemars(length(min = 1, max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.port == b.port))").message("each listener needs a port of its own"))]
    pub listeners: Vec<Listener>,
    /// The CPU and memory of each broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// The brokers' image. The default is the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub image: Option<String>,
    /// A pod template that is merged over the operator's, lists by name. To take something away, use "$patch: delete" or "$patch: replace" as in a strategic merge patch; null has no effect. The broker's container is named "broker".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<Value>,
    /// While true, the operator changes none of this cluster's objects and restarts no pod.
    #[serde(default)]
    pub paused: bool,
    /// Other namespaces whose resources may use this cluster, or "*" for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(NAMESPACE_PATTERN)))]
    pub allowed_namespaces: Vec<String>,
}

#[derive(Clone, Debug, KubeSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)").message("storageClassName cannot change"))]
pub(crate) struct Storage {
    /// The size of each volume, such as 10Gi. It can grow where the storage class allows that.
    #[schemars(pattern(QUANTITY_PATTERN), length(max = QUANTITY_CHARS_MAX))]
    #[x_kube(validation = Rule::new("quantity(self).isGreaterThan(quantity('0'))").message("the size must be above zero"))]
    #[x_kube(validation = Rule::new("!quantity(self).isLessThan(quantity(oldSelf))").message("volumes cannot shrink"))]
    pub size: String,
    /// The storage class. The default is that of the Kubernetes cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
    /// Whether deleting the Cluster also deletes its volume claims, and with them the data.
    #[serde(default)]
    pub delete_claims: bool,
}

#[derive(Clone, Debug, KubeSchema, Serialize, Deserialize)]
pub(crate) struct Listener {
    /// The name of the listener, and of its port in pods and Services.
    #[schemars(pattern(r"^[a-z](-?[a-z0-9])*$"), length(max = 15))]
    #[x_kube(validation = Rule::new("!(self in ['controller', 'http'])").message("the names controller and http are taken"))]
    pub name: String,
    /// The port, on the Services and in the pods.
    #[schemars(range(min = 1024, max = 65535))]
    #[x_kube(validation = Rule::new("!(self in [8080, 9093])").message("ports 8080 (HTTP) and 9093 (between brokers) are taken"))]
    pub port: i32,
}

/// What the operator last saw of the cluster.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: the cluster runs as specified. Available: clients can connect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The number of brokers that the cluster has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The number of brokers that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// The label selector of the brokers' pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The address of the first listener, for clients in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bootstrap_servers: Option<String>,
    /// The id that the brokers reported. Once it is set, a new pod never forms another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
}

impl Cluster {
    pub(crate) fn is_available(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| &status.conditions);
        conditions.any(|it| it.type_ == "Available" && it.status == "True")
    }

    pub(crate) fn bootstrap_service(&self) -> String {
        format!("{}-bootstrap", self.name_any())
    }

    /// The port that the operator and `status.bootstrapServers` use.
    pub(crate) fn first_port(&self) -> i32 {
        self.spec.listeners.first().map_or(DEFAULT_PORT, |listener| listener.port)
    }
}

impl Target for Cluster {
    fn allowed_namespaces(&self) -> &[String] {
        &self.spec.allowed_namespaces
    }
}

const DEFAULT_PORT: i32 = 9092;

fn default_listeners() -> Vec<Listener> {
    vec![Listener { name: "kafka".into(), port: DEFAULT_PORT }]
}

fn broker_config(generator: &mut SchemaGenerator) -> Schema {
    Config::schema_without(generator, OWNED_KEYS)
}
