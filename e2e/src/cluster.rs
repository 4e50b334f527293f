//! Brokers of either system, started from the same properties, behind one interface.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use millrace_testkit::{Broker, Host, Process, Signal};

use crate::apache_kafka::ApacheKafka;
use crate::process::Run;
use crate::tools::command;
use crate::usage::CpuClock;

const QUIET_WINDOW: Duration = Duration::from_millis(200);
const QUIET_CORES_MAX: f64 = 0.15;
const QUIET_WAIT_MAX: Duration = Duration::from_secs(3);
const LINES_SHOWN_MAX: usize = 30;

#[derive(Clone, Copy, Debug)]
pub enum System {
    Millrace,
    Kafka,
}

impl System {
    pub const BOTH: [Self; 2] = [Self::Millrace, Self::Kafka];
}

enum Node {
    Millrace(Broker),
    Kafka(ApacheKafka),
}

impl Node {
    fn host(&self) -> &Host {
        match self {
            Self::Millrace(broker) => broker.host(),
            Self::Kafka(broker) => broker.host(),
        }
    }

    fn set(&mut self, key: &str, value: &str) {
        match self {
            Self::Millrace(broker) => _ = broker.set(key, value),
            Self::Kafka(broker) => _ = broker.set(key, value),
        }
    }

    fn spawn(&mut self) -> Result<()> {
        match self {
            Self::Millrace(broker) => broker.spawn(broker.command()),
            Self::Kafka(broker) => broker.spawn()?,
        }
        Ok(())
    }

    fn await_ready(&mut self) -> Result<()> {
        match self {
            Self::Millrace(broker) => broker.await_ready(),
            Self::Kafka(broker) => broker.await_ready()?,
        }
        Ok(())
    }

    fn process(&mut self) -> &mut Process {
        match self {
            Self::Millrace(broker) => broker.process(),
            Self::Kafka(broker) => broker.process().expect("a cluster starts all its nodes"),
        }
    }
}

/// Node ids count from 0. Dropping it kills the brokers and deletes their data.
pub struct Cluster {
    system: System,
    nodes: Vec<Node>,
    pids: Vec<u32>,
}

impl Cluster {
    /// Starts the processes, and does not wait for them.
    pub fn spawn(
        system: System,
        millrace: &Path,
        size: usize,
        settings: &[(&str, &str)],
    ) -> Result<Self> {
        let node = |id| match system {
            System::Millrace => Ok(Node::Millrace(Broker::node(millrace))),
            System::Kafka => ApacheKafka::node(id).map(Node::Kafka),
        };
        let mut nodes = (0..).take(size).map(node).collect::<Result<Vec<_>>>()?;
        let voters = nodes.iter().enumerate();
        let voters = voters.map(|(id, node)| format!("{id}@{}", node.host().controller()));
        let voters = voters.collect::<Vec<_>>().join(",");
        for (id, node) in nodes.iter_mut().enumerate() {
            node.set("node.id", &id.to_string());
            node.set("process.roles", "broker,controller");
            node.set("controller.listener.names", "CONTROLLER");
            node.set("controller.quorum.voters", &voters);
            node.set("min.insync.replicas", &size.min(2).to_string());
            // Or the topics of past runs would fill the page cache, and go to disk in later ones.
            node.set("log.segment.delete.delay.ms", "100");
            settings.iter().for_each(|(key, value)| node.set(key, value));
            node.spawn()?;
        }
        let pids = nodes.iter_mut().map(|node| node.process().id()).collect();
        Ok(Self { system, nodes, pids })
    }

    pub fn start(system: System, millrace: &Path, size: usize) -> Result<Self> {
        Self::start_with(system, millrace, size, &[])
    }

    pub fn start_with(
        system: System,
        millrace: &Path,
        size: usize,
        settings: &[(&str, &str)],
    ) -> Result<Self> {
        let mut cluster = Self::spawn(system, millrace, size, settings)?;
        cluster.nodes.iter_mut().try_for_each(Node::await_ready)?;
        Ok(cluster)
    }

    pub fn system(&self) -> System {
        self.system
    }

    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn pids(&self) -> &[u32] {
        &self.pids
    }

    /// The client addresses of the brokers, less the one that is `down`.
    pub fn servers(&self, down: Option<usize>) -> String {
        let up = self.nodes.iter().enumerate().filter(|(id, _)| Some(*id) != down);
        up.map(|(_, node)| node.host().kafka().to_string()).collect::<Vec<_>>().join(",")
    }

    pub fn process(&mut self, id: usize) -> &mut Process {
        self.nodes[id].process()
    }

    /// Thaws a frozen broker, or starts one that has ended.
    pub fn revive(&mut self, id: usize) -> Result<()> {
        let node = &mut self.nodes[id];
        match node.process().exit_status() {
            None => node.process().signal(Signal::CONT),
            Some(_) => node.spawn()?,
        }
        self.pids[id] = node.process().id();
        node.await_ready()
    }

    /// Lets the work that an earlier run left behind end, so that the next does not pay for it.
    pub fn await_quiet(&self) -> Result<()> {
        command("sync").run()?;
        let start = Instant::now();
        loop {
            let clock = CpuClock::start(&self.pids)?;
            sleep(QUIET_WINDOW);
            let cores = clock.seconds_with_compiler()? / QUIET_WINDOW.as_secs_f64();
            if cores <= QUIET_CORES_MAX || start.elapsed() > QUIET_WAIT_MAX {
                return Ok(());
            }
        }
    }

    /// How many lines that the running processes have logged contain `text`.
    pub fn count_logged(&mut self, text: &str) -> usize {
        self.nodes.iter_mut().map(|node| node.process().log().matches(text).count()).sum()
    }

    pub fn show_logs(&mut self) {
        for (id, node) in self.nodes.iter_mut().enumerate() {
            let log = node.process().log();
            let mut lines: Vec<_> = log.lines().collect();
            lines.dedup();
            let last = lines[lines.len().saturating_sub(LINES_SHOWN_MAX)..].join("\n");
            eprintln!("--- the last lines of {:?} broker {id}\n{last}", self.system);
        }
    }
}
