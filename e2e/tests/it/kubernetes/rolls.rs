//! What restarts brokers and what does not, and where a roll stops.

use anyhow::{Result, ensure};
use millrace_e2e::kubernetes::{IMAGE_REPOSITORY, NEXT_IMAGE_TAG};
use millrace_e2e::process::Run;
use millrace_e2e::wait;
use serde_json::json;

use super::brokers::pod;
use super::sandbox::{self, Sandbox, manifest};

#[test]
fn changes_are_live_or_roll_and_a_bad_one_stops_after_one_pod() -> Result<()> {
    sandbox::operated("rolls", |sandbox| {
        sandbox.start_cluster("replicas: 3")?;
        change_live(sandbox)?;
        let absent = "image: 'localhost/millrace:absent', podTemplate: {spec: {containers: [{name: broker, imagePullPolicy: Never}]}}";
        stops_after_one(sandbox, absent, "BrokerFailing", "localhost/millrace:absent")?;
        // The namespace's Pod Security level refuses the new pod.
        let inadmissible = "podTemplate: {spec: {hostIPC: true}}";
        stops_after_one(sandbox, inadmissible, "BrokerMissing", "Events of StatefulSet")?;
        restart_on_request(sandbox)?;
        hold(sandbox)
    })
}

fn change_live(sandbox: &Sandbox) -> Result<()> {
    let pods = sandbox.broker_uids()?;
    sandbox.patch_spec("mrc/demo", "config: {log.level: debug, num.partitions: 3}")?;
    sandbox.await_ready("mrc/demo")?;
    for id in 0..3 {
        wait::until("a line at the new level", || {
            ensure!(sandbox.ask("logs").arg(pod(id)).read()?.contains("DEBUG"));
            Ok(())
        })?;
    }
    sandbox.apply_topic("lone", "replicationFactor: 1")?;
    sandbox.await_ready("mrt/lone")?;
    assert_eq!(sandbox.get("mrt/lone")?["status"]["partitions"], 3);
    sandbox.patch_spec("mrc/demo", "config: null")?;
    sandbox.await_ready("mrc/demo")?;
    assert_eq!(sandbox.broker_uids()?, pods);
    Ok(())
}

fn stops_after_one(sandbox: &Sandbox, change: &str, reason: &str, cause: &str) -> Result<()> {
    let pods = sandbox.broker_uids()?;
    let kept = || {
        Ok::<_, anyhow::Error>(sandbox.broker_uids()?.iter().filter(|it| pods.contains(it)).count())
    };
    sandbox.patch_spec("mrc/demo", change)?;
    let message = sandbox.await_reason("mrc/demo", reason)?;
    ensure!(message.contains(cause), "{message}");
    sandbox.await_cluster_passes(2)?;
    assert_eq!(kept()?, 2);
    sandbox.patch_spec("mrc/demo", "image: null, podTemplate: null")?;
    sandbox.await_ready("mrc/demo")?;
    assert_eq!(kept()?, 2);
    Ok(())
}

/// The topic with one replica does not stand in the way.
fn restart_on_request(sandbox: &Sandbox) -> Result<()> {
    sandbox.roll(|| sandbox.annotate_cluster("restart=today"))?;
    sandbox.await_event("demo", "NoSpareReplica")?;
    assert_eq!(sandbox.get("mrc/demo")?["status"]["lastRestart"], "today");
    let pods = sandbox.broker_uids()?;
    sandbox.annotate_cluster("restart-")?;
    sandbox.await_cluster_passes(3)?;
    assert_eq!(sandbox.broker_uids()?, pods);
    Ok(())
}

fn hold(sandbox: &Sandbox) -> Result<()> {
    sandbox.annotate_cluster("hold=1")?;
    sandbox.await_reason("mrc/demo", "BrokerHeld")?;
    let pods = sandbox.broker_uids()?;
    sandbox.await_status(0, json!({"activeBrokers": 2}))?;
    wait::until("a command to run in the held pod", || sandbox.millrace(&pod(1), "--version"))?;
    // It comes back with another address, which its peers must look up again.
    sandbox.delete("service/demo-broker-1")?;
    sandbox.annotate_cluster("hold-")?;
    sandbox.await_ready("mrc/demo")?;
    assert_eq!(sandbox.broker_uids()?, pods);
    Ok(())
}

#[test]
fn after_an_upgrade_of_the_operator_clusters_roll_one_at_a_time() -> Result<()> {
    const NAMES: [&str; 2] = ["east", "west"];
    sandbox::operated("turns", |sandbox| {
        for name in NAMES {
            sandbox.apply(manifest("Cluster", name, "storage: {size: 1Gi}"))?;
        }
        for name in NAMES {
            // A second budget makes Kubernetes refuse the eviction. It comes after the pod is ready,
            // since a change to a pod is counted in only one of its budgets.
            sandbox.await_ready(&format!("mrc/{name}"))?;
            let budget = format!(
                "create pdb {name} --selector=millrace.dev/cluster={name} --min-available=1"
            );
            sandbox.ask(&budget).read()?;
        }
        sandbox.install_operator(&[&format!("image.tag={NEXT_IMAGE_TAG}")])?;
        let [first, second] = wait::until("a Cluster to take the turn", || {
            let has_turn = |name| {
                Ok::<_, anyhow::Error>(
                    sandbox.get(&format!("mrc/{name}"))?["status"]["upgrading"] == true,
                )
            };
            let [east, west] = NAMES;
            let turns = [has_turn(east)?, has_turn(west)?];
            ensure!(turns[0] != turns[1], "their turns are {turns:?}");
            Ok(if turns[0] { [east, west] } else { [west, east] })
        })?;
        let is_upgraded = |name| {
            let pod = sandbox.get(&format!("pod/{name}-broker-0"))?;
            let image = format!("{IMAGE_REPOSITORY}:{NEXT_IMAGE_TAG}");
            Ok::<_, anyhow::Error>(pod["spec"]["containers"][0]["image"] == image)
        };
        sandbox.delete(&format!("pdb/{second}"))?;
        sandbox.await_cluster_passes(4)?;
        let message = sandbox.await_reason(&format!("mrc/{second}"), "AwaitingTurn")?;
        ensure!(message.contains(first) && !is_upgraded(second)?, "{message}");

        sandbox.delete(&format!("pdb/{first}"))?;
        for name in [first, second] {
            sandbox.await_ready(&format!("mrc/{name}"))?;
            assert!(is_upgraded(name)?);
        }
        Ok(())
    })
}
