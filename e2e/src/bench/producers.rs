//! What a record costs the program that sends it: our producer beside librdkafka's and Java's.

use std::path::Path;

use anyhow::Result;

use super::driver::Driver;
use super::session::Session;
use super::table::Figure;
use crate::clients::c;
use crate::cluster::{Cluster, System};
use crate::process::Run;
use crate::tools::command;
use crate::usage::{self, CpuClock};

const PARTITIONS: usize = 6;
const RECORD_BYTES: &str = "100";
/// A run has this many records for each second that the pace gives it.
const RECORDS_PER_SECOND: u64 = 1_000_000;
/// The defaults of Java and of librdkafka.
const BATCH_BYTES: [usize; 2] = [16_384, 1_000_000];

#[derive(Clone, Copy)]
enum Producer {
    Millrace,
    Librdkafka,
    Java,
}

struct Load<'a> {
    binary: &'a Path,
    cluster: &'a Cluster,
    records: u64,
    batch_bytes: usize,
}

pub(super) fn run(session: &mut Session) -> Result<()> {
    session.stop_clusters();
    let Session { driver, table, pace, binary, .. } = session;
    let cluster = Cluster::start(System::Millrace, binary, 1)?;
    for batch_bytes in BATCH_BYTES {
        let records = RECORDS_PER_SECOND * pace.run.as_secs();
        let load = Load { binary, cluster: &cluster, records, batch_bytes };
        // To warm the JVM up.
        load.nanos_per_record(Producer::Java, driver)?;
        for _ in 0..pace.runs {
            let mut figures = Vec::new();
            for (name, producer) in [
                ("our client", Producer::Millrace),
                ("librdkafka", Producer::Librdkafka),
                ("Java", Producer::Java),
            ] {
                let cost = load.nanos_per_record(producer, driver)?;
                figures.push(Figure::cost(format!("{name}, CPU ns a record"), cost));
            }
            let title = format!("producers: 100 B, `batch.size={batch_bytes}`");
            table.record(&title, System::Millrace, figures)?;
        }
    }
    Ok(())
}

impl Load<'_> {
    fn nanos_per_record(&self, producer: Producer, driver: &mut Driver) -> Result<f64> {
        let topic = driver.create_topic(self.cluster, PARTITIONS, "")?;
        let (servers, name) = (self.cluster.servers(None), driver.newest_topic());
        let (records, batching) =
            (self.records.to_string(), format!("batch.size={}", self.batch_bytes));
        let seconds = match producer {
            Producer::Millrace => usage::of_children(|| {
                let mut perf = command(self.binary);
                perf.args(["perf", "produce", &name, "-b", &servers, "-X", &batching]);
                perf.args(["--records", &records, "--size", RECORD_BYTES]).read()
            })?,
            Producer::Librdkafka => {
                let mut pour = c::pour()?;
                pour.args([&servers, &name, &records, RECORD_BYTES, &batching]);
                usage::of_children(|| pour.read())?
            }
            Producer::Java => {
                let clock = CpuClock::start(&[driver.pid()])?;
                driver.order(&format!(
                    "pour {topic} records={records} bytes={RECORD_BYTES} {batching}"
                ))?;
                clock.seconds()?
            }
        };
        driver.order(&format!("read {topic} records={records} millis=0"))?;
        driver.order(&format!("delete {topic}"))?;
        Ok(seconds * 1e9 / self.records as f64)
    }
}
