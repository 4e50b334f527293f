//! Controlled shutdown, from `millrace drain` and from SIGTERM.

use std::process::{Command, Output};

use millrace_testkit::Signal;
use millrace_wire::messages::produce::ProduceRequest;

use super::Cluster;
use super::failover::{SPREAD, under_load};
use crate::fixture::*;

/// A stop that waited out its retries would outlast the test's patience.
const ENDLESS_RETRIES: &str = "controlled.shutdown.max.retries=1000";

/// A frozen follower stays in sync.
const PATIENT: [&str; 2] = ["broker.session.timeout.ms=600000", "replica.lag.time.max.ms=600000"];

fn drain(broker: &Broker) -> Output {
    Command::new(binary())
        .args(["drain", "--http", &broker.host().http().to_string()])
        .output()
        .unwrap()
}

#[test]
fn a_rolling_restart_moves_leaders_and_the_controller_first_and_leaders_return() {
    let (mut cluster, writer) = under_load(&[], &[]);
    for id in 0..3 {
        cluster.stop(id);
        let log = cluster[id].log();
        assert!(log.contains("handed over its leaderships moved=1 without_successor=0"), "{log}");
        writer.await_progress();
        cluster.restart(id);
        assert_eq!(cluster[id].status()["recovery"]["clean"], true);
        cluster.await_whole();
    }
    writer.verify(&cluster);
}

#[test]
fn a_drained_controller_stays_up_leads_nothing_and_points_to_the_new_leader() {
    let (mut cluster, writer) = under_load(&[], &[]);
    let id = cluster.controller();
    let partition = cluster.at(id, id);
    for _twice in 0..2 {
        assert!(drain(&cluster[id]).status.success());
        let status = cluster[id].status();
        assert_eq!(
            (&status["state"], &status["leaderships"]),
            (&"PendingControlledShutdown".into(), &0.into())
        );
        assert_eq!(
            (&status["activeController"], cluster[id].get("/readyz").status),
            (&false.into(), 503)
        );
    }
    let successor = SPREAD[id as usize][1];
    let produced = partition.client.send(&partition.produce_request(batch(&["x"])));
    let result = &produced.responses[0].partition_responses[0];
    assert_eq!(
        (result.error_code, result.current_leader.leader_id),
        (ErrorCode::NOT_LEADER_OR_FOLLOWER, successor)
    );
    assert_eq!(
        produced.node_endpoints[0].host,
        cluster[successor].host().kafka().ip().to_string().as_str()
    );
    assert_eq!(partition.fetch(0).current_leader.leader_id, successor);

    // It has every record, and is barred from the ISRs all the same.
    writer.await_progress();
    cluster.await_out_of_sync(id);
    cluster.stop(id);
    cluster.restart(id);
    writer.verify(&cluster);
}

#[test]
fn a_planned_stop_loses_no_write_that_acks_1_acknowledged() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.create(&SPREAD[..1], &[]);
    let partition = cluster.at(0, 0);
    let request = ProduceRequest { acks: 1, ..partition.produce_request(sized(10_000)) };
    let acknowledged = std::thread::scope(|scope| {
        let writing = scope.spawn(|| {
            let offsets = std::iter::repeat_with(|| {
                partition.client.send(&request).responses[0].partition_responses[0].base_offset
            });
            offsets.take(20_000).take_while(|&offset| offset >= 0).count()
        });
        until("some writes", || cluster[0].metric("millrace_kafka_appended_records_total") > 10.0);
        assert!(drain(&cluster[0]).status.success());
        writing.join().unwrap()
    });
    cluster.stop(0);
    cluster.await_all("the next leader", |partition| partition.leader_id == 1);
    assert!(cluster.at(1, 0).write(&["next"]) >= acknowledged as i64);
}

/// Writes more with `acks=1` than the sockets to a frozen follower hold, and returns the end.
fn outrun_followers(partition: &Partition) -> i64 {
    const RECORDS: i64 = 60;
    let request = ProduceRequest { acks: 1, ..partition.produce_request(sized(500_000)) };
    for offset in 0..RECORDS {
        let response = partition.client.send(&request);
        assert_eq!(response.responses[0].partition_responses[0].base_offset, offset);
    }
    RECORDS
}

#[test]
fn a_drain_passes_over_a_slow_follower_for_one_that_has_every_write() {
    let mut cluster = Cluster::start(4, &PATIENT);
    cluster.create(&[&[1, 3, 2]], &[]);
    cluster.freeze(3);
    let end = outrun_followers(&cluster.at(1, 0));
    assert!(drain(&cluster[1]).status.success());
    cluster.thaw(3);
    let leader = cluster.await_all("the next leader", |it| it.leader_id != 1)[0].leader_id;
    assert_eq!((leader, cluster.at(leader, 0).write(&["next"])), (2, end));
}

