//! What the workloads share: the driver, the running clusters, the table, and taking turns.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Pace;
use super::driver::Driver;
use super::table::{Figure, Table};
use crate::cluster::{Cluster, System};

pub(super) struct Session {
    pub(super) driver: Driver,
    pub(super) table: Table,
    pub(super) pace: Pace,
    pub(super) binary: PathBuf,
    /// One of each system, or none.
    clusters: Vec<Cluster>,
}

impl Session {
    pub(super) fn new(binary: PathBuf, pace: Pace) -> Result<Self> {
        let (driver, table) = (Driver::start()?, Table::default());
        Ok(Self { driver, table, pace, binary, clusters: Vec::new() })
    }

    /// Has a cluster of each system running, with this many brokers.
    pub(super) fn use_clusters(&mut self, size: usize) -> Result<()> {
        if self.clusters.first().is_none_or(|cluster| cluster.size() != size) {
            self.stop_clusters();
            for system in System::BOTH {
                self.clusters.push(Cluster::start(system, &self.binary, size)?);
            }
        }
        Ok(())
    }

    pub(super) fn stop_clusters(&mut self) {
        self.clusters.clear();
    }

    /// After a failure, when the driver and the brokers may be in any state.
    pub(super) fn start_over(&mut self) -> Result<()> {
        self.driver = Driver::start()?;
        self.stop_clusters();
        Ok(())
    }

    /// Runs `trial` on each cluster with its figures thrown away. Millrace's turn is there to
    /// warm up the driver, so it is the shorter.
    pub(super) fn warm_up(&mut self, trial: impl Trial) -> Result<()> {
        for cluster in &mut self.clusters {
            let length = match cluster.system() {
                System::Millrace => self.pace.warm_up / 4,
                System::Kafka => self.pace.warm_up,
            };
            attempt(&trial, &mut self.driver, cluster, length)?;
        }
        Ok(())
    }

    /// Runs `trial` on the clusters in turn, and records its figures under `title`.
    pub(super) fn alternate(&mut self, title: &str, trial: impl Trial) -> Result<()> {
        for _ in 0..self.pace.runs {
            for turn in 0..self.clusters.len() {
                self.clusters.iter().try_for_each(Cluster::await_quiet)?;
                let cluster = &mut self.clusters[turn];
                let figures = attempt(&trial, &mut self.driver, cluster, self.pace.run)?;
                self.table.record(title, cluster.system(), figures)?;
            }
        }
        Ok(())
    }
}

/// One measurement of one cluster, of about the given length.
pub(super) trait Trial:
    Fn(&mut Driver, &mut Cluster, Duration) -> Result<Vec<Figure>>
{
}

impl<F: Fn(&mut Driver, &mut Cluster, Duration) -> Result<Vec<Figure>>> Trial for F {}

fn attempt(
    trial: &impl Trial,
    driver: &mut Driver,
    cluster: &mut Cluster,
    length: Duration,
) -> Result<Vec<Figure>> {
    trial(driver, cluster, length)
        .inspect_err(|_| cluster.show_logs())
        .with_context(|| format!("on {:?}", cluster.system()))
}
