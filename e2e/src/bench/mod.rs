//! `cargo xtask bench`: Millrace and Apache Kafka under the same load, taking turns in one run.
//!
//! A workload is a line in [`WORKLOADS`] and a function that asks the [`Session`] for clusters,
//! gives orders to the Java driver, and returns figures.

mod driver;
mod failover;
mod handover;
mod hardware;
mod lag;
mod latency;
mod operator;
mod pipe;
mod pipeline;
mod producers;
mod saturation;
mod session;
mod startup;
mod table;
mod throughput;
mod worker;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use self::session::Session;
use crate::build::{self, Profile};
use crate::process::Run;

type Workload = fn(&mut Session) -> Result<()>;

/// In the order in which they run. Neighbours with equal cluster sizes share their brokers.
const WORKLOADS: &[(&str, Workload)] = &[
    ("startup", startup::run),
    ("small", throughput::small),
    ("bulk", throughput::bulk),
    ("flush", throughput::flush),
    ("replicated", throughput::replicated),
    ("latency", latency::run),
    ("failover", failover::run),
    ("producers", producers::run),
    ("pipeline", pipeline::run),
    ("handover", handover::run),
    ("operator", operator::run),
    ("lag", lag::run),
    ("saturation", saturation::run),
];
/// These take too long to run unless named.
const ON_REQUEST: [&str; 3] = ["operator", "lag", "saturation"];

#[derive(Default)]
pub struct Options {
    pub quick: bool,
    pub runs: Option<usize>,
    /// A `millrace` to measure, in place of a release build of this checkout.
    pub binary: Option<PathBuf>,
}

/// How often and how long to measure.
#[derive(Clone, Copy)]
struct Pace {
    runs: usize,
    /// Of load on Kafka, before the runs of each workload.
    warm_up: Duration,
    run: Duration,
    lag: Duration,
    saturation: Duration,
}

impl Pace {
    const FULL: Self = Self::new(3, 12, 4, 120, 600);
    const QUICK: Self = Self::new(1, 2, 2, 60, 30);

    const fn new(runs: usize, warm_up: u64, run: u64, lag: u64, saturation: u64) -> Self {
        Self {
            runs,
            warm_up: Duration::from_secs(warm_up),
            run: Duration::from_secs(run),
            lag: Duration::from_secs(lag),
            saturation: Duration::from_secs(saturation),
        }
    }
}

pub fn names() -> String {
    WORKLOADS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}

/// Runs the `chosen` workloads, or the usual ones, and prints the table. One that fails does not
/// stop the later ones.
pub fn run(chosen: &[String], options: Options) -> Result<()> {
    if let Some(unknown) = chosen.iter().find(|it| WORKLOADS.iter().all(|(name, _)| name != it)) {
        bail!("there is no workload {unknown}; there are {}", names());
    }
    let mut pace = if options.quick { Pace::QUICK } else { Pace::FULL };
    pace.runs = options.runs.unwrap_or(pace.runs);
    ensure!(pace.runs > 0, "--runs needs at least 1");
    let binary = match options.binary {
        Some(path) if path.is_file() => path.canonicalize()?,
        Some(path) => bail!("there is no file {}", path.display()),
        None => {
            build::cargo("build").args(["--release", "-p", "millrace"]).run()?;
            build::binary(Profile::Release, "millrace")
        }
    };
    let hardware = hardware::describe()?;
    let wanted = |name: &str| match chosen {
        [] => !ON_REQUEST.contains(&name),
        _ => chosen.iter().any(|it| it == name),
    };

    let mut session = Session::new(binary, pace)?;
    let mut failed = Vec::new();
    for (name, workload) in WORKLOADS.iter().filter(|(name, _)| wanted(name)) {
        let start = Instant::now();
        if let Err(error) = workload(&mut session) {
            eprintln!("{name} failed: {error:#}");
            session.start_over()?;
            failed.push(*name);
        }
        eprintln!("=== {name} took {} s", start.elapsed().as_secs());
    }
    println!("{}\n{hardware}", session.table);
    println!(
        "Medians of {} run(s), with the lowest and highest in brackets; counts are totals. \
         A ratio above 1 favours Millrace.{}",
        pace.runs,
        if options.quick { " With --quick, Kafka's JVM is not yet warm." } else { "" }
    );
    ensure!(failed.is_empty(), "these workloads failed: {}", failed.join(", "));
    Ok(())
}
