//! Racks decide where replicas and votes go, and where consumers read.

use millrace_wire::messages::create_topics::RequestTopic;
use millrace_wire::messages::fetch::{FetchRequest, ResponsePartition};

use super::Cluster;
use crate::fixture::*;

fn fetch_from(
    rack: &str,
    partition: &Partition,
    offset: i64,
    max_wait_ms: i32,
) -> ResponsePartition {
    let request = FetchRequest {
        rack_id: rack.into(),
        max_wait_ms,
        min_bytes: 1,
        ..partition.fetch_request(offset)
    };
    fetched(partition.client.send(&request)).remove(0)
}

#[test]
fn replicas_and_voters_are_spread_over_racks() {
    let racks = ["a", "a", "b", "c"];
    let mut cluster = Cluster::planned(4, &[]);
    (0..4).for_each(|id| _ = cluster[id].set("broker.rack", racks[id as usize]));
    cluster.start_all();
    let spread = |ids: &[i32]| {
        ["a", "b", "c"].iter().all(|rack| ids.iter().any(|&id| racks[id as usize] == *rack))
    };
    until("a voter in each rack", || {
        spread(&serde_json::from_value::<Vec<i32>>(cluster[3].status()["voters"].clone()).unwrap())
    });
    let topic = RequestTopic { replication_factor: 3, ..new_topic("t", 8, &[]) };
    assert_eq!(cluster.client().try_create(topic).error_code, ErrorCode::NONE);
    assert!(cluster.await_whole().iter().all(|partition| spread(&partition.replica_nodes)));
}

#[test]
fn a_consumer_reads_from_the_in_sync_replica_in_its_rack() {
    let mut cluster = Cluster::start(3, &["broker.rack=rack{}"]);
    cluster.create(&[&[0, 1, 2]], &[]);
    let (leader, follower) = (cluster.at(0, 0), cluster.at(2, 0));
    leader.write(&["a"]);
    let redirected = fetch_from("rack2", &leader, 0, TIMEOUT_MS);
    assert_eq!((redirected.preferred_read_replica, redirected.values().len()), (2, 0));
    for rack in ["rack0", "elsewhere"] {
        assert_eq!(fetch_from(rack, &leader, 0, 0).values(), ["a"]);
    }
    // The follower learns of the commit with no further write.
    assert_eq!(fetch_from("rack2", &follower, 0, TIMEOUT_MS).values(), ["a"]);
    assert_eq!(follower.fetch(0).error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    assert_eq!(fetch_from("rack2", &follower, 99, 0).error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);

    cluster.stop(2);
    cluster.await_out_of_sync(2);
    assert_eq!(fetch_from("rack2", &leader, 0, 0).values(), ["a"]);
}
