//! Brokers that change their addresses, and lists of peers that are out of date.

use millrace_testkit::Signal;

use super::Cluster;
use super::failover::SPREAD;
use crate::fixture::*;

fn with_a_record() -> Cluster {
    let cluster = Cluster::start(3, &["min.insync.replicas=2"]);
    cluster.create(SPREAD, &[]);
    cluster.at(0, 0).write(&["before"]);
    cluster
}

fn assert_works(cluster: &Cluster) {
    cluster.await_whole();
    let partition = cluster.at(0, 0);
    partition.write(&["after"]);
    assert_eq!(partition.read_all(), ["before", "after"]);
    cluster.await_equal_replicas();
}

#[test]
fn a_broker_rejoins_at_a_new_address_that_only_its_own_file_has() {
    let mut cluster = with_a_record();
    let id = (cluster.controller() + 2) % 3;
    cluster.stop(id);
    let _old = cluster[id].change_address();
    cluster.list(id, &[0, 1, 2]);
    cluster.restart(id);
    assert_works(&cluster);
}

#[test]
fn a_cluster_comes_back_with_every_address_changed_though_the_old_ones_are_silent() {
    let mut cluster = with_a_record();
    cluster.signal_all(Signal::TERM);
    let old = [0, 1, 2].map(|id| cluster[id].change_address());
    let _silent = old.each_ref().map(|old| std::net::TcpListener::bind(old.controller()).unwrap());
    (0..3).for_each(|id| cluster.list(id, &[0, 1, 2]));
    cluster.start_all();
    assert_works(&cluster);
}

#[test]
fn a_listener_that_its_own_entry_in_the_list_misses_is_refused_unless_that_is_advertised() {
    let mut cluster = Cluster::planned(1, &[]);
    let old = cluster[0].change_address();
    let (listed, bound) =
        (old.controller().to_string(), cluster[0].host().controller().to_string());
    assert_refused(cluster[0].command(), &["controller.quorum.voters", &listed, &bound]);
    cluster[0].set("advertised.listeners", format!("CONTROLLER://{listed}"));
    cluster.restart(0);
}

#[test]
fn a_founder_that_lists_only_itself_is_warned_and_its_second_cluster_is_reported() {
    const WARNING: &str = "would form a second cluster";
    let mut cluster = Cluster::start(1, &[]);
    for _ in 0..2 {
        let id = cluster.add();
        cluster.restart(id);
    }
    cluster.await_log(0, WARNING);
    until("three voters", || (1..3).all(|id| cluster[id].status()["redundant"] == true));
    assert!(!cluster[1].log().contains(WARNING));
    cluster.stop(0);
    cluster.wipe(0);
    cluster.restart(0);
    until("a report", || {
        (1..3).any(|id| cluster[id].log().contains("answers for another cluster"))
    });
}
