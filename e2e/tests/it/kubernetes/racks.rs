//! Racks come from the labels of nodes, and a cluster outlasts the loss of one.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use millrace_e2e::process::Run;
use millrace_e2e::wait;
use serde_json::json;

use super::brokers::{pod, strict_spread};
use super::sandbox::{self, Sandbox};

/// One zone has two.
const BROKERS: usize = 4;
/// The test's own, so that it can take a zone away without disturbing any other test.
const ZONE: &str = "e2e.millrace.dev/zone";

#[test]
fn losing_one_zone_of_three_loses_neither_the_quorum_nor_a_partition() -> Result<()> {
    sandbox::operated("racks", |sandbox| {
        let outcome = lose_a_zone(sandbox);
        sandbox.ask(&format!("label nodes --all {ZONE}-")).read()?;
        // The right to read nodes would outlast the namespace.
        outcome.and_then(|()| sandbox.helm("uninstall millrace").read().map(drop))
    })
}

fn lose_a_zone(sandbox: &Sandbox) -> Result<()> {
    let label = |node: &str| {
        sandbox.ask(&format!("label --overwrite node/{node} {ZONE}=zone-of-{node}")).read()
    };
    let all = sandbox.ask("get nodes -o jsonpath={.items[*].metadata.name}").read()?;
    all.split(' ').try_for_each(|node| label(node).map(drop))?;
    sandbox.apply_cluster(&format!(
        "replicas: {BROKERS}, rackTopologyKey: {ZONE}, podTemplate: {{spec: {{topologySpreadConstraints: {}}}}}",
        strict_spread()
    ))?;
    sandbox.start_tools()?;
    wait::until("the missing right to be named", || {
        let message = sandbox.await_reason("mrc/demo", "BrokerStarting")?;
        ensure!(message.contains("readNodes=true"), "{message}");
        Ok(())
    })?;
    sandbox.install_operator(&["readNodes=true"])?;
    sandbox.await_ready("mrc/demo")?;
    sandbox.apply_topic("orders", &format!("partitions: {BROKERS}"))?;
    sandbox.await_ready("mrt/orders")?;

    let nodes = (0..BROKERS).map(|id| sandbox.node_of(id)).collect::<Result<Vec<_>>>()?;
    for (id, node) in nodes.iter().enumerate() {
        assert_eq!(sandbox.broker_status(id)?["rack"], format!("zone-of-{node}"));
    }
    let zones = |ids: &[u64]| BTreeSet::from_iter(ids.iter().map(|&id| &nodes[id as usize])).len();
    let replicas = sandbox.await_replicas("orders", 3)?;
    ensure!(replicas.iter().all(|it| zones(it) == 3), "{replicas:?} are on {nodes:?}");
    wait::until("a vote in each zone", || {
        let voters: Vec<u64> = serde_json::from_value(sandbox.broker_status(0)?["voters"].take())?;
        ensure!(voters.len() == 3 && zones(&voters) == 3, "{voters:?} are on {nodes:?}");
        Ok(())
    })?;

    let fullest = nodes.iter().max_by_key(|&node| nodes.iter().filter(|&it| it == node).count());
    let fullest = fullest.context("there is no node")?;
    let (lost, left): (Vec<_>, Vec<_>) = (0..BROKERS).partition(|&id| nodes[id] == *fullest);
    // Without the label, the node takes no broker again.
    sandbox.ask(&format!("label node/{fullest} {ZONE}-")).read()?;
    sandbox.delete(&format!("{} --now", Vec::from_iter(lost.into_iter().map(pod)).join(" ")))?;
    sandbox.await_reason("mrc/demo", "BrokerUnscheduled")?;
    sandbox.await_status(left[0], json!({"activeBrokers": 2, "offlinePartitions": 0}))?;
    sandbox.fill("orders", BROKERS)?;
    sandbox.patch_spec("mrt/orders", "config: {retention.ms: -1}")?;
    sandbox.await_ready("mrt/orders")?;

    label(fullest)?;
    sandbox.await_ready("mrc/demo")?;
    sandbox.await_replicas("orders", 3)?;
    sandbox.check_filled("orders", BROKERS)
}
