//! What brokers say of a cluster that is in trouble, and of its changes.

use millrace_testkit::Signal;
use serde_json::json;

use super::Cluster;
use super::failover::SPREAD;
use crate::fixture::*;

#[test]
fn without_a_majority_a_broker_names_the_missing_voters_and_no_controller() {
    let mut cluster = Cluster::start(3, &[]);
    let controller = cluster.controller();
    let (frozen, left) = ((controller + 1) % 3, (controller + 2) % 3);
    cluster.freeze(frozen);
    cluster.kill(controller);
    cluster.await_log(
        left,
        &format!("broker {frozen} ({} is silent)", cluster[frozen].host().controller()),
    );
    assert!(cluster[left].log().contains(&format!("broker {controller} (")));
    let status = cluster[left].status();
    assert_eq!(status["controllerId"], json!(null));
    assert!(status["heartbeatAgeMs"].as_u64() > Some(0));
    assert!(cluster[left].metric("millrace_heartbeat_age_seconds") > 0.0);
    cluster.thaw(frozen);
    until("a controller", || cluster[left].status()["controllerId"].is_number());
}

#[test]
fn partitions_without_a_leader_name_the_broker_that_they_wait_for() {
    let mut cluster = Cluster::start(3, &["min.insync.replicas=3"]);
    cluster.create(SPREAD, &[]);
    cluster.signal_all(Signal::KILL);
    (0..2).for_each(|id| cluster.launch(id));
    cluster.await_log(0, "have no leader, and wait for brokers [2] partitions=3");
    assert_eq!(cluster[0].status()["awaitedBrokers"], json!([2]));
    cluster.restart(2);
    cluster.await_log(0, "every partition has a leader again");
    assert_eq!(cluster[0].status()["awaitedBrokers"], json!([]));
}

#[test]
fn the_controller_logs_a_planned_restart_and_warns_of_nothing() {
    let mut cluster = Cluster::start(2, &[]);
    cluster.stop(1);
    for event in ["registered a broker", "unfenced a broker", "drained a broker", "has stopped"] {
        cluster.await_log(0, &format!("{event} broker=1"));
    }
    assert!(!cluster[0].log().contains(" fenced a broker"));
}

#[test]
fn only_a_broker_with_peers_is_told_to_replace_a_directory_that_lost_its_metadata() {
    for (size, advised) in [(1, false), (2, true)] {
        let mut cluster = Cluster::start(size, &[]);
        cluster.stop(0);
        std::fs::remove_dir_all(cluster[0].data_dir().join("metadata")).unwrap();
        cluster.launch(0);
        assert_eq!(cluster[0].process().wait().code(), Some(1));
        let log = cluster[0].log();
        assert_eq!((log.contains("restore it"), log.contains("aside")), (true, advised));
    }
}
