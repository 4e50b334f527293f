//! The connector worker: in `standalone`, alone, and in a group.

mod commands;
mod errors;
mod group;
mod pipes;
mod plugins;
mod requests;
mod secrets;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::process::Command;

use millrace_testkit::{Rest, Worker, until_some};
use serde_json::{Value, json};

use crate::fixture::*;

const NONE: Value = Value::Null;
const STRING: &str = "org.apache.kafka.connect.storage.StringConverter";

/// `standalone`, whose working directory holds the connectors' files.
struct Rig {
    broker: Broker,
}

impl Rig {
    fn unstarted() -> Self {
        let mut broker = Broker::standalone(binary());
        for (key, value) in QUICK_COORDINATORS.map(|pair| pair.split_once('=').unwrap()) {
            broker.set(key, value);
        }
        broker.set("connect.offset.flush.interval.ms", 50).set("group.min.session.timeout.ms", 100);
        Self { broker }
    }

    fn start(overrides: &[(&str, &str)]) -> Self {
        let mut rig = Self::unstarted();
        overrides.iter().for_each(|(key, value)| _ = rig.broker.set(key, value));
        rig.broker.start();
        rig
    }

    fn rest(&self) -> Rest {
        Rest(self.broker.host().rest())
    }

    /// Of a group, not yet started.
    fn worker(&self) -> Worker {
        let mut worker = Worker::new(binary(), self.broker.host().kafka(), self.broker.folder());
        worker.set("group.id", "g").set("offset.flush.interval.ms", 50);
        worker.set("offset.storage.partitions", 2).set("status.storage.partitions", 2);
        worker
    }

    fn path(&self, file: &str) -> String {
        self.broker.folder().join(file).display().to_string()
    }

    fn append(&self, file: &str, text: &str) {
        let mut file = OpenOptions::new().create(true).append(true).open(self.path(file)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    /// Waits until the file is as long as expected, and compares it.
    #[track_caller]
    fn await_text(&self, file: &str, expected: &str) {
        until(&format!("{file} to hold {expected:?}"), || self.text(file).len() >= expected.len());
        assert_eq!(self.text(file), expected);
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(line.split(' ')).current_dir(self.broker.folder());
        command.env("MILLRACE_BROKERS", self.broker.host().kafka().to_string());
        command.env("MILLRACE_WORKER", self.broker.host().rest().to_string());
        command
    }

    /// Standard output, or after a failure standard error.
    fn run(&self, line: &str) -> Result<String, String> {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn produce(&self, topic: &str, lines: &str) {
        fs::write(self.path("produced"), lines).unwrap();
        let input = fs::File::open(self.path("produced")).unwrap();
        let output = self.command(&format!("produce {topic}")).stdin(input).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// The committed records, or none if there is no such topic.
    fn records(&self, topic: &str) -> Vec<Value> {
        let lines = self.run(&format!("consume {topic} --until-end -o json")).unwrap_or_default();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn await_records(&self, topic: &str, count: usize) -> Vec<Value> {
        until_some(&format!("{count} records in {topic}"), || {
            Some(self.records(topic)).filter(|it| it.len() >= count)
        })
    }

    fn source(&self, file: &str, topic: &str) -> Value {
        json!({"connector.class": "FileStreamSource", "file": self.path(file), "topic": topic, "value.converter": STRING})
    }

    fn sink(&self, topic: &str, file: &str) -> Value {
        json!({"connector.class": "FileStreamSink", "file": self.path(file), "topics": topic, "value.converter": STRING})
    }
}

fn with(mut config: Value, more: Value) -> Value {
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    config
}

#[track_caller]
fn await_offsets(rest: Rest, connector: &str, key: &str, expected: u64) -> Value {
    until_some(&format!("{connector} to commit {key} {expected}"), || {
        let offsets = rest.get(&format!("/connectors/{connector}/offsets"));
        (offsets["offsets"][0]["offset"][key] == expected).then_some(offsets)
    })
}
