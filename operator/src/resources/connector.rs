//! The Connector resource: one connector of a ConnectWorker.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::config::Config;
use super::reference::{REFERENCE_CHARS_MAX, REFERENCE_PATTERN, Reference};
use crate::runtime::claims::Claimant;

/// Each new value of this annotation restarts the connector and its tasks.
pub(crate) const RESTART: &str = "millrace.dev/restart";
/// Each new value of this annotation makes the connector forget its offsets.
pub(crate) const RESET_OFFSETS: &str = "millrace.dev/reset-offsets";

/// With an error for each, the status of so many still fits in an object.
pub(crate) const TASKS_MAX: usize = 1000;

/// The connector to run.
#[derive(Clone, Debug, CustomResource, KubeSchema, Serialize, Deserialize)]
#[kube(
    group = "millrace.dev",
    version = "v1",
    kind = "Connector",
    doc = "A connector of a ConnectWorker. One that exists already is adopted. Each new value of the annotation millrace.dev/restart restarts it, and each of millrace.dev/reset-offsets resets its offsets.",
    namespaced,
    status = "ConnectorStatus",
    shortname = "mrcn",
    category = "millrace",
    scale(spec_replicas_path = ".spec.tasksMax", status_replicas_path = ".status.taskCount"),
    printcolumn(name = "Worker", type_ = "string", json_path = ".spec.worker"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Tasks", type_ = "integer", json_path = ".status.taskCount"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.runningTasks"),
    printcolumn(name = "Class", type_ = "string", json_path = ".spec.class", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new("(has(self.spec.connectorName) ? self.spec.connectorName : self.metadata.name) == (has(oldSelf.spec.connectorName) ? oldSelf.spec.connectorName : oldSelf.metadata.name)")
        .message("a connector cannot be renamed")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConnectorSpec {
    /// The ConnectWorker's name, or namespace/name if it lists this namespace in its allowedNamespaces.
    #[schemars(pattern(REFERENCE_PATTERN), length(max = REFERENCE_CHARS_MAX))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("a connector cannot move to another worker"))]
    pub worker: String,
    /// The connector's name, for names that Kubernetes does not allow. The default is the resource's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[^ [:cntrl:]]([^[:cntrl:]]*[^ [:cntrl:]])?$"), length(max = 253))]
    pub connector_name: Option<String>,
    /// The kind of connector: its class name in Kafka Connect, or the last part of that, or a plugin's name.
    #[schemars(pattern(r"^\S+$"), length(max = 1024))]
    pub class: String,
    /// The most tasks to divide the work among. It wins over tasks.max in config, whose default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = TASKS_MAX))]
    pub tasks_max: Option<i32>,
    /// Running, Paused (its tasks idle) or Stopped (it has no tasks, and keeps its offsets).
    #[serde(default)]
    #[schemars(schema_with = "target_states")]
    pub state: TargetState,
    /// Connector settings under Kafka Connect's names, as strings, numbers or booleans. ${secret:NAME:KEY} stands for a key of a Secret that the ConnectWorker lists. Changes made by other means are undone.
    #[serde(default)]
    #[schemars(schema_with = "connector_config")]
    pub config: Config,
    /// What happens when the connector or a task fails.
    #[serde(default)]
    pub auto_restart: AutoRestart,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum TargetState {
    #[default]
    #[serde(alias = "running")]
    Running,
    #[serde(alias = "paused")]
    Paused,
    #[serde(alias = "stopped")]
    Stopped,
}

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct AutoRestart {
    /// Whether what has failed is restarted: at once, and then after pauses that double from 5 s to 5 min.
    pub enabled: bool,
    /// How many restarts in a row to try. The default is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_restarts: Option<i32>,
}

impl Default for AutoRestart {
    fn default() -> Self {
        Self { enabled: true, max_restarts: None }
    }
}

/// What the operator last saw of the connector.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConnectorStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: the connector and all its tasks are in the specified state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The connector that this resource has created or adopted, and deletes when it goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connector_name: Option<String>,
    /// The state of the connector itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// The number of tasks, which may be below tasksMax.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_count: Option<i32>,
    /// The number of tasks that are running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_tasks: Option<i32>,
    /// The tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Task>,
    /// The automatic restarts in a row. They are forgotten after 10 min of running, a new config, or a restart by annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_restart: Option<Restarts>,
    /// The last value of the annotation millrace.dev/restart that has been dealt with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_restart: Option<String>,
    /// The last value of the annotation millrace.dev/reset-offsets that has been dealt with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_reset_offsets: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
pub(crate) enum State {
    #[default]
    Unassigned,
    Running,
    Paused,
    Stopped,
    Failed,
    Restarting,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
pub(crate) struct Task {
    /// Its number, from 0.
    pub id: i32,
    /// Its state.
    pub state: State,
    /// The pod that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    /// Why it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Restarts {
    /// How many there have been.
    pub count: i32,
    /// When the last one was.
    pub last_restart_time: Time,
}

impl From<TargetState> for State {
    fn from(target: TargetState) -> Self {
        match target {
            TargetState::Running => Self::Running,
            TargetState::Paused => Self::Paused,
            TargetState::Stopped => Self::Stopped,
        }
    }
}

impl Connector {
    pub(crate) fn connector_name(&self) -> String {
        self.spec.connector_name.clone().unwrap_or_else(|| self.name_any())
    }

    pub(crate) fn worker_name(&self) -> Reference {
        Reference::written(&self.spec.worker, self)
    }
}

impl Claimant for Connector {
    fn subject(&self) -> (Reference, String) {
        (self.worker_name(), self.connector_name())
    }

    fn holds(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.connector_name.is_some())
    }
}

/// The lower case is Strimzi's.
fn target_states(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": ["Running", "Paused", "Stopped", "running", "paused", "stopped"]})
}

fn connector_config(generator: &mut SchemaGenerator) -> Schema {
    Config::schema_without(generator, &["connector.class", "name"])
}
