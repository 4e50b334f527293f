//! What `kubectl apply` and `helm install` refuse on the spot.

use anyhow::{Result, bail, ensure};
use millrace_e2e::process::Run;

use super::sandbox::{self, manifest};

fn refused<T>(outcome: Result<T>, expected: &str) -> Result<()> {
    let Err(error) = outcome else { bail!("accepted, where {expected:?} was expected") };
    // The command line comes first, and may hold the expected text too.
    let error = error.to_string();
    let said = error.split_once("): ").map_or("", |(_, said)| said);
    ensure!(said.contains(expected), "expected {expected:?} in: {error}");
    Ok(())
}

#[test]
fn a_bad_cluster_is_refused_at_apply() -> Result<()> {
    sandbox::bare("bad-cluster", |sandbox| {
        for (spec, expected) in [
            ("replicas: 0", "greater than or equal to 1"),
            ("storage: {size: large}", "spec.storage.size"),
            ("storage: {size: '0'}", "above zero"),
            ("config: {node.id: 7}", "the operator sets this key"),
            ("config: {log.dirs: /tmp}", "the operator sets this key"),
            ("listeners: [{name: a, port: 9093}]", "are taken"),
            ("listeners: [{name: a, port: 9091}]", "are taken"),
            ("listeners: [{name: a, port: 9092, authentication: {type: Tls}}]", "tls"),
            ("certificates: {validity: 1s}", "from 10m to 8760h"),
            ("listeners: [{name: http, port: 9092}]", "are taken"),
            ("listeners: [{name: a, port: 9092}, {name: b, port: 9092}]", "a port of its own"),
            ("resources: {limits: {memory: much}}", "spec.resources.limits.memory"),
            ("config: {cordoned.log.dirs: '*'}", "the operator sets this key"),
            ("rackTopologyKey: 'a b'", "spec.rackTopologyKey"),
            ("listeners: [{name: a, port: 9092, type: NodePort}]", "must be Internal"),
            ("listeners: [{name: a, port: 9092, type: Ingress}]", "Unsupported value"),
            ("listeners: [{name: a, port: 9092, host: b}]", "need the type NodePort"),
        ] {
            refused(sandbox.apply_cluster(spec), expected)?;
        }
        let outside = |fields: &str| {
            format!(
                "listeners: [{{name: a, port: 9092}}, {{name: outside-clients, port: 9094, type: NodePort, {fields}}}]"
            )
        };
        for (fields, expected) in [
            ("loadBalancerClass: a", "need the type LoadBalancer"),
            ("host: 'a,b'", "spec.listeners[1].host"),
            ("brokers: [{id: 0}, {id: 0}]", "Duplicate value"),
        ] {
            refused(sandbox.apply_cluster(&outside(fields)), expected)?;
        }
        let spec = format!("storage: {{size: 1Gi}}, {}", outside(""));
        refused(sandbox.apply(manifest("Cluster", &"a".repeat(37), &spec)), "51 characters")?;
        refused(
            sandbox.apply(manifest("Cluster", "a.b", "storage: {size: 1Gi}")),
            "Service names",
        )?;

        sandbox.apply_cluster("config: {a: 1, b: true, c: 0.5, d: text}")?;
        refused(sandbox.patch_spec("mrc/demo", "storage: {size: 1G}"), "cannot shrink")?;
        refused(sandbox.patch_spec("mrc/demo", "storage: {storageClassName: a}"), "cannot change")
    })
}

#[test]
fn a_bad_topic_is_refused_at_apply() -> Result<()> {
    sandbox::bare("bad-topic", |sandbox| {
        sandbox.apply_topic("orders", "partitions: 3")?;
        for (spec, expected) in [
            ("partitions: 2", "cannot be removed"),
            ("topicName: other", "cannot be renamed"),
            ("cluster: other", "another cluster"),
            ("replicationFactor: 0", "greater than or equal to 1"),
            ("deletionPolicy: Maybe", "Unsupported value"),
        ] {
            refused(sandbox.patch_spec("mrt/orders", spec), expected)?;
        }
        refused(sandbox.apply_topic("a", "topicName: __consumer_offsets"), "reserved")?;
        refused(sandbox.apply_topic("a", "topicName: 'a b'"), "spec.topicName")
    })
}

