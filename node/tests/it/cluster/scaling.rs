//! Growing and shrinking a cluster without Kubernetes, and what it says of stopping a broker.

use std::process::Command;

use serde_json::{Value, json};

use super::{Cluster, Writer};
use crate::fixture::*;

/// Standard output, or after a failure standard error.
fn run(cluster: &Cluster, line: &str) -> Result<String, String> {
    let brokers = cluster[cluster.up()[0]].host().kafka().to_string();
    let output = Command::new(binary())
        .args(line.split(' '))
        .env("MILLRACE_BROKERS", brokers)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn counts(cluster: &Cluster, key: &str) -> Vec<Value> {
    cluster.up().into_iter().map(|id| cluster[id].status()[key].clone()).collect()
}

#[test]
fn a_new_broker_gets_its_share_and_gives_it_back_under_load() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.create(&[&[0, 1], &[1, 2], &[2, 0], &[0, 1], &[1, 2], &[2, 0], &[0, 1], &[1, 2]], &[]);
    let new = cluster.add();
    cluster.list(new, &[0, 1, 2, new]);
    cluster.restart(new);
    let writer = Writer::start(&cluster);
    let plan: Value =
        run(&cluster, "cluster rebalance --dry-run -o json").unwrap().parse().unwrap();
    assert!(plan["partitions"][0]["replicas"].is_array() && cluster[new].status()["replicas"] == 0);
    run(&cluster, "cluster rebalance").unwrap();
    until("an even load", || {
        counts(&cluster, "replicas") == [4; 4] && counts(&cluster, "leaderships") == [2; 4]
    });
    assert_eq!(run(&cluster, "cluster rebalance").unwrap(), "Nothing needs to move.\n");

    assert!(run(&cluster, "cluster unregister 3").unwrap_err().contains("--remove 3"));
    assert!(
        run(&cluster, "cluster rebalance --remove 1,2,3")
            .unwrap_err()
            .contains("topic t has 2 replicas")
    );
    run(&cluster, "cluster rebalance --remove 3").unwrap();
    run(&cluster, "topic create later -p 8").unwrap();
    assert_eq!(run(&cluster, "cluster unregister 3").unwrap(), "broker 3: unregistered\n");
    cluster.stop(new);
    writer.verify(&cluster);
}

#[test]
fn three_brokers_become_one_that_is_not_the_controller_and_then_three_again() {
    let mut cluster = Cluster::start(3, &QUICK_COORDINATORS);
    let stays = (cluster.controller() + 1) % 3;
    let others = [(stays + 1) % 3, (stays + 2) % 3];
    cluster.create(&[&[0], &[1], &[2]], &[]);
    run(&cluster, "consume t --until-end --group g").unwrap();
    let writer = Writer::start(&cluster);
    run(&cluster, &format!("cluster rebalance --remove {},{}", others[0], others[1])).unwrap();
    until("the votes to move", || {
        cluster[stays].status()["voters"] == json!([stays]) && cluster.controller() == stays
    });
    run(&cluster, &format!("cluster unregister {} {}", others[0], others[1])).unwrap();
    others.iter().for_each(|&id| cluster.stop(id));
    writer.await_progress();
    assert_eq!(cluster[stays].status()["replicas"], 6);

    cluster.start_all();
    assert_eq!(run(&cluster, "cluster rebalance").unwrap(), "Nothing needs to move.\n");
    run(&cluster, &format!("cluster rebalance --restore {},{}", others[0], others[1])).unwrap();
    until("three voters and internal replicas", || {
        cluster[stays].status()["voters"] == json!([0, 1, 2])
            && counts(&cluster, "replicas") == [4; 3]
    });
    writer.verify(&cluster);
}

#[test]
fn one_key_throttles_every_move_and_no_replica_that_is_in_sync() {
    let cluster = Cluster::start(3, &[]);
    cluster.create(&[&[0, 1]], &["min.insync.replicas=2"]);
    let partition = cluster.at(0, 0);
    (0..40).for_each(|_| _ = partition.produce(sized(100_000)).unwrap());
    run(&cluster, "cluster reassign t --to 0,2 --throttle 1000 --no-wait").unwrap();
    until("the first records to arrive", || !cluster.stored(2, 0).is_empty());
    (0..40).for_each(|_| _ = partition.produce(sized(100_000)).unwrap());
    assert!(cluster.stored(2, 0).len() < 1_000_000);
    run(&cluster, "cluster reassign --throttle 0").unwrap();
    cluster.await_all("the move to end", |it| it.replica_nodes == [0, 2]);
}

#[test]
fn a_broker_says_what_its_stop_would_stall() {
    let mut cluster = Cluster::start(4, &["min.insync.replicas=2"]);
    cluster.create(&[&[0, 1, 3]], &[]);
    run(&cluster, "topic create lone -p 4 --replicas 1").unwrap();
    let risks = |cluster: &Cluster, id| {
        let status = cluster[id].status();
        json!([status["safeToStop"], status["stopWouldStall"]])
    };
    until("the lone replicas", || {
        cluster[0].status()["stopAlwaysStalls"].to_string().contains("partition lone-")
    });
    assert_eq!(risks(&cluster, 0), json!([true, null]));
    cluster.stop(3);
    until("the partition to be at risk", || risks(&cluster, 0) == json!([false, "partition t-0"]));
    assert_eq!(risks(&cluster, 2), json!([true, null]));
    cluster.restart(3);
    cluster.stop(2);
    until("the quorum to be at risk", || {
        risks(&cluster, 0) == json!([false, "the metadata quorum"])
    });
}

#[test]
fn the_log_level_and_the_defaults_of_new_topics_change_live() {
    let cluster = Cluster::start(2, &[]);
    cluster.client().set(
        (BROKER, ""),
        &["log.level=debug", "default.replication.factor=2", "num.partitions=3"],
    );
    (0..2).for_each(|id| cluster.await_log(id, "log.level has changed"));
    run(&cluster, "topic create t").unwrap();
    assert_eq!(cluster.await_all("two replicas", |it| it.replica_nodes.len() == 2).len(), 3);
}

#[test]
fn a_broker_in_a_pod_waits_for_its_place_and_then_takes_it() {
    let mut cluster = Cluster::planned(1, &[]);
    let (broker, listeners) = (&mut cluster[0], "PLAINTEXT://inside:1".to_owned());
    let (file, http) = (broker.folder().join("placement"), broker.host().http());
    let place = |place: Value| {
        std::fs::write(file.with_extension("new"), json!({"pod-0": place}).to_string()).unwrap();
        std::fs::rename(file.with_extension("new"), &file).unwrap();
    };
    place(json!({"awaiting": "an address"}));
    let mut command = broker.set("advertised.listeners", listeners).command();
    command.arg("--placement").arg(&file).envs([
        ("POD_NAME", "pod-0"),
        ("NODE_NAME", "n"),
        ("NODE_IP", "127.0.0.9"),
    ]);
    broker.spawn(command);
    broker
        .process()
        .await_that("the probes", || millrace_testkit::http::get(http, "/healthz").is_ok());
    assert_eq!(broker.get("/readyz").body, "waiting for an address\n");
    assert!(!broker.data_dir().exists());
    place(json!({"node": "n", "rack": "east", "advertise": {"PLAINTEXT": ":30000", "NEW": "x:1"}}));
    broker.await_ready();
    let status = broker.status();
    assert_eq!(
        [&status["rack"], &status["advertised"]],
        [&json!("east"), &json!({"PLAINTEXT": "127.0.0.9:30000"})]
    );
}
