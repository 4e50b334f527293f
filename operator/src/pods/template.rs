//! Builds the template of a pool's pods.

use serde_json::{Map, Value, json};

use super::HTTP_PORT;
use super::names::Names;
use super::overlay::{self, InvalidOverlay};
use super::properties::InvalidProperties;
use crate::resources::pods::Resources;
use crate::runtime::apply::digest;

/// A pod whose value differs from the template's needs a restart.
pub(crate) const REVISION: &str = "millrace.dev/revision";

const BINARY: &str = "/usr/local/bin/millrace";
pub(crate) const CONFIG_PATH: &str = "/etc/millrace";
const USER_ID: u32 = 65532;
/// For requests in flight, and for syncing every log.
const STOP_SECONDS: u64 = 30;

#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidSpec {
    #[error(transparent)]
    Properties(#[from] InvalidProperties),
    #[error(transparent)]
    Template(#[from] InvalidOverlay),
}

// The image that the operator itself runs from. A doc comment would become the command's help.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct OwnImage {
    /// The image of the pods of resources that name none.
    #[arg(long = "image", value_name = "IMAGE", env = "MILLRACE_IMAGE")]
    pub name: String,
    /// The imagePullPolicy of those pods.
    #[arg(long = "image-pull-policy", value_parser = ["Always", "IfNotPresent", "Never"])]
    pull_policy: Option<String>,
    /// An imagePullSecret of those pods, in their own namespace; may be repeated.
    #[arg(long = "image-pull-secret", value_name = "NAME")]
    pull_secrets: Vec<String>,
}

/// What sets the pods of one pool apart from those of any other.
pub(crate) struct Blueprint<'a> {
    pub image: Option<&'a String>,
    pub resources: Option<&'a Resources>,
    /// The resource's `podTemplate`.
    pub overlay: Option<&'a Value>,
    pub ports: Vec<(&'a str, i32)>,
    /// The settings that differ from pod to pod, as `KEY=VALUE`. They may use `$(POD_NAME)` and `env`.
    pub overrides: Vec<String>,
    pub env: Vec<Value>,
    /// Beside the config file. Each is the annotation `millrace.dev/NAME`, and is passed as `--NAME`.
    pub files: Vec<&'static str>,
    /// A label that the nodes must have, and over whose values the pods spread.
    pub rack_key: Option<&'a str>,
    pub mounts: Vec<Value>,
    pub volumes: Vec<Value>,
    /// The longest that `millrace drain` may take.
    pub handover_seconds: u64,
}

/// A template that has the user's changes, and lacks its config file.
pub(crate) struct Draft<'a> {
    names: &'a Names,
    body: Value,
}

pub(crate) struct Template {
    pub body: Value,
    pub revision: String,
}

