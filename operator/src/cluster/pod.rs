//! Builds the template of the brokers' pods.

use serde_json::{Map, Value, json};

use super::manifests::{CONTROLLER_PORT, DATA_PATH, DATA_VOLUME, HTTP_PORT, Names};
use super::overlay::{self, InvalidOverlay};
use super::properties::{self, InvalidProperties};
use crate::resources::cluster::{Cluster, ClusterSpec};
use crate::runtime::apply::digest;

pub(super) const CONTAINER: &str = "broker";

/// A pod whose value differs from the template's needs a restart.
pub(super) const REVISION: &str = "millrace.dev/revision";

/// The config file travels in the pod and not in a ConfigMap, so a container that restarts
/// cannot pick up a change that the operator is still trying out on another broker.
pub(super) const PROPERTIES: &str = "millrace.dev/server.properties";

const BINARY: &str = "/usr/local/bin/millrace";
const CONFIG_PATH: &str = "/etc/millrace";
const USER_ID: u32 = 65532;
/// For requests in flight, and for syncing every log.
const STOP_SECONDS: u64 = 30;

#[derive(Debug, thiserror::Error)]
pub(super) enum InvalidSpec {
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
    name: String,
    /// The imagePullPolicy of those pods.
    #[arg(long = "image-pull-policy", value_parser = ["Always", "IfNotPresent", "Never"])]
    pull_policy: Option<String>,
    /// An imagePullSecret of those pods, in their own namespace; may be repeated.
    #[arg(long = "image-pull-secret", value_name = "NAME")]
    pull_secrets: Vec<String>,
}

pub(super) struct Template {
    pub body: Value,
    pub revision: String,
}

pub(super) fn template(
    cluster: &Cluster,
    size: i32,
    own_image: &OwnImage,
) -> Result<Template, InvalidSpec> {
    let (spec, names) = (&cluster.spec, Names::of(cluster));
    let written = spec.pod_template.clone().unwrap_or_default();
    let mut body = overlay::merge(ours(spec, &names, own_image), written)?;
    for (key, value) in names.labels() {
        body["metadata"]["labels"][key] = json!(value);
    }
    let mut properties = properties::render(spec, &names, size)?;
    // Another image may know other keys.
    let mut containers = body["spec"]["containers"].as_array().into_iter().flatten();
    if containers.any(|it| it["name"] == CONTAINER && it["image"] == own_image.name) {
        properties::check(spec)?;
    }
    body["metadata"]["annotations"][PROPERTIES] = json!(properties);

    // Running brokers have the id already, so it is no part of the revision.
    let revision = digest(&body);
    if let Some(id) = cluster.status.as_ref().and_then(|status| status.cluster_id.as_ref()) {
        properties += &properties::line("cluster.id", id);
    }
    body["metadata"]["annotations"][PROPERTIES] = json!(properties);
    body["metadata"]["annotations"][REVISION] = json!(revision);
    Ok(Template { body, revision })
}

