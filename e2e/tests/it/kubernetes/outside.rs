//! Listeners for clients outside Kubernetes.

use anyhow::{Context, Result, ensure};
use millrace_e2e::process::Run;
use serde_json::{Value, json};

use super::brokers::pod;
use super::sandbox::{self, Sandbox};

const LISTENERS: &str = "listeners: [
    {name: kafka, port: 9092},
    {name: nodes, port: 9094, type: NodePort},
    {name: balanced, port: 9095, type: LoadBalancer},
    {name: named, port: 9096, type: NodePort, host: 'b{id}.example.test', annotations: {team: a, tier: any},
     bootstrap: {host: all.example.test, port: 443},
     brokers: [{id: 1, host: other.example.test, port: 444, annotations: {tier: gold}}]}]";

#[test]
fn each_broker_advertises_its_node_port_its_load_balancer_or_the_host_that_it_is_given()
-> Result<()> {
    sandbox::operated("outside", |sandbox| {
        sandbox.install_operator(&["readNodes=true"])?;
        sandbox.apply_cluster("replicas: 2")?;
        sandbox.start_tools()?;
        sandbox.await_ready("mrc/demo")?;
        sandbox.apply_topic("orders", "partitions: 2")?;
        sandbox.await_ready("mrt/orders")?;

        let pods = sandbox.broker_uids()?;
        sandbox.patch_spec("mrc/demo", LISTENERS)?;
        let message = sandbox.await_reason("mrc/demo", "AwaitingAddress")?;
        ensure!(message.contains("to get a"), "{message}");
        sandbox.await_cluster_passes(3)?;
        assert_eq!(sandbox.broker_uids()?, pods);
        sandbox.roll(|| {
            ["demo-bootstrap", "demo-broker-0", "demo-broker-1"]
                .iter()
                .try_for_each(|it| balance(sandbox, it))
        })?;

        let node_port = |name: String| {
            Ok::<_, anyhow::Error>(sandbox.get(&name)?["spec"]["ports"][0]["nodePort"].take())
        };
        let (mut on_nodes, mut balanced) = (Vec::new(), Vec::new());
        for id in 0..2 {
            let host = sandbox.get(&pod(id))?["status"]["hostIP"].take();
            let port = node_port(format!("service/demo-broker-{id}-nodes"))?;
            on_nodes.push(format!("{}:{port}", host.as_str().context("it has no node")?));
            balanced.push(format!("demo-broker-{id}-balanced.{}.svc:9095", sandbox.name));
        }
        use_listener(sandbox, "nodes", &on_nodes)?;
        use_listener(sandbox, "balanced", &balanced)?;

        let named =
            |id| Ok::<_, anyhow::Error>(sandbox.broker_status(id)?["advertised"]["NAMED"].take());
        assert_eq!(
            named(0)?,
            format!("b0.example.test:{}", node_port("service/demo-broker-0-named".into())?)
        );
        assert_eq!(named(1)?, "other.example.test:444");
        assert_eq!(bootstrap(sandbox, "named")?, "all.example.test:443");
        for (service, tier) in [("bootstrap", "any"), ("broker-0", "any"), ("broker-1", "gold")] {
            let notes =
                sandbox.get(&format!("service/demo-{service}-named"))?["metadata"]["annotations"]
                    .take();
            assert_eq!([&notes["team"], &notes["tier"]], ["a", tier]);
        }

        sandbox
            .roll(|| sandbox.patch_spec("mrc/demo", "listeners: [{name: kafka, port: 9092}]"))?;
        sandbox.await_gone("service/demo-broker-1-balanced")?;
        sandbox.helm("uninstall millrace").read().map(drop)
    })
}

/// Plays the cloud, whose load balancer is the Service's own name.
fn balance(sandbox: &Sandbox, owner: &str) -> Result<()> {
    let ingress = json!([{"hostname": format!("{owner}-balanced.{}.svc", sandbox.name)}]);
    let status = json!({"status": {"loadBalancer": {"ingress": ingress}}});
    let patch =
        format!("patch service/{owner}-balanced --subresource=status --type=merge -p {status}");
    sandbox.ask(&patch).read().map(drop)
}

fn bootstrap(sandbox: &Sandbox, listener: &str) -> Result<String> {
    let all = sandbox.get("mrc/demo")?["status"]["listeners"].take();
    let own = all.as_array().into_iter().flatten().find(|it| it["name"] == listener);
    Ok(own
        .and_then(|it| it["bootstrapServers"].as_str())
        .with_context(|| format!("the status has {all}"))?
        .into())
}

/// A client that begins at the address in the status is told `expected`, and reaches both leaders.
fn use_listener(sandbox: &Sandbox, listener: &str, expected: &[String]) -> Result<()> {
    let servers = bootstrap(sandbox, listener)?;
    let kcat = |words: &str, input: &str| sandbox.kcat_at(&servers, words, input.as_bytes());
    let metadata: Value = serde_json::from_slice(&kcat("-L -J -m 60", "")?)?;
    let told =
        Vec::from_iter((0..).zip(expected).map(|(id, name)| json!({"id": id, "name": name})));
    assert_eq!(metadata["brokers"], json!(told));
    for id in 0..2 {
        sandbox.await_status(id, json!({"leaderships": 1}))?;
    }
    for partition in 0..2 {
        kcat(&format!("-P -t orders -p {partition}"), listener)?;
        let last = kcat(&format!("-C -t orders -p {partition} -o -1 -c 1 -f %s"), "")?;
        assert_eq!(last, listener.as_bytes());
    }
    Ok(())
}
