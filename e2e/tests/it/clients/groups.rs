//! Each client's groups and transactions, against three brokers.

use anyhow::Result;
use millrace_e2e::clients::{Client, java};
use millrace_e2e::process::Run;

use super::{servers, three_brokers};

fn records(round: usize) -> Vec<String> {
    (10..40).map(|n| format!("key {n}\tround {round}\t")).collect()
}

/// The second round shows that both groups go on from what they have committed.
fn copies_exactly_once(client: Client, protocol: &str) -> Result<()> {
    let brokers = three_brokers(&[("num.partitions", "6")]);
    let address = brokers[0].host().kafka();
    for round in 0..2 {
        let written = records(round);
        client.produce(address, "in", None, &written)?;
        client.copy(address, "in", written.len(), protocol, "out")?;
        let mut read = client.subscribe(address, "out", written.len(), protocol)?;
        read.sort();
        assert_eq!(read, written);
    }
    Ok(())
}

#[test]
fn java_copies_exactly_once_in_a_classic_group() -> Result<()> {
    copies_exactly_once(Client::Java, "classic")
}

#[test]
fn java_copies_exactly_once_in_a_consumer_group() -> Result<()> {
    copies_exactly_once(Client::Java, "consumer")
}

#[test]
fn confluent_kafka_copies_exactly_once_in_a_classic_group() -> Result<()> {
    copies_exactly_once(Client::ConfluentKafka, "classic")
}

#[test]
fn confluent_kafka_copies_exactly_once_in_a_consumer_group() -> Result<()> {
    copies_exactly_once(Client::ConfluentKafka, "consumer")
}

#[test]
fn franz_go_copies_exactly_once_in_a_classic_group() -> Result<()> {
    copies_exactly_once(Client::FranzGo, "classic")
}

#[test]
fn franz_go_copies_exactly_once_in_a_consumer_group() -> Result<()> {
    copies_exactly_once(Client::FranzGo, "consumer")
}

#[test]
fn kafka_python_copies_exactly_once() -> Result<()> {
    copies_exactly_once(Client::KafkaPython, "classic")
}

#[test]
fn kcat_goes_on_where_its_group_left_off() -> Result<()> {
    let brokers = three_brokers(&[]);
    let address = brokers[0].host().kafka();
    for written in [0, 1].map(records) {
        Client::FranzGo.produce(address, "t", None, &written)?;
        assert_eq!(Client::Kcat.subscribe(address, "t", written.len(), "classic")?, written);
    }
    Ok(())
}

fn tour(name: &str) -> Result<String> {
    let brokers = three_brokers(&[]);
    java::main_class("GroupTour")?.args([&servers(&brokers), name]).read()
}

/// What Java's consumers and Admin see of a group's life.
fn life(kind: &str, assignor: &str, assignor_when_empty: &str) -> String {
    format!(
        "\
two: {kind} Stable {assignor} [3, 3]
three: {kind} Stable {assignor} [2, 2, 2]
a static member is back: {kind} Stable {assignor} [2, 2, 2]
rebalanced: false
one has left: {kind} Stable {assignor} [3, 3]
alter while in use: UnknownMemberIdException
delete while in use: GroupNotEmptyException
forget while in use: GroupSubscribedToTopicException
remove the static member: ok
none: {kind} Empty {assignor_when_empty} []
alter: ok
offset: 5 note
delete: ok
groups: []"
    )
}

#[test]
fn a_classic_group_lives_its_life() -> Result<()> {
    assert_eq!(tour("classic")?, life("Classic", "range", ""));
    Ok(())
}

#[test]
fn a_consumer_group_lives_its_life() -> Result<()> {
    assert_eq!(tour("consumer")?, life("Consumer", "uniform", "uniform"));
    Ok(())
}

#[test]
fn a_cooperative_group_changes_protocol_and_back_while_it_runs() -> Result<()> {
    let expected = "\
cooperative: Classic Stable cooperative-sticky [3, 3]
mixed: Consumer Stable uniform [2, 2, 2]
back: Classic Stable cooperative-sticky [3, 3]";
    assert_eq!(tour("migration")?, expected);
    Ok(())
}

#[test]
fn a_pattern_follows_topics_that_come_grow_and_go() -> Result<()> {
    let expected = "\
one topic: Consumer Stable range [6]
a new topic: Consumer Stable range [8]
a new partition: Consumer Stable range [9]
a deleted topic: Consumer Stable range [3]";
    assert_eq!(tour("pattern")?, expected);
    Ok(())
}
