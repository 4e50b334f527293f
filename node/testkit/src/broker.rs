//! One `millrace` broker: an address, a data directory, and the processes that run on them in turn.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Host, Process, Signal, http};

/// It has its address from the outset, so several can be told of each other before they start.
pub struct Broker {
    /// The latest comes last. Earlier ones are kept for their logs.
    runs: Vec<Process>,
    binary: PathBuf,
    arguments: Vec<OsString>,
    overrides: BTreeMap<String, String>,
    host: Host,
    folder: TempDir,
}

impl Broker {
    /// `millrace standalone`, not yet started.
    pub fn standalone(binary: impl Into<PathBuf>) -> Self {
        let mut broker = Self::new(binary.into(), "standalone");
        broker.arguments.extend(["--data-dir".into(), broker.data_dir().into()]);
        broker.set("connect.listeners", format!("http://{}", broker.host.rest()));
        broker
    }

    /// `millrace broker`, not yet started. It still needs a `node.id`, and its peers if it has any.
    pub fn node(binary: impl Into<PathBuf>) -> Self {
        let mut broker = Self::new(binary.into(), "broker");
        broker.set("log.dirs", broker.data_dir().display());
        broker
    }

    /// Brokers with ids from 0 that know each other, not yet started.
    pub fn cluster<const N: usize>(binary: &Path) -> [Self; N] {
        let mut brokers = std::array::from_fn(|_| Self::node(binary));
        let voter = |(id, broker): (usize, &Self)| format!("{id}@{}", broker.host.controller());
        let voters = brokers.iter().enumerate().map(voter).collect::<Vec<_>>().join(",");
        for (id, broker) in brokers.iter_mut().enumerate() {
            broker.set("node.id", id).set("controller.quorum.voters", &voters);
        }
        brokers
    }

    fn new(binary: PathBuf, subcommand: &str) -> Self {
        let folder = TempDir::with_prefix("millrace-").expect("a temporary folder");
        let host = Host::claim();
        let overrides =
            [("listeners", host.listeners()), ("http.listener", host.http().to_string())];
        let overrides = overrides.map(|(key, value)| (key.to_owned(), value)).into();
        Self {
            runs: Vec::new(),
            binary,
            arguments: vec![subcommand.into()],
            overrides,
            host,
            folder,
        }
    }

    /// Adds an `--override` for the next start.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.overrides.insert(key.into(), value.to_string());
        self
    }

    /// Writes a properties file, and names it on the command line.
    pub fn set_file(&mut self, text: &str) -> &mut Self {
        let path = self.folder.path().join("server.properties");
        fs::write(&path, text).expect("the folder is writable");
        self.arguments.retain(|argument| *argument != path);
        self.arguments.push(path.into());
        self
    }

    /// Adds a word to the command line, such as a connector's file.
    pub fn argument(&mut self, word: impl Into<OsString>) -> &mut Self {
        self.arguments.push(word.into());
        self
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Gives the next start another address. Returns the old one, which stays unused while it is kept.
    pub fn change_address(&mut self) -> Host {
        let host = Host::claim();
        self.set("listeners", host.listeners()).set("http.listener", host.http());
        std::mem::replace(&mut self.host, host)
    }

    /// A temporary folder that holds the data directory.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder().join("data")
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(&self.arguments).current_dir(self.folder());
        for (key, value) in &self.overrides {
            command.arg("--override").arg(format!("{key}={value}"));
        }
        command
    }

    /// Starts `command`, which is [`Self::command`] or ends up running it, and does not wait.
    pub fn spawn(&mut self, mut command: Command) {
        let running = self.runs.last_mut().is_some_and(|run| run.exit_status().is_none());
        assert!(!running, "the broker is still running");
        self.runs.push(Process::spawn(&mut command));
    }

    #[track_caller]
    pub fn await_ready(&mut self) {
        let address = self.host.http();
        self.process().await_ready(address);
    }

    /// Starts the broker, and waits until it serves.
    #[track_caller]
    pub fn start(&mut self) {
        self.spawn(self.command());
        self.await_ready();
    }

    /// Sends SIGTERM, and waits for a successful exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.process().stop();
    }

    /// Sends SIGKILL, and waits until the process is gone.
    #[track_caller]
    pub fn kill(&mut self) {
        assert_eq!(self.process().exit_status(), None, "the broker had ended by itself");
        self.process().signal(Signal::KILL);
        self.process().wait();
    }

    /// Stops the broker cleanly, and starts it again.
    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// The latest process, running or not.
    pub fn process(&mut self) -> &mut Process {
        self.runs.last_mut().expect("the broker was started")
    }

    /// What the latest process has logged.
    pub fn log(&self) -> String {
        self.runs.last().map(Process::log).unwrap_or_default()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> http::Response {
        http::get(self.host.http(), path).expect("the broker answers over HTTP")
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status").body).expect("the status is JSON")
    }

    /// The value of one series of `/metrics`, named with its labels.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let text = self.get("/metrics").body;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value
            .and_then(|value| value.parse().ok())
            .unwrap_or_else(|| panic!("no {series} in\n{text}"))
    }
}
