//! What the tests ask of the brokers of the Cluster `demo`, and do to them.

use anyhow::{Context, Result, ensure};
use millrace_e2e::process::Run;
use millrace_e2e::wait;
use serde_json::{Value, json};

use super::sandbox::Sandbox;

/// So slow that a move lasts until the key is taken away again.
pub(super) const CRAWL: &str = "config: {replica.move.throttled.rate: 1000}";
pub(super) const FULL_SPEED: &str = "config: {replica.move.throttled.rate: null}";

/// For a pod's spec: it demands the spread over nodes that the operator only prefers.
pub(super) fn strict_spread() -> Value {
    json!([{"$patch": "replace"}, {
        "topologyKey": "kubernetes.io/hostname",
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"millrace.dev/cluster": "demo"}},
    }])
}

pub(super) fn pod(id: usize) -> String {
    format!("pod/demo-broker-{id}")
}

impl Sandbox {
    pub(super) fn broker_status(&self, id: usize) -> Result<Value> {
        let server = format!("pods/demo-broker-{id}:8080");
        Ok(serde_json::from_str(&self.http_get(&server, "/status")?)?)
    }

    /// Waits until a broker's `/status` has these fields.
    pub(super) fn await_status(&self, id: usize, fields: Value) -> Result<()> {
        wait::until(&format!("broker {id} to say {fields}"), || {
            let status = self.broker_status(id)?;
            let mut fields = fields.as_object().into_iter().flatten();
            ensure!(fields.all(|(key, value)| status[key] == *value), "it says {status}");
            Ok(())
        })
    }

    pub(super) fn broker_pods(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get("pods -l millrace.dev/cluster=demo")?["items"].take())?)
    }

    pub(super) fn broker_uids(&self) -> Result<Vec<Value>> {
        Ok(self.broker_pods()?.iter().map(|pod| pod["metadata"]["uid"].clone()).collect())
    }

    pub(super) fn node_of(&self, id: usize) -> Result<String> {
        Ok(self.get(&pod(id))?["spec"]["nodeName"].as_str().context("it has no node")?.into())
    }

    /// Makes a `change` that must replace every pod, and waits until the Cluster is Ready again.
    pub(super) fn roll(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let old = self.broker_uids()?;
        change()?;
        for left in (0..old.len()).rev() {
            wait::until("another pod to be replaced", || {
                let kept = self.broker_uids()?.iter().filter(|it| old.contains(it)).count();
                ensure!(kept <= left, "{kept} are as they were");
                Ok(())
            })?;
        }
        self.await_ready("mrc/demo")
    }

    /// Sets `millrace.dev/NAME=VALUE` on the Cluster, or removes `NAME-`.
    pub(super) fn annotate_cluster(&self, annotation: &str) -> Result<()> {
        self.ask(&format!("annotate --overwrite mrc/demo millrace.dev/{annotation}"))
            .read()
            .map(drop)
    }

    /// Runs the command line in a pod, as a person would.
    pub(super) fn millrace(&self, pod: &str, words: &str) -> Result<String> {
        self.ask(&format!("exec {pod} -- millrace {words}")).read()
    }

    /// Waits until each partition of a topic has so many replicas, all in sync, and returns them.
    pub(super) fn await_replicas(&self, topic: &str, factor: usize) -> Result<Vec<Vec<u64>>> {
        wait::until(&format!("{factor} replicas of {topic}"), || {
            let all: Value =
                serde_json::from_slice(&self.kcat(&format!("-L -J -t {topic}"), &[])?)?;
            let partitions = all["topics"][0]["partitions"].as_array();
            let ids = |list: &Value| {
                Vec::from_iter(
                    list.as_array().into_iter().flatten().flat_map(|it| it["id"].as_u64()),
                )
            };
            let replicas = |it: &Value| {
                let replicas = ids(&it["replicas"]);
                ensure!(replicas.len() == factor && ids(&it["isrs"]).len() == factor, "{it}");
                Ok(replicas)
            };
            partitions
                .filter(|it| !it.is_empty())
                .context("it is unknown")?
                .iter()
                .map(replicas)
                .collect()
        })
    }

    /// Waits until the status shows a move that has bytes to go.
    pub(super) fn await_move(&self) -> Result<()> {
        wait::until("a move", || {
            let moves = self.get("mrc/demo")?["status"]["moves"].take();
            let (left, total) = (moves["bytesLeft"].as_u64(), moves["bytesTotal"].as_u64());
            ensure!(left > Some(0) && left <= total, "the status has {moves}");
            Ok(())
        })
    }

    /// Waits until the operator has had several more chances to act on Clusters.
    pub(super) fn await_cluster_passes(&self, count: u64) -> Result<()> {
        let passes = || self.metric(&self.leader()?, r#"passes_total{kind="Cluster""#);
        let before = wait::until("the leader's metrics", passes)?;
        wait::until("more passes", || {
            ensure!(passes()? >= before + count);
            Ok(())
        })
    }

    /// Writes 300 kB to each of a topic's first partitions.
    pub(super) fn fill(&self, topic: &str, partitions: usize) -> Result<()> {
        (0..partitions).try_for_each(|it| {
            let send = format!(
                "-P -X acks=all -X enable.idempotence=true -X batch.size=10000 -t {topic} -p {it}"
            );
            self.kcat(&send, filling(it).as_bytes()).map(drop)
        })
    }

    pub(super) fn check_filled(&self, topic: &str, partitions: usize) -> Result<()> {
        (0..partitions).try_for_each(|it| {
            let read =
                self.kcat(&format!("-C -e -X fetch.wait.max.ms=50 -t {topic} -p {it}"), &[])?;
            ensure!(read == filling(it).as_bytes(), "{topic}-{it} has {} other bytes", read.len());
            Ok(())
        })
    }
}

fn filling(partition: usize) -> String {
    (0..300).map(|nth| format!("{partition} {nth:0997}\n")).collect()
}
