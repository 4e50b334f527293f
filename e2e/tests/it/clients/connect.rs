//! Apache Kafka's own distributed Connect worker, with its three topics and its group in Millrace.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use millrace_e2e::clients::java;
use millrace_e2e::wait;
use millrace_testkit::{Host, Process, Signal, http};
use serde_json::json;

use super::{servers, three_brokers};

const STRINGS: &str = "org.apache.kafka.connect.storage.StringConverter";

fn start_worker(servers: &str, host: &Host, folder: &Path) -> Result<Process> {
    let file = folder.join("worker.properties");
    let properties = format!(
        "bootstrap.servers={servers}
        listeners=http://{}
        group.id=connect
        key.converter={STRINGS}
        value.converter={STRINGS}
        config.storage.topic=configs
        offset.storage.topic=offsets
        status.storage.topic=status
        plugin.discovery=service_load",
        host.http()
    );
    fs::write(&file, properties)?;
    Ok(Process::spawn(java::connect_worker()?.arg(file)))
}

fn await_file(worker: &Process, path: &Path, expected: &str) -> Result<()> {
    let waited = wait::until("the sink's file", || {
        let found = fs::read_to_string(path)?;
        ensure!(found == expected, "it holds {found:?}");
        Ok(())
    });
    waited.with_context(|| worker.log())
}

#[test]
fn a_connect_worker_copies_a_file_and_its_successor_goes_on_from_the_stored_offsets() -> Result<()>
{
    let (brokers, host) = (three_brokers(&[]), Host::claim());
    let (servers, folder) = (servers(&brokers), brokers[0].folder());
    let (source, sink) = (folder.join("source"), folder.join("sink"));
    fs::write(&source, "one\ntwo\n")?;

    let mut worker = start_worker(&servers, &host, folder)?;
    for (name, config) in [
        ("source", json!({"connector.class": "FileStreamSource", "file": source, "topic": "t"})),
        ("sink", json!({"connector.class": "FileStreamSink", "file": sink, "topics": "t"})),
    ] {
        let created = wait::until("the worker to take a connector", || {
            let response =
                http::put_json(host.http(), &format!("/connectors/{name}/config"), &config)?;
            ensure!(matches!(response.status, 200 | 201), "{response:?}");
            Ok(())
        });
        created.with_context(|| worker.log())?;
    }
    await_file(&worker, &sink, "one\ntwo\n")?;
    worker.signal(Signal::TERM);
    worker.wait();

    fs::OpenOptions::new().append(true).open(&source)?.write_all(b"three\n")?;
    await_file(&start_worker(&servers, &host, folder)?, &sink, "one\ntwo\nthree\n")
}
