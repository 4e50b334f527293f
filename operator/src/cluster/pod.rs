//! Builds the template of the brokers' pods.

use std::collections::BTreeMap;

use serde_json::json;

use super::manifests::{CONTROLLER_PORT, DATA_PATH, DATA_VOLUME};
use super::{live, properties, security};
use crate::pods::credentials;
use crate::pods::names::Names;
use crate::pods::properties::{line, text};
use crate::pods::template::{Blueprint, InvalidSpec, OwnImage, Template, from_field};
use crate::resources::cluster::{Cluster, ClusterSpec, INTERNAL_PORT, RESTART};

const ASKED_RESTART: &str = "millrace.dev/asked-restart";

pub(super) fn template(
    cluster: &Cluster,
    settings: &BTreeMap<String, String>,
    own_image: &OwnImage,
) -> Result<Template, InvalidSpec> {
    let (spec, names) = (&cluster.spec, Names::of(cluster));
    let listeners = spec.listeners.iter().map(|listener| (listener.name.as_str(), listener.port));
    let advertised = properties::advertised(spec, &names.host("$(POD_NAME)"));
    let (mut mounts, volumes) = security::secrets(spec, &names);
    mounts.insert(0, json!({"name": DATA_VOLUME, "mountPath": DATA_PATH}));
    let blueprint = Blueprint {
        image: spec.image.as_ref(),
        resources: spec.resources.as_ref(),
        overlay: spec.pod_template.as_ref(),
        ports: listeners
            .chain([("millrace", INTERNAL_PORT), ("controller", CONTROLLER_PORT)])
            .collect(),
        overrides: vec!["node.id=$(NODE_ID)".into(), format!("advertised.listeners={advertised}")],
        env: vec![
            from_field("NODE_ID", "metadata.labels['apps.kubernetes.io/pod-index']"),
            from_field("NODE_NAME", "spec.nodeName"),
            from_field("NODE_IP", "status.hostIP"),
            // For the commands under `kubectl exec`.
            json!({"name": "MILLRACE_BROKERS", "value": format!("127.0.0.1:{INTERNAL_PORT}")}),
            json!({"name": "MILLRACE_CLIENT_CONFIG", "value": format!("{}/client.properties", credentials::PATH)}),
        ],
        files: vec!["placement"],
        rack_key: spec.rack_topology_key.as_deref(),
        mounts,
        volumes,
        handover_seconds: handover_seconds(spec),
    };
    let mut draft = blueprint.draw(&names, own_image)?;
    // Another image may know other keys.
    if draft.container().is_some_and(|it| it["image"] == own_image.name) {
        properties::check(spec)?;
    }
    let status = cluster.status.as_ref();
    // The last value stands when the annotation is removed, or that would be a restart too.
    if let Some(value) = cluster.asks(RESTART).or(status.and_then(|it| it.last_restart.as_deref()))
    {
        draft.annotate(ASKED_RESTART, value);
    }
    let needs_restart =
        |(key, _): &(&String, _)| *key != properties::PEERS && live::name_of(key).is_none();
    let mut template = draft.seal(&text(settings.iter().filter(needs_restart)));
    // The rest reaches running brokers by other means, so it is no part of the revision.
    let id = status.and_then(|status| status.cluster_id.as_ref()).map(|id| line("cluster.id", id));
    let file = text(settings.iter().filter(|(key, _)| live::belongs_in_file(key)));
    template.body["metadata"]["annotations"][names.file_annotation()] =
        json!(file + &id.unwrap_or_default());
    Ok(template)
}