fn ours(spec: &ClusterSpec, names: &Names, own_image: &OwnImage) -> Value {
    let listeners = spec.listeners.iter().map(|listener| (listener.name.as_str(), listener.port));
    let ports: Vec<_> = listeners
        .chain([("controller", CONTROLLER_PORT), ("http", HTTP_PORT)])
        .map(|(name, port)| json!({"name": name, "containerPort": port}))
        .collect();
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let probe = |path, period_seconds, failures| {
        json!({
            "httpGet": {"path": path, "port": "http"},
            "periodSeconds": period_seconds,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    let spread = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| {
        json!({
            "topologyKey": key,
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": names.selector()},
        })
    });
    let advertised = properties::advertised(spec, &names.host("$(POD_NAME)"));
    let handover_seconds = handover_seconds(spec);
    let image = spec.image.as_ref().unwrap_or(&own_image.name);
    let pull = Some(own_image).filter(|own| own.name == *image);
    let secrets = pull.map(|it| &it.pull_secrets).filter(|names| !names.is_empty());
    let container = json!({
        "name": CONTAINER,
        "image": image,
        "imagePullPolicy": pull.and_then(|it| it.pull_policy.as_ref()),
        "command": [BINARY],
        "args": [
            "broker", format!("{CONFIG_PATH}/server.properties"),
            "--override", "node.id=$(NODE_ID)",
            "--override", format!("advertised.listeners={advertised}"),
        ],
        "env": [
            field("POD_NAME", "metadata.name"),
            field("NODE_ID", "metadata.labels['apps.kubernetes.io/pod-index']"),
        ],
        "ports": ports,
        "resources": spec.resources.as_ref().map(|resources| {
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
        "volumeMounts": [
            {"name": DATA_VOLUME, "mountPath": DATA_PATH},
            {"name": "config", "mountPath": CONFIG_PATH, "readOnly": true},
        ],
    });
    json!({
        "metadata": {"annotations": {"kubectl.kubernetes.io/default-container": CONTAINER}},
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
            "topologySpreadConstraints": spread,
            "containers": [container],
            "volumes": [{"name": "config", "downwardAPI": {"items": [{
                "path": "server.properties",
                "fieldRef": {"fieldPath": format!("metadata.annotations['{PROPERTIES}']")},
            }]}}],
        },
    })
}

/// The longest that a broker with this config may take to hand over.
fn handover_seconds(spec: &ClusterSpec) -> u64 {
    const ATTEMPT_MS: u64 = 3000;
    /// For its last writes to reach the followers, and for the quorum to move.
    const AROUND_MS: u64 = 3000;
    const SECONDS_MAX: u64 = 3600;
    let settings = spec.config.settings().unwrap_or_default();
    let number = |key, default: u32| {
        u64::from(settings.get(key).and_then(|text: &String| text.parse().ok()).unwrap_or(default))
    };
    let retries = number("controlled.shutdown.max.retries", 3);
    let pauses_ms = retries.saturating_mul(number("controlled.shutdown.retry.backoff.ms", 500));
    pauses_ms.saturating_add((retries + 1) * ATTEMPT_MS + AROUND_MS).div_ceil(1000).min(SECONDS_MAX)
}

fn amounts<'a>(amounts: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Map<String, Value> {
    let text = |amount: &Value| amount.as_str().map_or_else(|| amount.to_string(), String::from);
    amounts.into_iter().map(|(name, amount)| (name.clone(), text(amount).into())).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::cluster::manifests::tests::cluster;

    pub(in crate::cluster) fn image() -> OwnImage {
        OwnImage {
            name: "ours".into(),
            pull_policy: Some("Never".into()),
            pull_secrets: vec!["key".into()],
        }
    }

    fn pod(spec: &str) -> Result<Value, String> {
        let template = template(&cluster(spec), 1, &image()).map_err(|error| error.to_string())?;
        Ok(template.body["spec"].clone())
    }

    fn revision(cluster: &Cluster) -> String {
        template(cluster, 1, &image()).unwrap().revision
    }

    #[test]
    fn only_what_a_pod_runs_with_changes_the_revision() {
        for (spec, restarts) in [
            ("config: {num.partitions: 2}", true),
            ("image: theirs", true),
            ("resources: {limits: {cpu: 1}}", true),
            ("podTemplate: {metadata: {labels: {a: b}}}", true),
            ("image: ours", false),
            ("allowedNamespaces: [a]", false),
        ] {
            assert_eq!(revision(&cluster(spec)) != revision(&cluster("")), restarts, "{spec}");
        }
    }

    #[test]
    fn the_cluster_id_reaches_new_pods_without_restarting_old_ones() {
        let mut formed = cluster("");
        formed.status.get_or_insert_default().cluster_id = Some("abc".into());
        let template = template(&formed, 1, &image()).unwrap();
        let properties = template.body["metadata"]["annotations"][PROPERTIES].as_str().unwrap();
        assert!(properties.ends_with("\ncluster.id=abc\n"), "{properties}");
        assert_eq!(template.revision, revision(&cluster("")));
    }

    #[test]
    fn a_pod_template_is_merged_by_name_and_cannot_change_the_selector() {
        let cluster = cluster(
            "podTemplate: {metadata: {labels: {team: a, millrace.dev/cluster: other}}, spec: {containers: [
                {name: broker, env: [{name: TZ, value: UTC}], resources: {limits: {cpu: 2}}},
                {name: sidecar, image: theirs}]}}",
        );
        let body = template(&cluster, 1, &image()).unwrap().body;
        assert_eq!(body["metadata"]["labels"]["team"], "a");
        assert_eq!(body["metadata"]["labels"]["millrace.dev/cluster"], "demo");
        let containers = &body["spec"]["containers"];
        assert_eq!([&containers[0]["image"], &containers[1]["image"]], ["ours", "theirs"]);
        assert_eq!(containers[0]["env"].as_array().unwrap().len(), 3);
        assert_eq!(containers[0]["resources"]["limits"]["cpu"], "2");
    }

    #[test]
    fn a_pod_template_removes_and_replaces_with_directives() {
        let patched = |spec| pod(&format!("podTemplate: {{spec: {{{spec}}}}}"));
        let replaced = patched("securityContext: {$patch: replace, runAsNonRoot: true}").unwrap();
        assert_eq!(replaced["securityContext"], json!({"runAsNonRoot": true}));
        let deleted = patched("securityContext: {runAsUser: {$patch: delete}}").unwrap();
        assert_eq!(deleted["securityContext"].get("runAsUser"), None);
        assert_eq!(deleted["securityContext"]["fsGroup"], USER_ID);

        let emptied = patched("topologySpreadConstraints: [{$patch: replace}]").unwrap();
        assert_eq!(emptied["topologySpreadConstraints"], json!([]));
        let inner = "containers: [{name: broker, livenessProbe: {$patch: delete}, env: [{name: POD_NAME, $patch: delete}]}]";
        let container = &patched(inner).unwrap()["containers"][0];
        assert_eq!(container.get("livenessProbe"), None);
        assert_eq!(container["env"].as_array().unwrap().len(), 1);
        assert_eq!(container["env"][0]["name"], "NODE_ID");

        assert!(patched("securityContext: {$patch: remove}").unwrap_err().contains("\"remove\""));
    }

    #[test]
    fn config_is_checked_only_for_the_operators_own_image() {
        for (config, expected) in [
            ("num.partitons: 4", "the nearest is num.partitions"),
            ("num.partitions: many", "expected a whole number"),
            ("ssl.keystore.location: /a", "would weaken security"),
        ] {
            assert!(pod(&format!("config: {{{config}}}")).unwrap_err().contains(expected));
            for other in [
                "image: theirs",
                "podTemplate: {spec: {containers: [{name: broker, image: theirs}]}}",
            ] {
                pod(&format!("config: {{{config}}}, {other}")).unwrap();
            }
        }
        pod("config: {num.io.threads: 8}").unwrap();
    }

    #[test]
    fn only_the_operators_own_image_is_pulled_as_the_operator_is() {
        let pull = |spec| {
            let pod = pod(spec).unwrap();
            json!([pod["containers"][0]["imagePullPolicy"], pod["imagePullSecrets"]])
        };
        assert_eq!(pull(""), json!(["Never", [{"name": "key"}]]));
        assert_eq!(pull("image: theirs"), json!([null, null]));
    }

    #[test]
    fn a_fraction_of_a_cpu_is_a_quantity() {
        let pod = pod("resources: {limits: {cpu: 0.5, memory: 1Gi}}").unwrap();
        assert_eq!(
            pod["containers"][0]["resources"]["limits"],
            json!({"cpu": "0.5", "memory": "1Gi"})
        );
    }

    #[test]
    fn the_grace_period_outlasts_the_hand_over_that_the_config_allows() {
        for (spec, timeout, grace) in [
            ("", "--timeout=17", 64),
            ("config: {controlled.shutdown.max.retries: 20}", "--timeout=76", 182),
        ] {
            let pod = &template(&cluster(spec), 3, &image()).unwrap().body["spec"];
            assert_eq!(pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"][3], timeout);
            assert_eq!(pod["terminationGracePeriodSeconds"], grace);
        }
    }

    #[test]
    fn a_misspelt_field_of_the_pod_template_is_named() {
        let cluster = cluster("podTemplate: {spec: {tolerations: [{kee: a}]}}");
        assert_eq!(
            template(&cluster, 1, &image()).err().unwrap().to_string(),
            "podTemplate.spec.tolerations[0].kee is not a field of a pod template"
        );
    }
}