impl Blueprint<'_> {
    pub(crate) fn draw<'a>(
        self,
        names: &'a Names,
        own_image: &OwnImage,
    ) -> Result<Draft<'a>, InvalidOverlay> {
        let written = self.overlay.cloned().unwrap_or_default();
        let mut body = overlay::merge(self.ours(names, own_image), written)?;
        for (key, value) in names.labels() {
            body["metadata"]["labels"][key] = json!(value);
        }
        Ok(Draft { names, body })
    }

    fn ours(self, names: &Names, own_image: &OwnImage) -> Value {
        let Self { ports, overrides, mut env, mut mounts, mut volumes, handover_seconds, .. } =
            self;
        let role = names.role;
        let ports: Vec<_> = (ports.into_iter().chain([("http", HTTP_PORT)]))
            .map(|(name, port)| json!({"name": name, "containerPort": port}))
            .collect();
        let mut args = vec![role.name.into(), format!("{CONFIG_PATH}/{}", role.file)];
        args.extend(overrides.into_iter().flat_map(|setting| ["--override".into(), setting]));
        args.extend(self.files.iter().map(|name| format!("--{name}={CONFIG_PATH}/{name}")));
        env.insert(0, from_field("POD_NAME", "metadata.name"));
        mounts.push(json!({"name": "config", "mountPath": CONFIG_PATH, "readOnly": true}));
        let item = |name: &&str| json!({"path": name, "fieldRef": {"fieldPath": format!("metadata.annotations['millrace.dev/{name}']")}});
        let items = Vec::from_iter([role.file].iter().chain(&self.files).map(item));
        volumes.push(json!({"name": "config", "downwardAPI": {"items": items}}));
        let probe = |path, period_seconds, failures| {
            json!({
                "httpGet": {"path": path, "port": "http"},
                "periodSeconds": period_seconds,
                "timeoutSeconds": 5,
                "failureThreshold": failures,
            })
        };
        let mut keys = vec!["kubernetes.io/hostname", "topology.kubernetes.io/zone"];
        keys.extend(self.rack_key.filter(|key| !keys.contains(key)));
        let affinity = self.rack_key.map(|key| {
            let terms = json!([{"matchExpressions": [{"key": key, "operator": "Exists"}]}]);
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
        });
        // Never a demand: a pod that its volume ties to one zone could then not start.
        let spread = keys.into_iter().map(|key| {
            json!({
                "topologyKey": key,
                "maxSkew": 1,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": names.selector()},
            })
        });
        let image = self.image.unwrap_or(&own_image.name);
        let pull = Some(own_image).filter(|own| own.name == *image);
        let secrets = pull.map(|it| &it.pull_secrets).filter(|names| !names.is_empty());
        let container = json!({
            "name": role.name,
            "image": image,
            "imagePullPolicy": pull.and_then(|it| it.pull_policy.as_ref()),
            "command": [BINARY],
            "args": args,
            "env": env,
            "ports": ports,
            "resources": self.resources.map(|resources| {
                json!({"requests": amounts(&resources.requests), "limits": amounts(&resources.limits)})
            }),
            "readinessProbe": probe("/readyz", 1, 3),
            "livenessProbe": probe("/healthz", 10, 6),
            "lifecycle": {"preStop": {"exec": {"command": [
                BINARY, "drain", format!("--http=127.0.0.1:{HTTP_PORT}"), format!("--timeout={handover_seconds}"),
            ]}}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": mounts,
        });
        json!({
            "metadata": {"annotations": {"kubectl.kubernetes.io/default-container": role.name}},
            "spec": {
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "imagePullSecrets": secrets.map(|names| Vec::from_iter(names.iter().map(|name| json!({"name": name})))),
                // A hand-over that fails in preStop is tried again on SIGTERM.
                "terminationGracePeriodSeconds": 2 * handover_seconds + STOP_SECONDS,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": USER_ID,
                    "runAsGroup": USER_ID,
                    "fsGroup": USER_ID,
                    "fsGroupChangePolicy": "OnRootMismatch",
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                "affinity": affinity,
                "topologySpreadConstraints": Vec::from_iter(spread),
                "containers": [container],
                "volumes": volumes,
            },
        })
    }
}

impl Draft<'_> {
    /// The operator's own container, unless the user has taken it away.
    pub(crate) fn container(&mut self) -> Option<&mut Value> {
        let containers = self.body.pointer_mut("/spec/containers")?.as_array_mut()?;
        containers.iter_mut().find(|it| it["name"] == self.names.role.name)
    }

    /// A change of it restarts the pods.
    pub(crate) fn annotate(&mut self, key: &str, value: &str) {
        self.body["metadata"]["annotations"][key] = json!(value);
    }

    pub(crate) fn seal(self, file: &str) -> Template {
        let Self { names, mut body } = self;
        body["metadata"]["annotations"][names.file_annotation()] = json!(file);
        let revision = digest(&body);
        body["metadata"]["annotations"][REVISION] = json!(revision);
        Template { body, revision }
    }
}

/// An environment variable that holds a field of the pod.
pub(crate) fn from_field(name: &str, path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}})
}

fn amounts<'a>(amounts: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Map<String, Value> {
    let text = |amount: &Value| amount.as_str().map_or_else(|| amount.to_string(), String::from);
    amounts.into_iter().map(|(name, amount)| (name.clone(), text(amount).into())).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::OwnImage;

    pub(crate) fn image() -> OwnImage {
        OwnImage {
            name: "ours".into(),
            pull_policy: Some("Never".into()),
            pull_secrets: vec!["key".into()],
        }
    }
}
