//! Builds the template of the workers' pods, with their `worker.properties`.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::manifests::domain;
use super::security::{self, USERS_FILE};
use crate::pods::names::Names;
use crate::pods::template::{Blueprint, CONFIG_PATH, InvalidSpec, OwnImage, Template};
use crate::pods::{HTTP_PORT, credentials, properties};
use crate::resources::worker::{ConnectWorker, OWNED_KEYS, REST_PORT};

const PLUGIN_PATH: &str = "/plugins";
const SECRETS_PATH: &str = "/var/run/millrace/secrets";
/// An autoscaler measures use as a share of the request, and does nothing without one.
const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "64Mi")];
/// What a hand-over may take once the tasks have stopped.
const REBALANCE_SECONDS: u64 = 15;

pub(super) fn template(
    worker: &ConnectWorker,
    bootstrap_servers: &str,
    own_image: &OwnImage,
) -> Result<Template, InvalidSpec> {
    let (spec, names) = (&worker.spec, Names::of(worker));
    // A Secret's name may be too long for a volume's.
    let secret = |(place, secret)| {
        let name = format!("secret-{place}");
        (
            json!({"name": name, "mountPath": format!("{SECRETS_PATH}/{secret}"), "readOnly": true}),
            // One that is missing must not stop the connectors that do without it.
            json!({"name": name, "secret": {"secretName": secret, "optional": true}}),
        )
    };
    let (mounts, volumes) =
        spec.secrets.iter().enumerate().map(secret).chain(security::mounts(worker, &names)).unzip();
    let users = format!("{}/{USERS_FILE}", credentials::PATH);
    let stop_ms = spec.config.number("task.shutdown.graceful.timeout.ms").unwrap_or(5000);
    let blueprint = Blueprint {
        image: spec.image.as_ref(),
        resources: spec.resources.as_ref(),
        overlay: spec.pod_template.as_ref(),
        ports: vec![("rest", REST_PORT)],
        overrides: vec![format!("rest.advertised.host.name=$(POD_NAME){}", domain(&names))],
        // For the commands under `kubectl exec`.
        env: vec![
            json!({"name": "MILLRACE_CLIENT_CONFIG", "value": format!("{CONFIG_PATH}/{}", names.role.file)}),
            json!({"name": "MILLRACE_WORKER_CREDENTIALS", "value": users}),
        ],
        files: vec![],
        rack_key: None,
        mounts,
        volumes,
        handover_seconds: u64::from(stop_ms).div_ceil(1000).min(3600) + REBALANCE_SECONDS,
    };
    let mut draft = blueprint.draw(&names, own_image)?;
    if let Some(container) = draft.container() {
        request_defaults(&mut container["resources"]);
    }
    let ours = [
        ("bootstrap.servers", bootstrap_servers.into()),
        ("group.id", group(worker)),
        ("listeners", format!("http://0.0.0.0:{REST_PORT}")),
        ("http.listener", format!("0.0.0.0:{HTTP_PORT}")),
        ("plugin.path", PLUGIN_PATH.into()),
        ("rest.basic.auth.file", users),
        ("secret.directory", SECRETS_PATH.into()),
        ("secret.namespace", names.namespace.clone()),
    ];
    let ours = ours.into_iter().chain(security::settings(worker));
    Ok(draft.seal(&properties::text(&properties::merge(ours, &spec.config, OWNED_KEYS)?)))
}

/// Neither name can hold a dot, so no two resources get the same group.
fn group(worker: &ConnectWorker) -> String {
    format!("connect.{}.{}", worker.namespace().unwrap_or_default(), worker.name_any())
}

/// Those of the workers' topics whose names and replication factors nobody has chosen.
pub(crate) fn own_topics(worker: &ConnectWorker) -> impl Iterator<Item = String> {
    let kinds = [("config", "configs"), ("offset", "offsets"), ("status", "status")].into_iter();
    let is_free =
        |kind| worker.spec.config.number(&format!("{kind}.storage.replication.factor")).is_none();
    kinds
        .filter(move |(kind, _)| is_free(*kind))
        .map(|(_, suffix)| format!("{}-{suffix}", group(worker)))
}

