//! Kafka's tools for moving replicas and leaders, against three brokers.

use anyhow::Result;
use millrace_e2e::clients::Client;
use millrace_e2e::wait;
use serde_json::{Value, json};

use super::{assert_has, three_brokers, tool};

#[test]
fn kafkas_reassignment_election_and_log_dirs_commands_work() -> Result<()> {
    let brokers = three_brokers(&[("auto.leader.rebalance.enable", "false")]);
    let address = brokers[0].host().kafka();
    let run = |class, arguments: &str| tool(class, address, arguments);
    run("TopicCommand", "--create --topic t --replica-assignment 0:1")?;
    let records = ["k\tv\t".to_owned()];
    Client::Kcat.produce(address, "t", None, &records)?;

    let plan = brokers[0].folder().join("plan.json");
    let moves = json!([{"topic": "t", "partition": 0, "replicas": [2, 0]}]);
    std::fs::write(&plan, json!({"version": 1, "partitions": moves}).to_string())?;
    let reassign = |action| {
        let arguments = format!("--reassignment-json-file {} {action}", plan.display());
        run("reassign.ReassignPartitionsCommand", &arguments)
    };
    let configs = || run("ConfigCommand", "--describe --entity-type brokers --entity-name 2");
    assert_has(&reassign("--execute --throttle 1000000")?, &["Successfully started"]);
    assert_has(&configs()?, &["follower.replication.throttled.rate=1000000"]);
    wait::until("the move to end", || {
        let verified = reassign("--verify")?;
        anyhow::ensure!(verified.contains("t-0 is completed"), "{verified}");
        Ok(())
    })?;
    assert!(!configs()?.contains("throttled.rate"));
    for event in ["a move started", "a move ended"] {
        assert!(brokers.iter().any(|broker| broker.log().contains(event)), "{event}");
    }

    let elected =
        run("LeaderElectionCommand", "--election-type preferred --topic t --partition 0")?;
    assert_has(&elected, &["Successfully completed leader election"]);
    wait::until("the preferred leader", || {
        anyhow::ensure!(brokers[2].status()["leaderships"] == 1, "it leads nothing");
        Ok(())
    })?;
    assert_eq!(Client::Kcat.consume(address, "t", 1)?, records);

    let described = run("LogDirsCommand", "--describe --topic-list t")?;
    let described: Value = serde_json::from_str(described.lines().last().unwrap_or_default())?;
    let holds_records = |id| {
        let mut brokers = described["brokers"].as_array().into_iter().flatten();
        brokers.any(|it| {
            it["broker"] == id && it["logDirs"][0]["partitions"][0]["size"].as_u64() > Some(0)
        })
    };
    assert_eq!([0, 1, 2].map(holds_records), [true, false, true]);
    Ok(())
}
