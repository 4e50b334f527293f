//! What people put on pods, and what they run in them.

use anyhow::{Context, Result, ensure};
use millrace_e2e::process::Run;
use serde_json::json;

use super::brokers::pod;
use super::sandbox;

#[test]
fn a_pod_template_reaches_the_pod_and_commands_need_no_flags() -> Result<()> {
    sandbox::operated("pods", |sandbox| {
        sandbox.start_tools()?;
        sandbox.ask("create configmap notes --from-literal=note=hello").read()?;
        let node = sandbox.get("pod/tools")?["spec"]["nodeName"].take();
        let on_node = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
        let toleration = json!({"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"});
        let (variable, mount) = (
            json!({"name": "TZ", "value": "UTC"}),
            json!({"name": "notes", "mountPath": "/notes"}),
        );
        let template = json!({
            "metadata": {"labels": {"team": "a"}},
            "spec": {
                "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": on_node}}},
                "tolerations": [toleration],
                "imagePullSecrets": [{"name": "key"}],
                "volumes": [{"name": "notes", "configMap": {"name": "notes"}}],
                "containers": [{"name": "broker", "env": [variable], "volumeMounts": [mount]}],
            },
        });
        // The commands must find a port that is not the usual one.
        sandbox.apply_cluster(&format!(
            "podTemplate: {template}, listeners: [{{name: apps, port: 9192}}]"
        ))?;
        sandbox.apply_topic("orders", "")?;
        sandbox.apply_worker("cluster: demo")?;
        sandbox.start_connector(
            "numbers",
            "class: DatagenConnector, config: {kafka.topic: numbers, iterations: 1}",
        )?;
        sandbox.await_ready("mrt/orders")?;

        let broker = sandbox.get(&pod(0))?;
        assert_eq!(broker["metadata"]["labels"]["team"], "a");
        assert_eq!(broker["spec"]["affinity"], template["spec"]["affinity"]);
        assert_eq!(broker["spec"]["nodeName"], node);
        for (list, item) in [
            ("/spec/tolerations", toleration),
            ("/spec/imagePullSecrets", json!({"name": "key"})),
            ("/spec/containers/0/env", variable),
            ("/spec/containers/0/volumeMounts", mount),
        ] {
            let items = broker.pointer(list).and_then(|it| it.as_array()).context(list)?;
            ensure!(items.contains(&item), "{list} is {items:?}");
        }

        for (pod, command, expected) in [
            ("demo-broker-0", "topic list", "orders"),
            ("demo-broker-0", "cluster status", "demo-broker-0"),
            ("pipes-worker-0", "topic list", "orders"),
            ("pipes-worker-0", "connector list", "numbers"),
        ] {
            let said = sandbox.millrace(pod, command)?;
            ensure!(said.contains(expected), "{command} in {pod} said {said}");
        }
        Ok(())
    })
}
