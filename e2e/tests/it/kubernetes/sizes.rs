//! A Cluster shrinks to one broker, with objections and second thoughts, and grows again.

use anyhow::{Result, ensure};
use serde_json::json;

use super::brokers::{CRAWL, FULL_SPEED};
use super::sandbox::{self, Sandbox};

#[test]
fn three_brokers_become_one_after_a_hold_and_a_change_of_mind_and_volumes_grow() -> Result<()> {
    sandbox::operated("sizes", |sandbox| {
        sandbox.apply_cluster(&format!(
            "replicas: 3, storage: {{size: 1Gi, deleteClaims: true}}, {CRAWL}"
        ))?;
        sandbox.start_tools()?;
        sandbox.await_ready("mrc/demo")?;
        for (topic, factor) in [("wide", 3), ("lone", 1)] {
            sandbox.apply_topic(topic, &format!("partitions: 3, replicationFactor: {factor}"))?;
            sandbox.await_ready(&format!("mrt/{topic}"))?;
            sandbox.fill(topic, 3)?;
        }
        let pods = sandbox.broker_uids()?;

        sandbox.scale("mrc/demo", 1)?;
        let message = sandbox.await_reason("mrc/demo", "ReplicasHeld")?;
        ensure!(message.contains("topic wide has replicationFactor 3"), "{message}");
        sandbox.patch_spec("mrt/wide", "replicationFactor: null")?;
        sandbox.await_move()?;
        sandbox.await_reason("mrc/demo", "Moving")?;

        sandbox.scale("mrc/demo", 3)?;
        sandbox.await_status(2, json!({"cordoned": false}))?;
        sandbox.patch_spec("mrc/demo", FULL_SPEED)?;
        sandbox.await_ready("mrc/demo")?;
        sandbox.await_replicas("wide", 3)?;
        let mut holders = sandbox.await_replicas("lone", 1)?.concat();
        holders.sort_unstable();
        assert_eq!(holders, [0, 1, 2]);
        sandbox.await_status(0, json!({"voters": [0, 1, 2]}))?;
        assert_eq!(sandbox.broker_uids()?, pods);

        sandbox.scale("mrc/demo", 1)?;
        sandbox.await_ready("mrc/demo")?;
        assert_eq!(sandbox.broker_uids()?, pods[..1]);
        sandbox.await_status(0, json!({"voters": [0], "activeBrokers": 1, "leaderships": 6}))?;
        for gone in ["service/demo-broker-1", "pvc/data-demo-broker-1", "pvc/data-demo-broker-2"] {
            sandbox.await_gone(gone)?;
        }
        ["wide", "lone"].iter().try_for_each(|topic| sandbox.check_filled(topic, 3))?;

        grow_volumes(sandbox)?;
        assert_eq!(sandbox.broker_uids()?[0], pods[0]);
        Ok(())
    })
}

/// No driver resizes the lab's volumes, so this goes as far as the claims' requests.
fn grow_volumes(sandbox: &Sandbox) -> Result<()> {
    sandbox.patch_spec("mrc/demo", "storage: {size: 2Gi}, replicas: 2")?;
    sandbox.await_ready("mrc/demo")?;
    for object in ["pvc/data-demo-broker-0", "pvc/data-demo-broker-1"] {
        assert_eq!(sandbox.get(object)?["spec"]["resources"]["requests"]["storage"], "2Gi");
    }
    let template =
        sandbox.get("statefulset/demo-broker")?["spec"]["volumeClaimTemplates"][0].take();
    assert_eq!(template["spec"]["resources"]["requests"]["storage"], "2Gi");
    sandbox.await_replicas("wide", 2).map(drop)
}
