//! Whether brokers that are starved of CPU take each other for dead.

use std::thread::available_parallelism;
use std::time::Duration;

use anyhow::Result;
use millrace_testkit::Process;

use super::session::Session;
use super::table::Figure;
use crate::cluster::{Cluster, System};
use crate::tools::command;

const PARTITIONS: usize = 12;
/// To each partition.
const RECORDS_PER_SECOND: usize = 500;
const BUSY_PROCESSES_PER_CORE: usize = 4;
const FENCED: &str = "fenced a broker";
const ELECTED: &str = "now the active controller";

pub(super) fn run(session: &mut Session) -> Result<()> {
    session.stop_clusters();
    let Session { driver, table, pace, binary, .. } = session;
    let mut cluster = Cluster::start(System::Millrace, binary, 3)?;
    let topic = driver.create_topic(&cluster, PARTITIONS, "")?;
    driver.order(&format!("trickle-start {topic} rate={RECORDS_PER_SECOND}"))?;
    let quorum = format!("quorum {topic}");
    let entries = driver.order(&quorum)?.get("entries")?;
    let (fences, elections) = (cluster.count_logged(FENCED), cluster.count_logged(ELECTED));

    let busy = (0..available_parallelism()?.get() * BUSY_PROCESSES_PER_CORE)
        .map(|_| spin(pace.saturation))
        .collect::<Vec<_>>();
    let isr = driver.order(&format!("watch-isr {topic} millis={}", pace.saturation.as_millis()))?;
    drop(busy);

    let outcome = driver.order(&format!("trickle-finish {topic}"))?;
    let entries = driver.order(&quorum)?.get("entries")? - entries;
    if entries > 0.0 {
        cluster.show_logs();
    }
    let figures = vec![
        Figure::count("leader changes", outcome.get("epochs")?),
        Figure::count("brokers fenced", (cluster.count_logged(FENCED) - fences) as f64),
        Figure::count("ISR changes", isr.get("changes")?),
        Figure::count("controller changes", (cluster.count_logged(ELECTED) - elections) as f64),
        // Any change adds one, even an ISR that is whole again before the next look at it.
        Figure::count("new metadata entries", entries),
        Figure::count("failed sends", outcome.get("failed")?),
        Figure::count("records lost, repeated or out of order", outcome.get("wrong")?),
        Figure::cost("longest gap, s", outcome.get("gap")?),
    ];
    let title = format!("every core saturated for {} s", pace.saturation.as_secs());
    table.record(&title, System::Millrace, figures)
}

/// It ends by itself, even if the benchmark is killed.
fn spin(length: Duration) -> Process {
    let script = format!("while ((SECONDS <= {})); do :; done", length.as_secs());
    Process::spawn(command("bash").arg("-c").arg(script))
}
