//! One `millrace worker`, and the REST API of any worker.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Host, Process, Signal, http, until};

pub struct Worker {
    /// The latest comes last. Earlier ones are kept for their logs.
    runs: Vec<Process>,
    binary: PathBuf,
    overrides: BTreeMap<String, String>,
    host: Host,
}

impl Worker {
    /// Not yet started. It still needs a `group.id` or an `offset.storage.file.filename`.
    pub fn new(binary: impl Into<PathBuf>, brokers: impl ToString, files: &Path) -> Self {
        let (host, binary) = (Host::claim(), binary.into());
        let overrides = [
            ("bootstrap.servers", brokers.to_string()),
            ("listeners", format!("http://{}", host.rest())),
            ("http.listener", host.http().to_string()),
            ("file.roots", files.display().to_string()),
        ];
        let overrides = overrides.map(|(key, value)| (key.to_owned(), value)).into();
        Self { runs: Vec::new(), binary, overrides, host }
    }

    /// Adds an `--override` for the next start.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.overrides.insert(key.into(), value.to_string());
        self
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn rest(&self) -> Rest {
        Rest(self.host.rest())
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("worker");
        for (key, value) in &self.overrides {
            command.arg("--override").arg(format!("{key}={value}"));
        }
        command
    }

    /// Starts `command`, which is [`Self::command`] with whatever has been added, and does not wait.
    pub fn spawn(&mut self, mut command: Command) {
        self.runs.push(Process::spawn(&mut command));
    }

    #[track_caller]
    pub fn await_ready(&mut self) {
        let address = self.host.http();
        self.process().await_ready(address);
    }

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

    #[track_caller]
    pub fn kill(&mut self) {
        self.process().signal(Signal::KILL);
        self.process().wait();
    }

    /// The latest process, running or not.
    pub fn process(&mut self) -> &mut Process {
        self.runs.last_mut().expect("the worker was started")
    }

    /// What all its processes have logged.
    pub fn log(&self) -> String {
        self.runs.iter().map(Process::log).collect()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        Rest(self.host.http()).get("/status")
    }
}

#[derive(Clone, Copy)]
pub struct Rest(pub SocketAddr);

impl Rest {
    /// Returns the status, and the body or null. A null is sent as no body.
    #[track_caller]
    pub fn call(self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = http::send(self.0, method, path, &body).expect("the worker answers");
        (response.status, serde_json::from_str(&response.body).unwrap_or_default())
    }

    /// The same, but it must succeed.
    #[track_caller]
    pub fn ask(self, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.call(method, path, body);
        assert!((200..300).contains(&status), "{method} {path}: {status} {answer}");
        answer
    }

    #[track_caller]
    pub fn get(self, path: &str) -> Value {
        self.ask("GET", path, Value::Null)
    }

    #[track_caller]
    pub fn configure(self, connector: &str, config: Value) {
        self.ask("PUT", &format!("/connectors/{connector}/config"), config);
    }

    /// Waits until the connector has so many tasks, all in `state`, and returns their statuses.
    #[track_caller]
    pub fn await_tasks(self, connector: &str, count: usize, state: &str) -> Vec<Value> {
        let mut tasks = Vec::new();
        until(&format!("{count} tasks of {connector} to be {state}"), || {
            let status = self.get(&format!("/connectors/{connector}/status"));
            tasks = status["tasks"].as_array().cloned().unwrap_or_default();
            tasks.len() == count && tasks.iter().all(|task| task["state"] == state)
        });
        tasks
    }
}
