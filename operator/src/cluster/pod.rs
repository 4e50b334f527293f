//! Builds the template of the brokers' pods.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Map, Value, json};

use super::manifests::{CONTROLLER_PORT, DATA_PATH, DATA_VOLUME, HTTP_PORT, Names};
use super::properties::{self, InvalidProperties};
use crate::resources::cluster::{Cluster, ClusterSpec};
use crate::runtime::apply::digest;

pub(super) const CONTAINER: &str = "broker";

/// A pod whose value differs from the template's needs a restart.
pub(super) const REVISION: &str = "millrace.dev/revision";

/// The config file travels in the pod and not in a ConfigMap, so a container that restarts
/// cannot pick up a change that the operator is still trying out on another broker.
const PROPERTIES: &str = "millrace.dev/server.properties";

const BINARY: &str = "/usr/local/bin/millrace";
const CONFIG_PATH: &str = "/etc/millrace";
const USER_ID: u32 = 65532;
/// For requests in flight, and for syncing every log.
const STOP_SECONDS: u64 = 30;

#[derive(Debug, thiserror::Error)]
pub(super) enum InvalidSpec {
    #[error(transparent)]
    Properties(#[from] InvalidProperties),
    #[error("podTemplate is not a pod template: {0}")]
    Template(#[from] serde_json::Error),
    #[error("{0} is not a field of a pod template")]
    UnknownField(String),
}

pub(super) struct Template {
    pub body: Value,
    pub revision: String,
}

pub(super) fn template(
    cluster: &Cluster,
    size: i32,
    default_image: &str,
) -> Result<Template, InvalidSpec> {
    let (spec, names) = (&cluster.spec, Names::of(cluster));
    let mut template: PodTemplateSpec = serde_json::from_value(ours(spec, &names, default_image))?;
    if let Some(written) = &spec.pod_template {
        let mut written = written.clone();
        spell_quantities(&mut written);
        let overlay: PodTemplateSpec = serde_json::from_value(written.clone())?;
        if let Some(path) = dropped_field(&written, &json!(overlay)) {
            return Err(InvalidSpec::UnknownField(format!("podTemplate{path}")));
        }
        template.merge_from(overlay);
    }
    let mut body = json!(template);
    for (key, value) in names.labels() {
        body["metadata"]["labels"][key] = json!(value);
    }
    let mut properties = properties::render(spec, &names, size)?;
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

fn ours(spec: &ClusterSpec, names: &Names, default_image: &str) -> Value {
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
    let container = json!({
        "name": CONTAINER,
        "image": spec.image.as_deref().unwrap_or(default_image),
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

fn amounts<'a>(
    amounts: impl IntoIterator<Item = (&'a String, &'a IntOrString)>,
) -> Map<String, Value> {
    let text = |amount: &IntOrString| match amount {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    };
    amounts.into_iter().map(|(name, amount)| (name.clone(), text(amount).into())).collect()
}

/// Kubernetes takes `cpu: 1`, but its Rust types take only `cpu: "1"`.
fn spell_quantities(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(spell_quantities),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field.as_object_mut().filter(|_| key == "requests" || key == "limits") {
                    Some(amounts) => (amounts.values_mut().filter(|amount| amount.is_number()))
                        .for_each(|amount| *amount = amount.to_string().into()),
                    None => spell_quantities(field),
                }
            }
        }
        _ => {}
    }
}

/// The path of a field that decoding ignored, which is most likely misspelt.
fn dropped_field(written: &Value, decoded: &Value) -> Option<String> {
    match (written, decoded) {
        (Value::Null, _) => None,
        (_, Value::Null) => Some(String::new()),
        (Value::Object(fields), _) => fields.iter().find_map(|(key, field)| {
            Some(format!(".{key}{}", dropped_field(field, &decoded[key])?))
        }),
        (Value::Array(items), _) => (items.iter().enumerate())
            .find_map(|(i, item)| Some(format!("[{i}]{}", dropped_field(item, &decoded[i])?))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::manifests::tests::cluster;

    fn revision(cluster: &Cluster) -> String {
        template(cluster, 1, "ours").unwrap().revision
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
        let template = template(&formed, 1, "ours").unwrap();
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
        let body = template(&cluster, 1, "ours").unwrap().body;
        assert_eq!(body["metadata"]["labels"]["team"], "a");
        assert_eq!(body["metadata"]["labels"]["millrace.dev/cluster"], "demo");
        let containers = &body["spec"]["containers"];
        assert_eq!([&containers[0]["image"], &containers[1]["image"]], ["ours", "theirs"]);
        assert_eq!(containers[0]["env"].as_array().unwrap().len(), 3);
        assert_eq!(containers[0]["resources"]["limits"]["cpu"], "2");
    }

    #[test]
    fn the_grace_period_outlasts_the_hand_over_that_the_config_allows() {
        for (spec, timeout, grace) in [
            ("", "--timeout=17", 64),
            ("config: {controlled.shutdown.max.retries: 20}", "--timeout=76", 182),
        ] {
            let pod = &template(&cluster(spec), 3, "ours").unwrap().body["spec"];
            assert_eq!(pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"][3], timeout);
            assert_eq!(pod["terminationGracePeriodSeconds"], grace);
        }
    }

    #[test]
    fn a_misspelt_field_of_the_pod_template_is_named() {
        let cluster = cluster("podTemplate: {spec: {tolerations: [{kee: a}]}}");
        assert_eq!(
            template(&cluster, 1, "ours").err().unwrap().to_string(),
            "podTemplate.spec.tolerations[0].kee is not a field of a pod template"
        );
    }
}