/// Kubernetes takes a limit for the request too, and would refuse a request above it.
fn request_defaults(resources: &mut Value) {
    for (name, amount) in DEFAULT_REQUESTS {
        if ["requests", "limits"].iter().all(|kind| resources[kind][name].is_null()) {
            resources["requests"][name] = json!(amount);
        }
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;
    use crate::pods::template::tests::image;
    use crate::worker::manifests::tests::worker;

    fn built(spec: &str) -> Template {
        template(&worker(spec), "kafka:9092", &image()).unwrap()
    }

    #[test]
    fn each_worker_has_a_name_of_its_own_in_a_group_of_the_resources_own() {
        let body = built("config: {offset.flush.interval.ms: 1000}").body;
        let file = &body["metadata"]["annotations"]["millrace.dev/worker.properties"];
        expect![[r#"
            bootstrap.servers=kafka:9092
            group.id=connect.home.pipes
            http.listener=0.0.0.0:8080
            listeners=http://0.0.0.0:8083
            offset.flush.interval.ms=1000
            plugin.path=/plugins
            rest.basic.auth.file=/var/run/millrace/own/users.properties
            secret.directory=/var/run/millrace/secrets
            secret.namespace=home
            security.protocol=SSL
            ssl.ca.location=/var/run/millrace/own/ca.crt
            ssl.certificate.location=/var/run/millrace/own/tls.crt
            ssl.key.location=/var/run/millrace/own/tls.key
        "#]]
        .assert_eq(file.as_str().unwrap());
        assert_eq!(
            body["spec"]["containers"][0]["args"][3],
            "rest.advertised.host.name=$(POD_NAME).pipes-worker.home.svc"
        );
    }

    #[test]
    fn the_secrets_for_an_external_kafka_are_files_and_never_values() {
        let external = "external: {bootstrapServers: 'a:1', tls: {ca: {secretName: trust, key: root.pem}},
            authentication: {type: ScramSha256, username: ann, password: {secretName: login, key: word}}}";
        let body = built(external).body;
        let file =
            body["metadata"]["annotations"]["millrace.dev/worker.properties"].as_str().unwrap();
        let lines = file.lines().filter(|it| {
            ["sasl.", "ssl.", "security."].iter().any(|prefix| it.starts_with(prefix))
        });
        expect![[r#"
            sasl.mechanism=SCRAM-SHA-256
            sasl.password.location=/var/run/millrace/external/sasl.password.location
            sasl.username=ann
            security.protocol=SASL_SSL
            ssl.ca.location=/var/run/millrace/external/ssl.ca.location"#]]
        .assert_eq(&Vec::from_iter(lines).join("\n"));
        let sources = &body["spec"]["volumes"][1]["projected"]["sources"];
        assert_eq!(
            sources[1]["secret"],
            json!({"name": "login", "items": [{"key": "word", "path": "sasl.password.location"}]})
        );
    }

    #[test]
    fn only_what_a_pod_runs_with_changes_the_revision() {
        for (spec, restarts) in [
            ("secrets: [a, b], config: {plugin.path: /a}", true),
            ("secrets: [a]", true),
            ("secrets: [b, a]", false),
            ("secrets: [a, b], replicas: 5, allowedNamespaces: [a]", false),
        ] {
            assert_eq!(
                built(spec).revision != built("secrets: [a, b]").revision,
                restarts,
                "{spec}"
            );
        }
    }

    #[test]
    fn default_requests_fill_in_only_what_nothing_else_decides() {
        for (spec, expected) in [
            ("", json!({"cpu": "100m", "memory": "64Mi"})),
            ("resources: {requests: {cpu: 2}}", json!({"cpu": "2", "memory": "64Mi"})),
            ("resources: {limits: {memory: 32Mi}}", json!({"cpu": "100m"})),
            (
                "podTemplate: {spec: {containers: [{name: worker, resources: {limits: {cpu: 50m}}}]}}",
                json!({"memory": "64Mi"}),
            ),
        ] {
            let container = &built(spec).body["spec"]["containers"][0];
            assert_eq!(container["resources"]["requests"], expected, "{spec}");
        }
    }

    #[test]
    fn the_hand_over_may_take_as_long_as_tasks_may_take_to_stop() {
        let pod = &built("config: {task.shutdown.graceful.timeout.ms: 60000}").body["spec"];
        let drain = &pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"];
        assert_eq!(drain[3], "--timeout=75");
        assert_eq!(pod["terminationGracePeriodSeconds"], 180);
    }
}