#[test]
fn a_bad_worker_is_refused_at_apply() -> Result<()> {
    sandbox::bare("bad-worker", |sandbox| {
        for (spec, expected) in [
            ("replicas: 1", "either cluster or external"),
            ("cluster: demo, external: {bootstrapServers: 'a:1'}", "either cluster or external"),
            ("external: {bootstrapServers: kafka}", "spec.external.bootstrapServers"),
            ("cluster: demo, replicas: -1", "greater than or equal to 0"),
            ("cluster: demo, config: {bootstrap.servers: 'a:1'}", "the operator sets this key"),
            ("cluster: demo, secrets: [../a]", "spec.secrets[0]"),
            ("cluster: demo, secrets: [a, a]", "Duplicate value"),
        ] {
            refused(sandbox.apply_worker(spec), expected)?;
        }
        refused(sandbox.apply(manifest("ConnectWorker", "a.b", "cluster: demo")), "Service names")?;

        sandbox.apply_worker("cluster: demo, config: {status.storage.topic: a}")?;
        for (spec, expected) in [
            ("cluster: other", "another cluster"),
            ("cluster: null, external: {bootstrapServers: 'a:1, b:2'}", "another cluster"),
            ("config: {group.id: a}", "group.id cannot change"),
            ("config: {status.storage.topic: b}", "status.storage.topic cannot change"),
            ("config: null", "status.storage.topic cannot change"),
        ] {
            refused(sandbox.patch_spec("mrw/pipes", spec), expected)?;
        }
        sandbox.patch_spec("mrw/pipes", "config: {offset.flush.interval.ms: 1000}")
    })
}

#[test]
fn a_bad_connector_is_refused_at_apply() -> Result<()> {
    sandbox::bare("bad-connector", |sandbox| {
        sandbox.apply_connector("copy", "class: A, state: paused")?;
        for (spec, expected) in [
            ("worker: other", "another worker"),
            ("connectorName: other", "cannot be renamed"),
            ("class: null", "Required value"),
            ("state: Asleep", "Unsupported value"),
            ("config: {connector.class: B}", "the operator sets this key"),
            ("autoRestart: {maxRestarts: -1}", "greater than or equal to 0"),
        ] {
            refused(sandbox.patch_spec("mrcn/copy", spec), expected)?;
        }
        refused(sandbox.apply_connector("a", "class: A, connectorName: ' a'"), "connectorName")?;
        refused(sandbox.scale("mrcn/copy", 0), "greater than or equal to 1")?;
        sandbox.scale("mrcn/copy", 3)?;
        assert_eq!(sandbox.get("mrcn/copy")?["spec"]["tasksMax"], 3);
        Ok(())
    })
}

#[test]
fn a_bad_user_is_refused_at_apply() -> Result<()> {
    sandbox::bare("bad-user", |sandbox| {
        sandbox.apply_user("shop", "authentication: {type: ScramSha512}")?;
        for (spec, expected) in [
            ("userName: other", "cannot be renamed"),
            ("cluster: other", "another cluster"),
            ("authentication: {type: Tls}", "cannot change"),
            ("acls: [{resource: Topic, operations: [Read]}]", "every other resource has one"),
            ("acls: [{resource: Topic, name: 'a*', operations: [Read]}]", "use prefixed"),
            ("quotas: {producerByteRate: 0}", "greater than or equal to 1"),
        ] {
            refused(sandbox.patch_spec("mru/shop", spec), expected)?;
        }
        refused(sandbox.apply_user("a", "userName: 'millrace:operator'"), "reserved")
    })
}

#[test]
fn a_misspelt_chart_value_is_refused() -> Result<()> {
    sandbox::bare("bad-values", |sandbox| {
        let mut install = sandbox.helm("install millrace charts/millrace --set watchNamespace=a");
        refused(install.read(), "watchNamespace")
    })
}
