//! The time from producer to consumer, at a fixed rate, through three replicas.

use std::time::Duration;

use anyhow::Result;

use super::driver::Driver;
use super::session::Session;
use super::table::Figure;
use crate::cluster::Cluster;
use crate::usage::CpuClock;

const PARTITIONS: usize = 6;
const RECORDS_PER_SECOND: usize = 1000;
/// `wait` is the consumer's `fetch.max.wait.ms`, here at its default.
const CLIENTS: &str = "bytes=1000 linger.ms=0 wait=500";

pub(super) fn run(session: &mut Session) -> Result<()> {
    session.use_clusters(3)?;
    session.warm_up(trial)?;
    let title = format!("end to end: three replicas, 1 KB, {RECORDS_PER_SECOND} a second");
    session.alternate(&title, trial)
}

fn trial(driver: &mut Driver, cluster: &mut Cluster, length: Duration) -> Result<Vec<Figure>> {
    let topic = driver.create_topic(cluster, PARTITIONS, "")?;
    let millis = length.as_millis();
    let clock = CpuClock::start(cluster.pids())?;
    let answer = driver
        .order(&format!("latency {topic} rate={RECORDS_PER_SECOND} millis={millis} {CLIENTS}"))?;
    let per_cpu_second = answer.get("records")? / clock.seconds()?;
    driver.order(&format!("delete {topic}"))?;
    Ok(vec![
        Figure::cost("p50, ms", answer.get("p50")?),
        Figure::cost("p99, ms", answer.get("p99")?),
        Figure::cost("p99.9, ms", answer.get("p99.9")?),
        Figure::gain("records per broker CPU second", per_cpu_second),
    ])
}
