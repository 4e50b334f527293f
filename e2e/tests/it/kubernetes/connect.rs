//! What the tests of workers and connectors do to the ConnectWorker `pipes`, and ask of it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use millrace_e2e::kubernetes::TOOLS_POD;
use millrace_e2e::process::Run;
use millrace_e2e::wait;
use serde_json::Value;

use super::sandbox::{Sandbox, manifest};

/// Each running task as `CONNECTOR/ID`, with its pod and the time at which this run of it began.
pub(super) type Runs = BTreeMap<String, (String, u64)>;

impl Sandbox {
    pub(super) fn apply_worker(&self, spec: &str) -> Result<()> {
        self.apply(manifest("ConnectWorker", "pipes", spec))
    }

    /// Starts the tools, the Cluster `demo`, and workers for it with these fields in their spec.
    pub(super) fn start_worker(&self, spec: &str) -> Result<()> {
        self.apply_cluster("")?;
        self.apply_worker(&format!("cluster: demo, {spec}"))?;
        self.start_tools()?;
        self.await_ready("mrw/pipes")
    }

    pub(super) fn apply_connector(&self, name: &str, spec: &str) -> Result<()> {
        self.apply(manifest("Connector", name, &format!("worker: pipes, {spec}")))
    }

    pub(super) fn start_connector(&self, name: &str, spec: &str) -> Result<()> {
        self.apply_connector(name, spec)?;
        self.await_ready(&format!("mrcn/{name}"))
    }

    pub(super) fn scale(&self, object: &str, replicas: usize) -> Result<()> {
        self.ask(&format!("scale {object} --replicas={replicas}")).read().map(drop)
    }

    /// Calls the REST API as `user`, with the generated password and these `options` of wget.
    pub(super) fn rest_as(&self, user: &str, options: &str, path: &str) -> Result<Value> {
        let address = self.get("service/pipes-connect")?["spec"]["clusterIP"].take();
        let address = address.as_str().context("it has no address")?;
        let password = self.secret("pipes-connect", "password")?;
        let wget = format!("wget -qO- {options} http://{user}:{password}@{address}:8083{path}");
        Ok(serde_json::from_str(&self.busybox(TOOLS_POD, &wget)?)?)
    }

    pub(super) fn rest(&self, path: &str) -> Result<Value> {
        self.rest_as("admin", "", path)
    }

    /// Waits until the workers say that so many tasks run, each in one place, and evenly spread.
    pub(super) fn await_runs(&self, workers: usize, tasks: usize) -> Result<Runs> {
        wait::until(&format!("{tasks} tasks to be spread over {workers} workers"), || {
            let mut runs = Runs::new();
            for pod in (0..workers).map(|id| format!("pipes-worker-{id}")) {
                let status = self.http_get(&format!("pods/{pod}:8080"), "/status")?;
                let status: Value = serde_json::from_str(&status)?;
                let own = status["tasks"].as_array().context("it lists no tasks")?;
                let is_fair = (tasks / workers..=tasks.div_ceil(workers)).contains(&own.len());
                let is_whole = status["members"].as_array().is_some_and(|it| it.len() == workers);
                ensure!(is_fair && is_whole, "{pod} says {status}");
                for task in own {
                    ensure!(task["state"] == "RUNNING", "{pod} says {status}");
                    let name = format!("{}/{}", task["connector"].as_str().unwrap(), task["task"]);
                    let twin = runs.insert(name, (pod.clone(), task["since"].as_u64().unwrap()));
                    ensure!(twin.is_none(), "{task} is also on {twin:?}");
                }
            }
            ensure!(runs.len() == tasks, "they are {runs:?}");
            Ok(runs)
        })
    }

    /// The keys of a topic's committed records.
    pub(super) fn keys(&self, topic: &str) -> Result<Vec<String>> {
        let read = format!(
            r"-C -e -X fetch.wait.max.ms=50 -X isolation.level=read_committed -t {topic} -f %k\n"
        );
        Ok(String::from_utf8(self.kcat(&read, &[])?)?.lines().map(Into::into).collect())
    }

    pub(super) fn await_keys(&self, topic: &str, expected: &[&str]) -> Result<()> {
        wait::until(&format!("{expected:?} in {topic}"), || {
            let keys = self.keys(topic)?;
            ensure!(keys == expected, "it has {keys:?}");
            Ok(())
        })
    }

    /// Waits until the operator has looked at workers and connectors several more times.
    pub(super) fn await_passes(&self) -> Result<()> {
        let leader = self.leader()?;
        let done =
            |kind| self.metric(&leader, &format!(r#"passes_total{{kind="{kind}",outcome="done""#));
        let both = || Ok([done("ConnectWorker")?, done("Connector")?]);
        let before = wait::until("the leader's metrics", both)?;
        wait::until("more passes", || {
            ensure!(both()?.iter().zip(before).all(|(&now, before)| now >= before + 3));
            Ok(())
        })
    }
}