#[test]
fn a_drain_fails_while_no_follower_has_every_write_also_under_the_minimum() {
    let overrides = [PATIENT[0], PATIENT[1], "controlled.shutdown.max.retries=1"];
    let mut cluster = Cluster::start(5, &overrides);
    cluster.create(&[&[1, 3, 4]], &["min.insync.replicas=3"]);
    cluster.stop(4);
    cluster.await_out_of_sync(4);
    cluster.freeze(3);
    let end = outrun_followers(&cluster.at(1, 0));
    let failed = String::from_utf8(drain(&cluster[1]).stderr).unwrap();
    assert!(failed.contains("no in-sync follower has all") && failed.contains("run drain again"));
    assert!(!cluster[1].log().contains("stopping without"));
    assert_eq!(cluster[1].status()["leaderships"], 1);

    cluster.thaw(3);
    until("the follower to catch up", || cluster.stored(3, 0).len() == cluster.stored(1, 0).len());
    let drained = String::from_utf8(drain(&cluster[1]).stdout).unwrap();
    assert!(
        drained.contains("1 leaderships moved, 0 left with no successor, 1 partitions left under")
    );
    cluster.await_all("the next leader", |partition| partition.leader_id == 3);
    let partition = cluster.at(3, 0);
    let request = ProduceRequest { acks: 1, ..partition.produce_request(batch(&["next"])) };
    assert_eq!(
        partition.client.send(&request).responses[0].partition_responses[0].base_offset,
        end
    );
}

#[test]
fn sigterm_hands_over_to_a_slow_follower_in_the_end_and_says_what_that_costs() {
    let overrides = [PATIENT[0], PATIENT[1], "controlled.shutdown.max.retries=0"];
    let mut cluster = Cluster::start(4, &overrides);
    cluster.create(&[&[1, 3]], &[]);
    cluster.freeze(3);
    outrun_followers(&cluster.at(1, 0));
    cluster.stop(1);
    let log = cluster[1].log();
    assert!(log.contains("acks=1 acknowledged may be lost") && log.contains("moved=1"), "{log}");
}

#[test]
fn a_drain_needs_one_attempt_though_the_controller_has_just_frozen() {
    let mut cluster = Cluster::start(3, &["controlled.shutdown.max.retries=0"]);
    let controller = cluster.controller();
    cluster.freeze(controller);
    let drained = drain(&cluster[(controller + 1) % 3]);
    assert!(drained.status.success(), "{drained:?}");
}

#[test]
fn all_brokers_stop_at_once_without_waiting_and_come_back_with_nothing_in_doubt() {
    let (mut cluster, writer) = under_load(&[ENDLESS_RETRIES], &[]);
    cluster.signal_all(Signal::TERM);
    cluster.start_all();
    writer.verify(&cluster);
    for status in cluster.all().map(Broker::status) {
        assert_eq!(
            (&status["recovery"]["clean"], &status["possibleLosses"]),
            (&true.into(), &0.into())
        );
    }
}

#[test]
fn the_last_broker_of_three_stops_at_once_and_says_why() {
    let mut cluster = Cluster::start(3, &[ENDLESS_RETRIES]);
    cluster.create(SPREAD, &[]);
    cluster.kill(0);
    cluster.kill(1);
    let drained = drain(&cluster[2]);
    assert_eq!(drained.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&drained.stderr).contains("too few of the quorum's voters"));
    cluster.stop(2);
}

#[test]
fn a_single_broker_drains_at_once_serves_until_it_stops_and_leads_again() {
    let (mut broker, client) = start(&[ENDLESS_RETRIES]);
    let partition = client.create("t", 1, &[]);
    let drained = drain(&broker);
    assert!(
        String::from_utf8_lossy(&drained.stdout)
            .contains("0 leaderships moved, 1 left with no successor")
    );
    partition.write(&["after the drain"]);
    broker.restart();
    assert_eq!(partition.via(&broker).read_all(), ["after the drain"]);
    assert_eq!(broker.status()["possibleLosses"], 0);
}

#[test]
fn with_controlled_shutdown_off_a_broker_just_stops() {
    let (mut broker, _) = start(&["controlled.shutdown.enable=false"]);
    assert!(drain(&broker).status.success());
    assert_eq!(broker.status()["state"], "Running");
    broker.stop();
    assert!(!broker.log().contains("PendingControlledShutdown"));
}

#[test]
fn drain_without_a_broker_names_the_address() {
    let broker = Broker::standalone(binary());
    let drained = drain(&broker);
    assert_eq!(drained.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&drained.stderr).contains(&broker.host().http().to_string()));
}
