//! Our worker takes the place of Kafka's, and Kafka's takes it back, on Apache Kafka's broker.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use millrace_e2e::cluster::{Cluster, System};
use serde_json::json;
use tempfile::TempDir;

use super::worker::{GROUP, Worker};
use super::{broker, committed};

const BRISK: &str = "offset.flush.interval.ms=200\nscheduled.rebalance.max.delay.ms=0";

/// Runs a worker of each system in turn, on a file that grows only while none of them runs.
/// `prepare` is told the turn, from 0. The topic must then hold each line once.
fn take_turns(
    kafka: &Cluster,
    folder: &Path,
    properties: &str,
    prepare: impl Fn(&Worker, usize) -> Result<()>,
) -> Result<()> {
    let properties = format!("{properties}\n{BRISK}\nfile.roots={}", folder.display());
    let mut file = OpenOptions::new().create(true).append(true).open(folder.join("source"))?;
    let mut lines = Vec::new();
    for (turn, system) in [System::Kafka, System::Millrace, System::Kafka].into_iter().enumerate() {
        for line in [format!("for {system:?}"), format!("the end of turn {turn}")] {
            writeln!(file, "{line}")?;
            lines.push(line);
        }
        let worker = Worker::start(system, kafka, &properties)?;
        prepare(&worker, turn)?;
        let read = worker.until(&format!("{system:?} to send the last line"), || {
            let read = committed(kafka, "lines", "%s")?;
            ensure!(read.last() == lines.last(), "the topic has {read:?}");
            Ok(read)
        })?;
        assert_eq!(read, lines, "{system:?}, in turn {turn}");
        let end = file.metadata()?.len();
        worker.until("the offset to be stored", || {
            let offsets = worker.get("/connectors/source/offsets")?;
            ensure!(offsets["offsets"][0]["offset"]["position"] == end, "they are {offsets}");
            Ok(())
        })?;
        match system {
            System::Millrace => worker.stop(),
            // This kills it. On SIGTERM it sometimes hangs in its web server's shutdown.
            System::Kafka => drop(worker),
        }
    }
    Ok(())
}

fn create_source(worker: &Worker, folder: &Path) -> Result<()> {
    let class = "org.apache.kafka.connect.file.FileStreamSourceConnector";
    let config = json!({"connector.class": class, "file": folder.join("source"), "topic": "lines"});
    worker.put("/connectors/source/config", &config)
}

#[test]
fn a_file_source_and_its_offsets_pass_between_the_workers_through_the_three_topics() -> Result<()> {
    let (kafka, folder) = (broker(System::Kafka)?, TempDir::new()?);
    take_turns(&kafka, folder.path(), GROUP, |worker, turn| match turn {
        0 => create_source(worker, folder.path()),
        _ => Ok(()),
    })
}

#[test]
fn a_file_source_resumes_from_the_offsets_file_of_the_other_worker() -> Result<()> {
    let (kafka, folder) = (broker(System::Kafka)?, TempDir::new()?);
    let offsets = folder.path().join("connect.offsets");
    let properties = format!("offset.storage.file.filename={}", offsets.display());
    take_turns(&kafka, folder.path(), &properties, |worker, _| create_source(worker, folder.path()))
}
