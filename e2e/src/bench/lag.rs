//! A consumer group with one slow member, under the `uniform` and the `lag` assignor.

use std::thread;

use anyhow::Result;

use super::driver::Driver;
use super::session::Session;
use super::table::Figure;
use crate::cluster::{Cluster, System};

const PARTITIONS: usize = 12;
/// Each member is given 500 records a second. A fast one manages 1,000.
const LOAD: &str = "members=4 rate=2000 speed=1000";
/// The assignor, and how many times slower the first member is.
const GROUPS: [(&str, usize); 3] = [("uniform", 5), ("lag", 5), ("lag", 1)];
const SAMPLES: u32 = 4;

/// The members mostly sleep, so the groups run at once.
pub(super) fn run(session: &mut Session) -> Result<()> {
    session.stop_clusters();
    let Session { driver, table, pace, binary, .. } = session;
    let cluster = Cluster::start(System::Millrace, binary, 3)?;
    let mut runs = Vec::new();
    for (assignor, slowdown) in GROUPS {
        let topic = driver.create_topic(&cluster, PARTITIONS, "")?;
        let millis = pace.lag.as_millis();
        let order = format!(
            "laggard {topic} {LOAD} assignor={assignor} slowdown={slowdown} millis={millis}"
        );
        runs.push(thread::spawn(move || Driver::start()?.order(&order)));
    }
    for ((assignor, slowdown), run) in GROUPS.into_iter().zip(runs) {
        let answer = run.join().expect("the driver does not panic")?;
        let mut figures = Vec::new();
        for nth in 1..=SAMPLES {
            let name = format!("lag after {} s, records", (pace.lag * nth / SAMPLES).as_secs());
            figures.push(Figure::cost(name, answer.get(&format!("lag{nth}"))?));
        }
        figures.push(Figure::cost("highest lag, records", answer.get("peak")?));
        figures.push(Figure::count("changes of a member's share", answer.get("changes")?));
        let members = if slowdown == 1 { "equal members" } else { "one member five times slower" };
        table.record(&format!("`{assignor}` assignor, {members}"), System::Millrace, figures)?;
    }
    Ok(())
}
