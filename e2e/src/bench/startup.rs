//! How soon a new broker takes a write, and how much memory it then holds.

use anyhow::Result;

use super::session::Session;
use super::table::Figure;
use crate::cluster::{Cluster, System};
use crate::usage;

/// With its default pauses, the producer would take longer than the broker.
const EAGER: &str = "linger.ms=0 retry.backoff.ms=2 retry.backoff.max.ms=10 \
                     reconnect.backoff.ms=2 reconnect.backoff.max.ms=10";

pub(super) fn run(session: &mut Session) -> Result<()> {
    session.stop_clusters();
    // For the driver to load its classes.
    trial(session, System::Millrace)?;
    for _ in 0..session.pace.runs {
        for system in System::BOTH {
            let figures = trial(session, system)?;
            session.table.record("one new broker", system, figures)?;
        }
    }
    Ok(())
}

fn trial(session: &mut Session, system: System) -> Result<Vec<Figure>> {
    let mut cluster = Cluster::spawn(system, &session.binary, 1, &[])?;
    let order = format!("first-write servers={} topic=first {EAGER}", cluster.servers(None));
    let written = session.driver.order(&order).inspect_err(|_| cluster.show_logs())?;
    cluster.await_quiet()?;
    Ok(vec![
        Figure::cost("start to first acknowledged write, s", written.get("seconds")?),
        Figure::cost("idle resident MiB", usage::resident_mib(cluster.pids())?),
    ])
}
