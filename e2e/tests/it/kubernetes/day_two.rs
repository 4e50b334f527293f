//! One cluster is scaled, changed, drained and upgraded, under a producer and a consumer group.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use millrace_e2e::kubernetes::{IMAGE_REPOSITORY, NEXT_IMAGE_TAG, Namespace};
use millrace_e2e::process::Run;
use millrace_e2e::wait;
use serde_json::json;

use super::brokers::{CRAWL, FULL_SPEED, strict_spread};
use super::load::{Group, PARTITIONS, Producer, await_writes, check_stored};
use super::sandbox::{self, Sandbox};

const BURST_INTERVAL: Duration = Duration::from_millis(100);
/// Drains take the pods whose value of it is the test's namespace, and so spare the clients.
const DRAINED: &str = "drained";

#[test]
fn nothing_is_lost_or_repeated_through_scaling_rolls_drains_and_an_upgrade() -> Result<()> {
    sandbox::alone("day-two", |sandbox, _| {
        start(sandbox)?;
        let group = Group::start(sandbox)?;
        let producer = Producer::start(sandbox, BURST_INTERVAL)?;
        for step in [grow, shrink, change, drain_each_node, upgrade] {
            await_writes(sandbox)?;
            step(sandbox)?;
        }
        await_writes(sandbox)?;
        let sent = producer.finish()?;
        check_stored(sandbox, sent)?;
        group.finish(sent)
    })
}

fn install(sandbox: &Sandbox, value: &str) -> Result<()> {
    sandbox.install_operator(&[&format!("podLabels.{DRAINED}={}", sandbox.name), value])
}

fn start(sandbox: &Sandbox) -> Result<()> {
    install(sandbox, "replicas=0")?;
    // For `Sandbox::kill`.
    let pod = json!({"shareProcessNamespace": true, "containers": [Namespace::tools_container()]});
    let patch = json!({"spec": {"template": {"spec": pod}}}).to_string();
    sandbox.ask("patch deployment/millrace-operator -p").arg(patch).read()?;
    install(sandbox, "replicas=1")?;
    let template = json!({
        "metadata": {"labels": {DRAINED: sandbox.name}},
        "spec": {"topologySpreadConstraints": strict_spread()},
    });
    sandbox.apply_cluster(&format!("podTemplate: {template}"))?;
    sandbox.apply_topic("orders", &format!("partitions: {PARTITIONS}, replicationFactor: 1"))?;
    sandbox.start_tools()?;
    sandbox.await_ready("mrt/orders")?;

    // A single broker does not block a drain.
    drop(Drained::node(sandbox, &sandbox.node_of(0)?)?);
    sandbox.await_status(0, json!({"ready": true}))?;
    sandbox.await_ready("mrc/demo")
}

/// Scales, and waits until the replicas of `orders` are even.
fn resize(sandbox: &Sandbox, size: usize, factor: usize) -> Result<()> {
    sandbox.scale("mrc/demo", size)?;
    sandbox.await_ready("mrc/demo")?;
    let replicas = sandbox.await_replicas("orders", factor)?;
    let is_even = |all: Vec<u64>| {
        let fair = all.len() / size..=all.len().div_ceil(size);
        (0..size as u64).all(|id| fair.contains(&all.iter().filter(|&&it| it == id).count()))
    };
    ensure!(is_even(replicas.concat()), "the replicas are {replicas:?}");
    ensure!(
        is_even(replicas.iter().map(|it| it[0]).collect()),
        "the leaders are those of {replicas:?}"
    );
    ensure!(sandbox.broker_pods()?.len() == size);
    sandbox.await_status(0, json!({"activeBrokers": size, "redundant": true}))
}

fn grow(sandbox: &Sandbox) -> Result<()> {
    resize(sandbox, 3, 1)?;
    sandbox.patch_spec("mrt/orders", "replicationFactor: 3")?;
    sandbox.await_ready("mrt/orders")?;
    sandbox.await_replicas("orders", 3)?;
    sandbox.await_replicas("__consumer_offsets", 3)?;
    resize(sandbox, 5, 3)
}

