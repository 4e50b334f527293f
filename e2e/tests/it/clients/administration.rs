//! Java's Admin, and the command-line tools that come with Kafka.

use std::net::SocketAddr;

use anyhow::Result;
use millrace_e2e::apache_kafka::ApacheKafka;
use millrace_e2e::clients::java;
use millrace_e2e::process::Run;

use super::standalone;

const TOUR: &str = "\
brokers: 1
voters: 1
created: 70000 DYNAMIC_TOPIC_CONFIG
again: TopicExistsException
too wide: InvalidReplicationFactorException
shrink: InvalidPartitionsException
grow: ok
bad value: InvalidConfigurationException
good value: ok
retention: 90000 DYNAMIC_TOPIC_CONFIG
end: 0
delete past the end: OffsetOutOfRangeException
delete: ok
again: UnknownTopicOrPartitionException";

fn tour(broker: SocketAddr) -> Result<String> {
    java::main_class("AdminTour")?.arg(broker.to_string()).read()
}

pub(super) fn tool(class: &str, broker: SocketAddr, arguments: &str) -> Result<String> {
    let mut tool = java::main_class(class)?;
    tool.arg("--bootstrap-server").arg(broker.to_string()).args(arguments.split(' ')).read()
}

#[track_caller]
pub(super) fn assert_has(output: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| output.contains(part)), "expected {parts:?} in\n{output}");
}

#[test]
fn javas_admin_takes_a_topic_through_its_life() -> Result<()> {
    assert_eq!(tour(standalone().host().kafka())?, TOUR);
    Ok(())
}

#[test]
fn apache_kafka_gives_javas_admin_the_same_answers() -> Result<()> {
    let mut kafka = ApacheKafka::node(1)?;
    kafka.start()?;
    assert_eq!(tour(kafka.host().kafka())?, TOUR);
    Ok(())
}

#[test]
fn kafkas_topic_and_config_commands_work() -> Result<()> {
    let broker = standalone();
    let address = broker.host().kafka();
    let topics = |arguments| tool("org.apache.kafka.tools.TopicCommand", address, arguments);
    let configs = |arguments| tool("org.apache.kafka.tools.ConfigCommand", address, arguments);

    topics("--create --topic t --partitions 2 --config segment.ms=70000")?;
    topics("--alter --topic t --partitions 3")?;
    configs("--alter --topic t --add-config retention.ms=90000 --delete-config segment.ms")?;
    assert_has(
        &topics("--describe --topic t")?,
        &["PartitionCount: 3", "Configs: retention.ms=90000\n"],
    );
    assert_has(&configs("--describe --topic t")?, &["retention.ms=90000 sensitive=false"]);

    configs("--alter --broker-defaults --add-config log.roll.ms=80000")?;
    assert_has(
        &configs("--describe --entity-type brokers")?,
        &["log.roll.ms=80000 sensitive=false"],
    );

    topics("--delete --topic t")?;
    assert_eq!(topics("--list")?, "");
    Ok(())
}
