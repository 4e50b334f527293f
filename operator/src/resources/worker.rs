//! The ConnectWorker resource: a group of workers that run connectors.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::Config;
use super::pods::{NAME_MESSAGE, NAME_RULE, Resources, any_object, one};
use super::reference::{
    NAMESPACE_PATTERN, REFERENCE_CHARS_MAX, REFERENCE_PATTERN, Reference, Target,
};
use super::security::{ExternalAuthentication, ExternalTls};

pub(crate) const REST_PORT: i32 = 8083;

/// The worker keys that follow from the spec, and so cannot be set in `config`.
pub(crate) const OWNED_KEYS: &[&str] = &[
    "bootstrap.servers",
    "http.listener",
    "listeners",
    "offset.storage.file.filename",
    "rest.advertised.host.name",
    "rest.advertised.listener",
    "rest.advertised.port",
    "rest.basic.auth.file",
    "secret.directory",
    "secret.namespace",
];

/// Pods that differ in one of these would run the same connectors, unaware of each other.
const FIXED_KEYS: [&str; 4] =
    ["config.storage.topic", "group.id", "offset.storage.topic", "status.storage.topic"];

const SERVERS_PATTERN: &str = r"^[^\s,/]+:[0-9]{1,5}( *, *[^\s,/]+:[0-9]{1,5})*$";

/// The workers to run.
#[derive(Clone, Debug, CustomResource, KubeSchema, Serialize, Deserialize)]
#[kube(
    group = "millrace.dev",
    version = "v1",
    kind = "ConnectWorker",
    doc = "A group of workers that share the tasks of connectors, with Kafka Connect's REST API at NAME-connect:8083. The Secret NAME-connect has its password.",
    namespaced,
    status = "ConnectWorkerStatus",
    shortname = "mrw",
    category = "millrace",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Up", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "URL", type_ = "string", json_path = ".status.url"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new(NAME_RULE).message(NAME_MESSAGE)
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.cluster) != has(self.external)").message("set either cluster or external"))]
#[x_kube(validation = Rule::new("has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) || self.cluster == oldSelf.cluster)").message("workers cannot move to another cluster"))]
pub(crate) struct ConnectWorkerSpec {
    /// The Cluster's name, or namespace/name if it lists this namespace in its allowedNamespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(REFERENCE_PATTERN), length(max = REFERENCE_CHARS_MAX))]
    pub cluster: Option<String>,
    /// Any Kafka, in place of a Cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<External>,
    /// The number of workers. With none, connectors keep their configs and offsets, and do not run.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 500))]
    pub replicas: i32,
    /// The Secrets of this namespace that connectors may use, as ${secret:NAME:KEY}. A change of this list restarts the workers; a change in a Secret restarts only the tasks that use it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(schema_with = "secret_names")]
    pub secrets: BTreeSet<String>,
    /// Worker settings under Kafka Connect's names, as strings, numbers or booleans. A change restarts the workers one at a time.
    #[serde(default)]
    #[schemars(schema_with = "worker_config")]
    pub config: Config,
    /// The CPU and memory of each worker. Where neither a request nor a limit is given, it requests 100m and 64Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// The workers' image, which may add plugins in /plugins. The default is the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub image: Option<String>,
    /// A pod template that is merged over the operator's, as for a Cluster. The worker's container is named "worker".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<Value>,
    /// Other namespaces whose Connectors may use these workers, and with them their Secrets, or "*" for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(NAMESPACE_PATTERN)))]
    pub allowed_namespaces: Vec<String>,
}

#[derive(Clone, Debug, KubeSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.tls) || !has(self.authentication) || self.authentication.type != 'Tls'").message("authentication of the type Tls needs tls"))]
pub(crate) struct External {
    /// Its brokers, as HOST:PORT separated by commas.
    #[schemars(pattern(SERVERS_PATTERN), length(max = 4096))]
    pub bootstrap_servers: String,
    /// Encrypts the connections. With {} the public CAs are trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<ExternalTls>,
    /// How the workers prove who they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication: Option<ExternalAuthentication>,
}

/// What the operator last saw of the workers.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConnectWorkerStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: the workers run as specified.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The number of pods, without those that are stopping.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The number of workers that are in their group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// The label selector of the workers' pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The address of the REST API, for clients in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl ConnectWorker {
    pub(crate) fn cluster_name(&self) -> Option<Reference> {
        Some(Reference::written(self.spec.cluster.as_ref()?, self))
    }

    pub(crate) fn rest_service(&self) -> String {
        format!("{}-connect", self.name_any())
    }

    pub(crate) fn ready_replicas(&self) -> i32 {
        self.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0)
    }
}

impl Target for ConnectWorker {
    fn allowed_namespaces(&self) -> &[String] {
        &self.spec.allowed_namespaces
    }
}

fn secret_names(_: &mut SchemaGenerator) -> Schema {
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    json_schema!({
        "type": "array",
        "maxItems": 100,
        "x-kubernetes-list-type": "set",
        "items": {"type": "string", "maxLength": 253, "pattern": format!(r"^{label}(\.{label})*$")},
    })
}

fn worker_config(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = Config::schema_without(generator, OWNED_KEYS).to_value();
    let rules = FIXED_KEYS.map(|key| {
        schema["properties"][key] = json!({
            "description": "As in Kafka Connect. The default follows from the resource's namespace and name. It cannot change.",
            "type": "string",
            "pattern": "^[a-zA-Z0-9._-]+$",
            "maxLength": 249,
        });
        let field = key.replace('.', "__dot__");
        let (new, old) = (format!("self.{field}"), format!("oldSelf.{field}"));
        json!({
            "rule": format!("has({new}) == has({old}) && (!has({new}) || {new} == {old})"),
            "message": format!("{key} cannot change"),
        })
    });
    schema["x-kubernetes-validations"] = json!(rules);
    Schema::try_from(schema).expect("it is still an object")
}