fn shrink(sandbox: &Sandbox) -> Result<()> {
    sandbox.patch_spec("mrc/demo", CRAWL)?;
    sandbox.await_ready("mrc/demo")?;
    let pods = sandbox.broker_uids()?;
    sandbox.scale("mrc/demo", 3)?;
    sandbox.await_move()?;
    sandbox.kill(&format!("pod/{}", sandbox.leader()?))?;
    sandbox.await_cluster_passes(2)?;
    sandbox.await_move()?;
    ensure!(sandbox.broker_uids()? == pods, "a pod went while it had replicas");
    sandbox.patch_spec("mrc/demo", FULL_SPEED)?;
    resize(sandbox, 3, 3)
}

fn check_image(sandbox: &Sandbox, image: &str) -> Result<()> {
    let pods = sandbox.broker_pods()?;
    let images = Vec::from_iter(pods.iter().map(|it| &it["spec"]["containers"][0]["image"]));
    ensure!(images == [image; 3], "the pods have {images:?}");
    Ok(())
}

fn change(sandbox: &Sandbox) -> Result<()> {
    let image = format!("{IMAGE_REPOSITORY}:{NEXT_IMAGE_TAG}");
    sandbox.roll(|| sandbox.patch_spec("mrc/demo", &format!("image: '{image}'")))?;
    check_image(sandbox, &image)?;
    // Back on the operator's image, the brokers follow its upgrade.
    sandbox.roll(|| {
        sandbox.patch_spec(
            "mrc/demo",
            "image: null, config: {num.worker.threads: 2, log.retention.hours: 72}",
        )
    })
}

/// Each drain begins as soon as the node before is uncordoned, so only the budget holds it back.
fn drain_each_node(sandbox: &Sandbox) -> Result<()> {
    let nodes = (0..3).map(|id| sandbox.node_of(id)).collect::<Result<Vec<_>>>()?;
    ensure!(BTreeSet::from_iter(&nodes).len() == 3, "the brokers are on {nodes:?}");
    sandbox.roll(|| {
        for (id, node) in nodes.iter().enumerate() {
            if id == 2 {
                stop_operator(sandbox)?;
            }
            let _drained = Drained::node(sandbox, node)?;
            // The broker's volume keeps it away until the node is uncordoned.
            for other in (0..3).filter(|&other| other != id) {
                let status = sandbox.broker_status(other)?;
                ensure!(status["underMinIsr"] == 0 && status["offlinePartitions"] == 0, "{status}");
            }
            let refusal = sandbox.evict(&format!("demo-broker-{}", (id + 1) % 3));
            let refusal = refusal.err().context("a second broker was evicted")?;
            ensure!(refusal.to_string().contains("disruption budget"), refusal);
            await_writes(sandbox)?;
        }
        sandbox.await_status(2, json!({"ready": true}))?;
        install(sandbox, "replicas=1")
    })
}

fn stop_operator(sandbox: &Sandbox) -> Result<()> {
    install(sandbox, "replicas=0")?;
    wait::until("the operator to go", || {
        ensure!(sandbox.get("pods -l app.kubernetes.io/component=operator")?["items"] == json!([]));
        Ok(())
    })
}

fn upgrade(sandbox: &Sandbox) -> Result<()> {
    sandbox.roll(|| install(sandbox, &format!("image.tag={NEXT_IMAGE_TAG}")))?;
    check_image(sandbox, &format!("{IMAGE_REPOSITORY}:{NEXT_IMAGE_TAG}"))
}

/// A node that is uncordoned when this is dropped.
struct Drained<'a>(&'a Sandbox, String);

impl<'a> Drained<'a> {
    fn node(sandbox: &'a Sandbox, node: &str) -> Result<Self> {
        let drained = Self(sandbox, node.into());
        let drain =
            format!("drain {node} --timeout=120s --pod-selector={DRAINED}={}", sandbox.name);
        sandbox.kubectl(&drain).read()?;
        Ok(drained)
    }
}

impl Drop for Drained<'_> {
    fn drop(&mut self) {
        _ = self.0.ask("uncordon").arg(&self.1).read();
    }
}
