//! Losing a broker loses no acknowledged record.

use millrace_testkit::Signal;

use super::{Cluster, Writer};
use crate::fixture::*;

/// Each broker leads one partition.
pub(super) const SPREAD: &[&[i32]] = &[&[0, 1, 2], &[1, 2, 0], &[2, 0, 1]];

pub(super) fn under_load(overrides: &[&str], configs: &[&str]) -> (Cluster, Writer) {
    let cluster = Cluster::start(3, &[&["min.insync.replicas=2"], overrides].concat());
    cluster.create(SPREAD, configs);
    let writer = Writer::start(&cluster);
    (cluster, writer)
}

/// Takes out a leader that is not the controller, and then the controller.
fn survives(fail: fn(&mut Cluster, i32), mend: fn(&mut Cluster, i32)) {
    let (mut cluster, writer) = under_load(&[], &[]);
    for past_controller in [1, 0] {
        let victim = (cluster.controller() + past_controller) % 3;
        fail(&mut cluster, victim);
        writer.await_progress();
        cluster.await_out_of_sync(victim);
        mend(&mut cluster, victim);
        cluster.await_whole();
        writer.await_progress();
    }
    writer.verify(&cluster);
}

#[test]
fn writes_survive_sigkill_of_a_leader_and_of_the_controller() {
    survives(Cluster::kill, Cluster::restart);
}

#[test]
fn writes_survive_sigstop_of_a_leader_and_of_the_controller() {
    survives(Cluster::freeze, Cluster::thaw);
}

#[test]
fn each_broker_in_turn_comes_back_on_an_empty_disk_and_copies_everything() {
    let (mut cluster, writer) = under_load(&[], &[]);
    let cluster_id = cluster[0].status()["clusterId"].clone();
    for id in 0..3 {
        cluster.kill(id);
        cluster.wipe(id);
        cluster.restart(id);
        let status = cluster[id].status();
        assert_eq!(
            (&status["clusterId"], &status["voters"]),
            (&cluster_id, &serde_json::json!([0, 1, 2]))
        );
        writer.await_progress();
    }
    writer.verify(&cluster);
}

#[test]
fn a_leader_that_lost_its_tail_does_not_lead_until_it_has_it_again() {
    let (mut cluster, writer) = under_load(&[], &[]);
    cluster.kill(0);
    let segment = std::fs::File::options().write(true).open(&segments(&cluster[0])[0]).unwrap();
    segment.set_len(segment.metadata().unwrap().len() / 2).unwrap();
    cluster.restart(0);
    writer.verify(&cluster);
}

#[test]
fn after_all_are_killed_at_once_the_longest_log_leads() {
    let (mut cluster, writer) = under_load(&[], &["flush.messages=1"]);
    cluster.signal_all(Signal::KILL);
    // The preferred leader of the first partition has the shortest log.
    std::fs::remove_dir_all(cluster[0].data_dir().join("t-0")).unwrap();
    cluster.start_all();
    writer.verify(&cluster);
}

#[test]
fn a_deposed_leader_drops_what_only_it_had() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.create(&[&[0, 1]], &[]);
    let partition = cluster.at(0, 0);
    partition.write(&["everywhere"]);
    cluster.freeze(1);
    let mut request = partition.produce_request(batch(&["only on the leader"]));
    request.acks = 1;
    assert_eq!(partition.client.send(&request).responses[0].partition_responses[0].base_offset, 1);
    // The frozen follower has the record in its socket, and must not get to read it.
    cluster.kill(0);
    cluster.kill(1);
    cluster.launch(1);
    cluster[1].await_ready();
    cluster.await_all("no leader", |partition| partition.leader_id == -1);
    cluster.elect_uncleanly();
    cluster.await_all("the follower to lead", |partition| partition.leader_id == 1);
    cluster.at(1, 0).write(&["after"]);

    cluster.restart(0);
    cluster.await_equal_replicas();
    assert_eq!(cluster.at(0, 0).read_all(), ["everywhere", "after"]);
    assert!(cluster[0].log().contains("dropped records that the leader does not have"));
}

#[test]
fn a_retry_after_a_failover_gets_its_first_offset() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.create(&SPREAD[..1], &[]);
    let producer = cluster.client().producer_id();
    let batches: Vec<_> = (0..5).map(|nth| sequenced(producer, 0, nth, &["x"])).collect();
    batches.iter().for_each(|batch| _ = cluster.at(0, 0).produce(batch.clone()).unwrap());
    cluster.kill(0);
    cluster.await_all("the next leader", |partition| partition.leader_id == 1);
    let leader = cluster.at(1, 0);
    let offsets: Vec<_> = batches.into_iter().map(|batch| leader.produce(batch).unwrap()).collect();
    assert_eq!((offsets, leader.offset(LATEST)), (vec![0, 1, 2, 3, 4], 5));
}

#[test]
fn a_lone_replica_on_a_new_disk_leads_only_by_order() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.create(&[&[2]], &[]);
    cluster.at(2, 0).write(&["gone"]);
    cluster.kill(2);
    cluster.wipe(2);
    cluster.restart(2);
    assert_eq!(cluster[2].status()["offlinePartitions"], 1);
    cluster.elect_uncleanly();
    cluster.await_whole();
    assert_eq!(cluster.at(2, 0).write(&["new"]), 0);
    let reported: u64 =
        cluster.all().map(|broker| broker.status()["possibleLosses"].as_u64().unwrap()).sum();
    assert_eq!(reported, 1);
}
