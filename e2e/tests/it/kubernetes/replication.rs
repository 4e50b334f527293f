//! Three brokers lose each pod in turn, and a producer never notices.

use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use millrace_e2e::wait;
use serde_json::Value;

use super::sandbox::{self, Sandbox};

const BROKERS: usize = 3;
const PARTITIONS: usize = 6;
const BURST_RECORDS: usize = 50;
const BURST_INTERVAL: Duration = Duration::from_millis(20);
/// The producer ends by itself after a quarter of an hour.
const BURSTS_MAX: usize = 45_000;

#[test]
fn each_pod_hands_over_in_prestop_and_no_send_fails() -> Result<()> {
    sandbox::operated("handover", |sandbox| {
        sandbox.start_tools()?;
        sandbox.start_cluster(&format!("replicas: {BROKERS}"))?;
        sandbox.apply_topic("orders", &format!("partitions: {PARTITIONS}"))?;
        sandbox.await_ready("mrt/orders")?;
        let producer = Producer::start(sandbox)?;
        for id in 0..BROKERS {
            await_even_leaders(sandbox)?;
            await_writes(sandbox)?;
            let pod = format!("pod/demo-broker-{id}");
            let log = sandbox.log_to_the_end(&pod, || sandbox.delete(&pod))?;
            // The kubelet asks a process to stop when its preStop hook has ended.
            let (in_prestop, after) =
                log.split_once("asked to stop").with_context(|| log.clone())?;
            let moved = format!("moved={} without_successor=0", PARTITIONS / BROKERS);
            ensure!(in_prestop.contains(&moved) && after.starts_with(" leaderships=0\n"), "{log}");
        }
        await_even_leaders(sandbox)?;
        await_writes(sandbox)?;
        check_once_and_in_order(sandbox, producer.finish()?)
    })
}

/// Waits until every broker is ready, and leads its share again.
fn await_even_leaders(sandbox: &Sandbox) -> Result<()> {
    (0..BROKERS).try_for_each(|id| {
        let pod = format!("pods/demo-broker-{id}:8080");
        wait::until("a broker to lead its share", || {
            let status: Value = serde_json::from_str(&sandbox.http_get(&pod, "/status")?)?;
            ensure!(
                status["ready"] == true && status["leaderships"] == PARTITIONS / BROKERS,
                "{status}"
            );
            Ok(())
        })
    })?;
    sandbox.await_ready("mrc/demo")
}

/// Waits until every partition has taken more records.
fn await_writes(sandbox: &Sandbox) -> Result<()> {
    let query: String =
        (0..PARTITIONS).map(|partition| format!(" -t orders:{partition}:-1")).collect();
    let ends = || -> Result<Vec<String>> {
        let lines = String::from_utf8(sandbox.kcat(&format!("-Q{query}"), &[])?)?;
        ensure!(lines.lines().count() == PARTITIONS, "{lines}");
        Ok(lines.lines().map(Into::into).collect())
    };
    let before = wait::until("the end offsets", ends)?;
    wait::until("more writes", || {
        ensure!(ends()?.iter().all(|end| !before.contains(end)), "some are still {before:?}");
        Ok(())
    })
}

fn check_once_and_in_order(sandbox: &Sandbox, sent: usize) -> Result<()> {
    let read = String::from_utf8(sandbox.kcat(r"-C -e -t orders -f %p,%s\n", &[])?)?;
    let mut partitions = vec![Vec::new(); PARTITIONS];
    for line in read.lines() {
        let (partition, number) = line.split_once(',').context("a record is garbled")?;
        partitions[partition.parse::<usize>()?].push(number.parse::<usize>()?);
    }
    ensure!(partitions.iter().all(|numbers| numbers.is_sorted()), "records are out of order");
    let mut numbers = partitions.concat();
    numbers.sort_unstable();
    ensure!(
        numbers.iter().copied().eq(0..sent),
        "sent {sent} records, and read {} that differ",
        numbers.len()
    );
    Ok(())
}

/// An idempotent `acks=all` kcat, which is fed numbered records.
struct Producer {
    kcat: Child,
    feeding: Option<(mpsc::Sender<()>, JoinHandle<std::io::Result<usize>>)>,
}

impl Producer {
    fn start(sandbox: &Sandbox) -> Result<Self> {
        let mut command =
            sandbox.lasting_kcat("-P -t orders -K : -X enable.idempotence=true -X acks=all -E");
        let mut kcat = command.stdin(Stdio::piped()).spawn()?;
        let mut input = kcat.stdin.take().context("no input")?;
        let (stop, stopped) = mpsc::channel();
        let feed = move || {
            let mut sent = 0;
            while sent < BURSTS_MAX * BURST_RECORDS
                && stopped.recv_timeout(BURST_INTERVAL) == Err(RecvTimeoutError::Timeout)
            {
                let burst: String =
                    (sent..sent + BURST_RECORDS).map(|nth| format!("{nth}:{nth}\n")).collect();
                input.write_all(burst.as_bytes())?;
                sent += BURST_RECORDS;
            }
            Ok(sent)
        };
        Ok(Self { kcat, feeding: Some((stop, std::thread::spawn(feed))) })
    }

    /// Returns how many records were sent. kcat fails if any was not acknowledged.
    fn finish(mut self) -> Result<usize> {
        let (stop, feeding) = self.feeding.take().context("it has finished")?;
        drop(stop);
        let sent = feeding.join().ok().context("feeding kcat panicked")??;
        let status = wait::until("kcat to end", || self.kcat.try_wait()?.context("it still runs"))?;
        ensure!(status.success(), "a send failed: kcat ended with {status}");
        Ok(sent)
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        _ = self.kcat.kill();
        _ = self.kcat.wait();
    }
}
