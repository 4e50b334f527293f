//! Producers that write as fast as they are answered, and what that costs the brokers.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::driver::{Answer, Driver};
use super::session::Session;
use super::table::Figure;
use crate::cluster::Cluster;
use crate::usage::{self, CpuClock};

/// A run ends early once it has written this much, counting all replicas, so that it measures
/// the broker and the page cache, not the disk.
const STORED_MEGABYTES_MAX: usize = 2000;

#[derive(Clone, Copy)]
enum Unit {
    Records,
    Megabytes,
}

struct Load {
    title: &'static str,
    brokers: usize,
    partitions: usize,
    topic_config: &'static str,
    record_bytes: usize,
    producers: usize,
    /// The rest of the order `flood-connect`.
    batching: &'static str,
    unit: Unit,
    /// Whether reading is measured. The records are read back and counted in any case.
    consume: bool,
}

const SMALL: Load = Load {
    title: "small requests: 100 B, 64 connections, 100 partitions",
    brokers: 1,
    partitions: 100,
    topic_config: "",
    record_bytes: 100,
    producers: 64,
    batching: "window=1 burst=1 linger.ms=0",
    unit: Unit::Records,
    consume: false,
};

const BULK: Load = Load {
    title: "bulk: 1 KB in batches of 256 KB",
    brokers: 1,
    partitions: 6,
    topic_config: "",
    record_bytes: 1000,
    producers: 2,
    batching: "window=4096 burst=256 batch.size=262144",
    unit: Unit::Megabytes,
    consume: true,
};

pub(super) fn small(session: &mut Session) -> Result<()> {
    SMALL.compare(session)
}

pub(super) fn bulk(session: &mut Session) -> Result<()> {
    BULK.compare(session)
}

pub(super) fn flush(session: &mut Session) -> Result<()> {
    let title = "`flush.messages=1`: 100 B, 64 producers, 6 partitions";
    Load { title, partitions: 6, topic_config: "flush.messages=1", ..SMALL }.compare(session)
}

pub(super) fn replicated(session: &mut Session) -> Result<()> {
    let load = Load {
        title: "three replicas, `acks=all`: 1 KB in batches of 16 KB",
        brokers: 3,
        partitions: 12,
        producers: 4,
        batching: "window=1024 burst=16",
        consume: false,
        ..BULK
    };
    load.compare(session)
}

impl Load {
    fn compare(&self, session: &mut Session) -> Result<()> {
        session.use_clusters(self.brokers)?;
        session.warm_up(|driver: &mut Driver, cluster: &mut Cluster, length: Duration| {
            // A trial may reach its limit in bytes before the time is up.
            let start = Instant::now();
            while start.elapsed() < length {
                self.trial(driver, cluster, length / 3)?;
            }
            Ok(Vec::new())
        })?;
        session.alternate(self.title, |driver: &mut Driver, cluster: &mut Cluster, length| {
            self.trial(driver, cluster, length)
        })
    }

    fn trial(
        &self,
        driver: &mut Driver,
        cluster: &Cluster,
        length: Duration,
    ) -> Result<Vec<Figure>> {
        let Self { brokers, producers, record_bytes, batching, .. } = self;
        let (pids, millis) = (cluster.pids(), length.as_millis());
        let topic = driver.create_topic(cluster, self.partitions, self.topic_config)?;
        driver.order(&format!(
            "flood-connect {topic} producers={producers} bytes={record_bytes} {batching}"
        ))?;

        usage::forget_peaks(pids)?;
        let megabytes = STORED_MEGABYTES_MAX / brokers;
        let clock = CpuClock::start(pids)?;
        let written = driver.order(&format!("flood-run millis={millis} megabytes={megabytes}"))?;
        let mut figures = Vec::from(self.rates("written", &written, clock.seconds()?)?);
        driver.order("flood-close")?;

        // Each producer greeted each partition with a record.
        let records = written.get("records")? + (producers * self.partitions) as f64;
        let millis = if self.consume { millis / 2 } else { 0 };
        let clock = CpuClock::start(pids)?;
        let read = driver.order(&format!("read {topic} records={records} millis={millis}"))?;
        if self.consume {
            figures.extend(self.rates("read", &read, clock.seconds()?)?);
        }
        figures.push(Figure::cost("peak resident MiB a broker", usage::peak_resident_mib(pids)?));
        driver.order(&format!("delete {topic}"))?;
        Ok(figures)
    }

    fn rates(&self, verb: &str, answer: &Answer, cpu_seconds: f64) -> Result<[Figure; 2]> {
        let records = answer.get("records")?;
        let (unit, amount) = match self.unit {
            Unit::Records => ("records", records),
            Unit::Megabytes => ("MB", records * self.record_bytes as f64 / 1e6),
        };
        Ok([
            Figure::gain(format!("{unit} {verb} a second"), amount / answer.get("seconds")?),
            Figure::gain(format!("{unit} {verb} per broker CPU second"), amount / cpu_seconds),
        ])
    }
}
