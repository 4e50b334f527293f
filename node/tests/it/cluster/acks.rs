//! What an acknowledgement waits for, and what consumers may see meanwhile.

use bytes::Bytes;
use millrace_wire::messages::produce::ProduceRequest;

use super::Cluster;
use crate::fixture::*;

/// No broker is fenced for being silent, so a frozen one stays in its ISRs.
const PATIENT: &str = "broker.session.timeout.ms=600000";

fn with_acks(partition: &Partition, acks: i16, batch: Bytes) -> ProduceRequest {
    ProduceRequest { acks, ..partition.produce_request(batch) }
}

fn send(partition: &Partition, request: &ProduceRequest) -> ErrorCode {
    partition.client.send(request).responses[0].partition_responses[0].error_code
}

/// Three brokers, and `t` on the controller as leader and one follower.
fn leader_and_follower(overrides: &[&str], configs: &[&str]) -> (Cluster, i32, i32) {
    let cluster = Cluster::start(3, overrides);
    let leader = cluster.controller();
    let follower = (leader + 1) % 3;
    cluster.create(&[&[leader, follower]], configs);
    cluster.at(leader, 0).write(&["first"]);
    (cluster, leader, follower)
}

#[test]
fn acks_all_and_consumers_wait_for_the_whole_isr_and_acks_1_does_not() {
    let (mut cluster, leader, follower) = leader_and_follower(&[PATIENT], &[]);
    let partition = cluster.at(leader, 0);
    cluster.freeze(follower);
    assert_eq!(send(&partition, &with_acks(&partition, 1, batch(&["one"]))), ErrorCode::NONE);
    let impatient =
        ProduceRequest { timeout_ms: 100, ..partition.produce_request(batch(&["all"])) };
    assert_eq!(send(&partition, &impatient), ErrorCode::REQUEST_TIMED_OUT);
    assert_eq!(partition.read_all(), ["first"]);

    let answer = partition.client.begin(&partition.produce_request(batch(&["patient"])));
    cluster.thaw(follower);
    assert_eq!(answer().responses[0].partition_responses[0].base_offset, 3);
    assert_eq!(partition.read_all(), ["first", "one", "all", "patient"]);
}

#[test]
fn under_the_minimum_nothing_commits_until_a_follower_is_back() {
    let (mut cluster, leader, follower) = leader_and_follower(&[], &["min.insync.replicas=2"]);
    let partition = cluster.at(leader, 0);
    cluster.freeze(follower);
    let stalled = partition.produce(batch(&["stalled"])).unwrap_err();
    assert!(
        [ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND, ErrorCode::NOT_ENOUGH_REPLICAS]
            .contains(&stalled),
        "{stalled}"
    );
    assert_eq!(partition.produce(batch(&["refused"])), Err(ErrorCode::NOT_ENOUGH_REPLICAS));
    assert_eq!(send(&partition, &with_acks(&partition, 1, batch(&["taken"]))), ErrorCode::NONE);
    assert_eq!(partition.read_all(), ["first"]);
    assert_eq!(cluster[leader].metric("millrace_under_min_isr_partitions"), 1.0);

    cluster.thaw(follower);
    until("the records to commit", || {
        partition.read_all().last().is_some_and(|last| last == "taken")
    });
    assert!(!partition.read_all().contains(&"refused".into()));
}

#[test]
fn a_follower_that_lags_leaves_the_isr_though_its_session_lives() {
    let (mut cluster, leader, follower) =
        leader_and_follower(&[PATIENT, "replica.lag.time.max.ms=500"], &[]);
    cluster.freeze(follower);
    cluster.at(leader, 0).write(&["without the follower"]);
    cluster.await_out_of_sync(follower);
    assert_eq!(cluster[leader].status()["activeBrokers"], 3);
    cluster.thaw(follower);
    cluster.await_equal_replicas();
}

#[test]
fn a_leader_that_hears_from_no_one_refuses_even_acks_1() {
    let (mut cluster, leader, follower) = leader_and_follower(&[], &[]);
    let partition = cluster.at(leader, 0);
    cluster.freeze(follower);
    cluster.freeze(3 - leader - follower);
    until("a refusal", || {
        send(&partition, &with_acks(&partition, 1, batch(&["x"])))
            == ErrorCode::NOT_LEADER_OR_FOLLOWER
    });
}

#[test]
fn writes_go_on_without_a_quorum_while_the_whole_isr_is_heard() {
    let mut cluster = Cluster::start(5, &["broker.session.timeout.ms=2000"]);
    cluster.create(&[&[3, 4]], &[]);
    let partition = cluster.at(3, 0);
    partition.write(&["first"]);
    (0..3).for_each(|voter| cluster.kill(voter));
    until("a session without a controller", || cluster[3].log().contains("no controller answered"));
    assert_eq!(partition.write(&["second"]), 1);
}

#[test]
fn deleted_records_are_gone_from_followers_and_a_new_replica_starts_inside_a_batch() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.create(&[&[0, 1]], &[]);
    let partition = cluster.at(0, 0);
    partition.write(&["a", "b"]);
    partition.write(&["c", "d", "e"]);
    assert_eq!(partition.delete_before(3), Ok(3));
    cluster.kill(1);
    cluster.wipe(1);
    cluster.restart(1);
    cluster.await_whole();
    partition.write(&["f"]);
    cluster.stop(0);
    cluster.await_all("the follower to lead", |partition| partition.leader_id == 1);
    let successor = cluster.at(1, 0);
    assert_eq!((successor.offset(EARLIEST), successor.offset(LATEST)), (3, 6));
    assert_eq!(successor.fetch(3).values(), ["c", "d", "e", "f"]);
    assert_eq!(successor.fetch(2).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
}

#[test]
fn retention_frees_the_followers_too_and_one_that_it_has_passed_starts_anew() {
    let mut cluster = Cluster::start(3, &["log.retention.check.interval.ms=50"]);
    cluster.create(&[&[0, 1, 2]], &["segment.bytes=1048576", "retention.bytes=1"]);
    let partition = cluster.at(0, 0);
    partition.write(&["early"]);
    cluster.stop(2);
    (0..3).for_each(|_| _ = partition.produce(sized(600_000)).unwrap());
    until("retention", || partition.offset(EARLIEST) == 3);
    cluster.restart(2);
    cluster.await_equal_replicas();
    assert!(cluster.stored(1, 0).len() < 700_000);
}

#[test]
fn an_idle_partition_stays_in_sync_and_shows_its_end_after_a_restart_of_all() {
    let mut cluster = Cluster::start(3, &["min.insync.replicas=2"]);
    cluster.create(&[&[0, 1, 2]], &[]);
    cluster.at(0, 0).write(&["a", "b"]);
    cluster.signal_all(millrace_testkit::Signal::KILL);
    cluster.start_all();
    cluster.await_whole();
    let partition = cluster.at(0, 0);
    until("the end", || {
        let found = partition.list_offset(LATEST);
        assert!(
            found.offset == 2 || found.error_code == ErrorCode::OFFSET_NOT_AVAILABLE,
            "{found:?}"
        );
        found.offset == 2
    });
}
