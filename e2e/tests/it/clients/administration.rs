//! Java's Admin, on topics and configs.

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
