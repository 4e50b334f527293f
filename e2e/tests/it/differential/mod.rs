//! The same requests, wrong ones included, to Millrace and to Apache Kafka. The answers must agree
//! in every field and error code, except where a script states a difference.

mod access;
mod acls;
mod classic_groups;
mod consumer_groups;
mod data;
mod offsets;
mod peer;
mod records;
mod requests;
mod topics;
mod transactions;

use std::net::SocketAddr;
use std::thread;

use anyhow::Result;
use millrace_e2e::apache_kafka::ApacheKafka;
use millrace_e2e::build::{self, Profile};
use millrace_testkit::{Broker, Host};
use peer::{Peer, SASL_PORT, System};

type Script = fn(&mut Peer);

const SCRIPTS: [(&str, Script); 9] = [
    ("topics", topics::script),
    ("records", records::script),
    ("offsets", offsets::script),
    ("classic groups", classic_groups::script),
    ("consumer groups", consumer_groups::script),
    ("old transactions", transactions::old_protocol),
    ("KIP-890 transactions", transactions::new_protocol),
    ("users and quotas", access::script),
    ("ACLs", acls::script),
];

const PROPERTIES: [(&str, &str); 11] = [
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
    ("sasl.enabled.mechanisms", "PLAIN"),
    (
        "listener.name.sasl_plaintext.plain.sasl.jaas.config",
        "org.apache.kafka.common.security.plain.PlainLoginModule required user_alice=hers;",
    ),
    ("group.initial.rebalance.delay.ms", "0"),
    // Kafka otherwise assigns later, in the background.
    ("group.consumer.assignment.interval.ms", "0"),
    ("group.consumer.assignor.offload.enable", "false"),
    ("offsets.topic.num.partitions", "1"),
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("transaction.state.log.replication.factor", "1"),
];

fn transcript(system: System, address: SocketAddr) -> Vec<(String, String)> {
    let run = |(name, script): (&str, Script)| {
        let mut peer = Peer::new(system, address);
        script(&mut peer);
        peer.into_transcript()
            .map(move |(step, answer)| (format!("{name}: {step}"), answer))
            .collect::<Vec<_>>()
    };
    SCRIPTS.into_iter().flat_map(run).collect()
}

#[test]
fn millrace_answers_as_apache_kafka_does() -> Result<()> {
    let mut kafka = ApacheKafka::node(1)?;
    let mut broker = Broker::standalone(build::binary(Profile::Dev, "millrace"));
    for (key, value) in
        [("node.id", "1"), ("transaction.state.log.num.partitions", "1")].iter().chain(&PROPERTIES)
    {
        kafka.set(key, value);
        broker.set(key, value);
    }
    let listeners =
        |host: &Host| format!("{},SASL_PLAINTEXT://{}:{SASL_PORT}", host.listeners(), host.ip());
    let [theirs, ours] = [kafka.host(), broker.host()].map(listeners);
    kafka.set("listeners", theirs).set(
        "listener.security.protocol.map",
        "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
    );
    broker.set("listeners", ours);
    kafka.start()?;
    broker.start();
    let (ours, theirs) = thread::scope(|scope| {
        let theirs = scope.spawn(|| transcript(System::Kafka, kafka.host().kafka()));
        (transcript(System::Millrace, broker.host().kafka()), theirs.join().unwrap())
    });

    assert_eq!(ours.len(), theirs.len());
    let differing = ours.iter().zip(&theirs).filter(|(ours, theirs)| ours != theirs);
    let shown: Vec<_> = differing
        .map(|((step, ours), (_, theirs))| {
            format!("{step}\n  Millrace: {ours}\n  Kafka:    {theirs}")
        })
        .collect();
    assert!(
        shown.is_empty(),
        "{} of {} answers differ:\n{}",
        shown.len(),
        ours.len(),
        shown.join("\n")
    );
    println!("{} answers agree", ours.len());
    Ok(())
}
