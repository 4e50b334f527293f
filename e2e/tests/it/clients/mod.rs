//! Other people's clients and Kafka's own tools, against real brokers.

mod administration;
mod connect;
mod groups;
mod moves;
mod plugins;
mod records;
mod security;
mod streams;
mod tools;

use std::net::SocketAddr;

use anyhow::Result;
use millrace_e2e::build::{self, Profile};
use millrace_e2e::clients::java;
use millrace_e2e::process::Run;
use millrace_testkit::Broker;

fn standalone() -> Broker {
    let mut broker = Broker::standalone(build::binary(Profile::Dev, "millrace"));
    broker.start();
    broker
}

/// With the replication that the operator gives a cluster of three, and otherwise the defaults.
fn three_brokers(overrides: &[(&str, &str)]) -> [Broker; 3] {
    let mut brokers = Broker::cluster(&build::binary(Profile::Dev, "millrace"));
    for broker in &mut brokers {
        broker.set("default.replication.factor", 3).set("min.insync.replicas", 2);
        overrides.iter().for_each(|(key, value)| _ = broker.set(key, value));
        broker.spawn(broker.command());
    }
    brokers.iter_mut().for_each(Broker::await_ready);
    brokers
}

fn servers(brokers: &[Broker]) -> String {
    brokers.iter().map(|broker| broker.host().kafka().to_string()).collect::<Vec<_>>().join(",")
}

/// Runs one of Kafka's tools, named from `org.apache.kafka.tools` on.
fn tool(class: &str, broker: SocketAddr, arguments: &str) -> Result<String> {
    let mut tool = java::main_class(&format!("org.apache.kafka.tools.{class}"))?;
    tool.arg("--bootstrap-server").arg(broker.to_string()).args(arguments.split(' ')).read()
}

#[track_caller]
fn assert_has(output: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| output.contains(part)), "expected {parts:?} in\n{output}");
}
