//! Moving replicas and leaders on request.

use millrace_wire::messages::{
    alter_partition_reassignments as alter, describe_log_dirs, list_partition_reassignments as list,
};

use super::{Cluster, Writer};
use crate::fixture::*;

/// Moves the first partition of `t`, or cancels its move.
fn reassign(cluster: &Cluster, replicas: Option<&[i32]>) -> ErrorCode {
    let partitions =
        vec![alter::RequestPartition { partition_index: 0, replicas: replicas.map(Vec::from) }];
    let topics = vec![alter::RequestTopic { name: "t".into(), partitions }];
    let response = cluster
        .client()
        .send(&alter::AlterPartitionReassignmentsRequest { topics, ..Default::default() });
    response.responses[0].partitions[0].error_code
}

/// The replicas that are being added, and those being removed.
fn in_progress(cluster: &Cluster) -> Option<(Vec<i32>, Vec<i32>)> {
    let response = cluster.client().send(&list::ListPartitionReassignmentsRequest::default());
    assert_eq!(response.error_code, ErrorCode::NONE);
    response.topics.first().map(|topic| {
        (topic.partitions[0].adding_replicas.clone(), topic.partitions[0].removing_replicas.clone())
    })
}

fn size(cluster: &Cluster, id: i32) -> Option<i64> {
    let response =
        Client::of(&cluster[id]).send(&describe_log_dirs::DescribeLogDirsRequest { topics: None });
    assert!(response.results[0].usable_bytes > 0);
    response.results[0].topics.first().map(|topic| topic.partitions[0].partition_size)
}

/// A partition on brokers 2 and 3 of five, whose copy to broker 4 has begun and would take an hour.
fn crawling_move(side: &str) -> Cluster {
    let cluster = Cluster::start(5, &[]);
    cluster.create(&[&[3, 2]], &[&format!("{side}.replication.throttled.replicas=*")]);
    let partition = cluster.at(3, 0);
    (0..40).for_each(|_| _ = partition.produce(sized(100_000)).unwrap());
    let throttled = if side == "leader" { "3" } else { "4" };
    Client::of(&cluster[throttled.parse().unwrap()])
        .set((BROKER, throttled), &[&format!("{side}.replication.throttled.rate=1000")]);
    assert_eq!(reassign(&cluster, Some(&[3, 4])), ErrorCode::NONE);
    until("the first records to arrive", || size(&cluster, 4) > Some(0));
    // The replica that is in sync is not held back, or this would not be acknowledged.
    partition.write(&["meanwhile"]);
    assert_eq!(in_progress(&cluster), Some((vec![4], vec![2])));
    assert!(size(&cluster, 4) < size(&cluster, 3));
    cluster
}

#[test]
fn a_partition_moves_to_other_brokers_under_load_and_leaves_nothing_behind() {
    let cluster = Cluster::start(4, &["min.insync.replicas=2"]);
    cluster.create(&[&[0, 1]], &[]);
    let writer = Writer::start(&cluster);
    assert_eq!(reassign(&cluster, Some(&[2, 3])), ErrorCode::NONE);
    cluster.await_all("the move", |partition| partition.replica_nodes == [2, 3]);
    until("the old replicas to go", || {
        (0..2).all(|id| !cluster[id].data_dir().join("t-0").exists())
    });
    writer.await_progress();
    assert_eq!(reassign(&cluster, Some(&[0, 1, 2])), ErrorCode::NONE);
    cluster.await_all("the move back", |partition| partition.replica_nodes == [0, 1, 2]);
    writer.verify(&cluster);
}

#[test]
fn a_throttled_move_outlives_its_controller_and_ends_once_the_throttle_is_lifted() {
    let mut cluster = crawling_move("leader");
    let controller = cluster.controller();
    cluster.kill(controller);
    cluster.controller();
    assert_eq!(in_progress(&cluster), Some((vec![4], vec![2])));
    cluster.client().set((TOPIC, "t"), &["leader.replication.throttled.replicas"]);
    cluster.await_all("the move", |partition| partition.replica_nodes == [3, 4]);
    cluster.await_equal_replicas();
    assert_eq!(in_progress(&cluster), None);
}

#[test]
fn a_move_that_its_follower_throttles_can_be_cancelled() {
    let cluster = crawling_move("follower");
    assert_eq!(reassign(&cluster, None), ErrorCode::NONE);
    cluster.await_all("the old replicas", |partition| partition.replica_nodes == [3, 2]);
    until("the half copy to go", || {
        size(&cluster, 4).is_none() && !cluster[4].data_dir().join("t-0").exists()
    });
    assert_eq!(reassign(&cluster, None), ErrorCode::NO_REASSIGNMENT_IN_PROGRESS);
    assert_eq!(reassign(&cluster, Some(&[3, 9])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
}

#[test]
fn without_automatic_rebalancing_a_preferred_leader_returns_on_request() {
    let mut cluster = Cluster::start(3, &["auto.leader.rebalance.enable=false"]);
    cluster.create(&[&[2, 1]], &[]);
    assert_eq!(cluster.elect(0), ErrorCode::ELECTION_NOT_NEEDED);
    cluster.stop(2);
    assert_eq!(cluster.elect(0), ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    cluster.restart(2);
    assert_eq!(
        cluster.await_all("both to be in sync", |partition| partition.isr_nodes.len() == 2)[0]
            .leader_id,
        1
    );
    assert_eq!(cluster.elect(0), ErrorCode::NONE);
    cluster.await_whole();
}