/// The longest that a broker with this config may take to hand over.
fn handover_seconds(spec: &ClusterSpec) -> u64 {
    const ATTEMPT_MS: u64 = 3000;
    /// For its last writes to reach the followers, and for the quorum to move.
    const AROUND_MS: u64 = 3000;
    const SECONDS_MAX: u64 = 3600;
    let number = |key, default| u64::from(spec.config.number(key).unwrap_or(default));
    let retries = number("controlled.shutdown.max.retries", 3);
    let pauses_ms = retries.saturating_mul(number("controlled.shutdown.retry.backoff.ms", 500));
    pauses_ms.saturating_add((retries + 1) * ATTEMPT_MS + AROUND_MS).div_ceil(1000).min(SECONDS_MAX)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::cluster::manifests::tests::cluster;
    use crate::pods::template::tests::image;

    fn pod(spec: &str) -> Result<Value, String> {
        let template = built(&cluster(spec), 1).map_err(|error| error.to_string())?;
        Ok(template.body["spec"].clone())
    }

    fn revision(cluster: &Cluster) -> String {
        built(cluster, 1).unwrap().revision
    }

    fn built(cluster: &Cluster, size: i32) -> Result<Template, InvalidSpec> {
        template(
            cluster,
            &properties::settings(&cluster.spec, &Names::of(cluster), size, size)?,
            &image(),
        )
    }

    #[test]
    fn only_what_a_pod_runs_with_changes_the_revision() {
        for (spec, restarts) in [
            ("config: {num.worker.threads: 2}", true),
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
        let template = built(&formed, 1).unwrap();
        let properties = template.body["metadata"]["annotations"]["millrace.dev/server.properties"]
            .as_str()
            .unwrap();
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
        let body = built(&cluster, 1).unwrap().body;
        assert_eq!(body["metadata"]["labels"]["team"], "a");
        assert_eq!(body["metadata"]["labels"]["millrace.dev/cluster"], "demo");
        let containers = &body["spec"]["containers"];
        assert_eq!([&containers[0]["image"], &containers[1]["image"]], ["ours", "theirs"]);
        assert_eq!(containers[0]["env"].as_array().unwrap().len(), 7);
        assert_eq!(containers[0]["resources"]["limits"]["cpu"], "2");
    }

    #[test]
    fn a_pod_template_removes_and_replaces_with_directives() {
        let patched = |spec| pod(&format!("podTemplate: {{spec: {{{spec}}}}}"));
        let replaced = patched("securityContext: {$patch: replace, runAsNonRoot: true}").unwrap();
        assert_eq!(replaced["securityContext"], json!({"runAsNonRoot": true}));
        let deleted = patched("securityContext: {runAsUser: {$patch: delete}}").unwrap();
        assert_eq!(deleted["securityContext"].get("runAsUser"), None);
        assert_eq!(deleted["securityContext"]["fsGroup"], 65532);

        let emptied = patched("topologySpreadConstraints: [{$patch: replace}]").unwrap();
        assert_eq!(emptied["topologySpreadConstraints"], json!([]));
        let inner = "containers: [{name: broker, livenessProbe: {$patch: delete}, env: [{name: POD_NAME, $patch: delete}]}]";
        let container = &patched(inner).unwrap()["containers"][0];
        assert_eq!(container.get("livenessProbe"), None);
        assert_eq!(container["env"].as_array().unwrap().len(), 5);
        assert_eq!(container["env"][0]["name"], "NODE_ID");

        assert!(patched("securityContext: {$patch: remove}").unwrap_err().contains("\"remove\""));
    }

    #[test]
    fn config_is_checked_only_for_the_operators_own_image() {
        for (config, expected) in [
            ("num.partitons: 4", "the nearest is num.partitions"),
            ("num.partitions: many", "expected a whole number"),
            ("principal.builder.class: a.B", "would weaken security"),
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
            let pod = &built(&cluster(spec), 3).unwrap().body["spec"];
            assert_eq!(pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"][3], timeout);
            assert_eq!(pod["terminationGracePeriodSeconds"], grace);
        }
    }

    #[test]
    fn a_misspelt_field_of_the_pod_template_is_named() {
        let cluster = cluster("podTemplate: {spec: {tolerations: [{kee: a}]}}");
        assert_eq!(
            built(&cluster, 1).err().unwrap().to_string(),
            "podTemplate.spec.tolerations[0].kee is not a field of a pod template"
        );
    }
}
