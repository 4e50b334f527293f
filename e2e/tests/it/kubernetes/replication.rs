//! Three brokers lose each pod in turn, and a producer never notices.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::load::{PARTITIONS, Producer, await_writes, check_stored};
use super::sandbox::{self, Sandbox};

const BROKERS: usize = 3;
const BURST_INTERVAL: Duration = Duration::from_millis(20);

#[test]
fn each_pod_hands_over_in_prestop_and_no_send_fails() -> Result<()> {
    sandbox::operated("handover", |sandbox| {
        sandbox.start_tools()?;
        sandbox.start_cluster(&format!("replicas: {BROKERS}"))?;
        sandbox.apply_topic("orders", &format!("partitions: {PARTITIONS}"))?;
        sandbox.await_ready("mrt/orders")?;
        let producer = Producer::start(sandbox, BURST_INTERVAL)?;
        for id in 0..BROKERS {
            await_even_leaders(sandbox)?;
            await_writes(sandbox)?;
            let pod = format!("pod/demo-broker-{id}");
            let log = sandbox.log_to_the_end(&pod, || sandbox.delete(&pod))?;
            // The kubelet asks a process to stop when its preStop hook has ended.
            let (in_prestop, after) =
                log.split_once("asked to stop").with_context(|| log.clone())?;
            let moved = format!("moved={} without_successor=0", PARTITIONS / BROKERS);
            ensure!(in_prestop.contains(&moved) && after.starts_with(" leaderships=0\n"), "{log}");
        }
        await_even_leaders(sandbox)?;
        await_writes(sandbox)?;
        check_stored(sandbox, producer.finish()?)
    })
}

/// Waits until every broker is ready, and leads its share again.
fn await_even_leaders(sandbox: &Sandbox) -> Result<()> {
    (0..BROKERS).try_for_each(|id| {
        sandbox.await_status(id, json!({"ready": true, "leaderships": PARTITIONS / BROKERS}))
    })?;
    sandbox.await_ready("mrc/demo")
}
