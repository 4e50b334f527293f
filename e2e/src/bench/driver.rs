//! Talks to the load generator in `clients/java/bench`, which describes the orders that it takes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};

use crate::clients::java;
use crate::cluster::Cluster;

/// Short pauses with no concurrent threads, and no warning for each retry in a failover.
const VM_OPTIONS: [&str; 5] = [
    "-Xms2G",
    "-Xmx2G",
    "-XX:+AlwaysPreTouch",
    "-XX:+UseParallelGC",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
];

pub(super) struct Driver {
    child: Child,
    orders: ChildStdin,
    answers: BufReader<ChildStdout>,
    topics_made: usize,
}

/// The numbers that an order gave, by name.
pub(super) struct Answer(BTreeMap<String, f64>);

impl Answer {
    pub(super) fn get(&self, name: &str) -> Result<f64> {
        self.0.get(name).copied().with_context(|| format!("the driver reported no {name}"))
    }
}

impl Driver {
    pub(super) fn start() -> Result<Self> {
        let mut java = java::virtual_machine()?;
        java.args(VM_OPTIONS).arg("bench.Driver").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = java.spawn().context("cannot run java")?;
        let orders = child.stdin.take().expect("it was piped");
        let answers = BufReader::new(child.stdout.take().expect("it was piped"));
        Ok(Self { child, orders, answers, topics_made: 0 })
    }

    /// Gives an order, and waits until it is carried out. Of a repeated key, the last counts.
    pub(super) fn order(&mut self, order: &str) -> Result<Answer> {
        self.orders.write_all(format!("{order}\n").as_bytes())?;
        let mut line = String::new();
        ensure!(self.answers.read_line(&mut line)? > 0, "the driver failed at `{order}`");
        let pairs = line.split_whitespace().map(|pair| {
            let (name, number) = pair.split_once('=')?;
            Some((name.to_owned(), number.parse().ok()?))
        });
        let numbers = pairs.collect::<Option<_>>();
        numbers.map(Answer).with_context(|| format!("the driver answered {line:?}"))
    }

    /// Creates a topic with a replica on every broker. Returns the words that name it in orders.
    pub(super) fn create_topic(
        &mut self,
        cluster: &Cluster,
        partitions: usize,
        config: &str,
    ) -> Result<String> {
        self.topics_made += 1;
        let topic = format!(
            "servers={} brokers={} topic={} partitions={partitions}",
            cluster.servers(None),
            cluster.size(),
            self.newest_topic()
        );
        self.order(&format!("create {topic} {config}"))?;
        Ok(topic)
    }

    pub(super) fn newest_topic(&self) -> String {
        format!("bench-{}", self.topics_made)
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
