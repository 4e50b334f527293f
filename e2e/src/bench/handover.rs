//! How long tasks pause when one of two workers is told to stop.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use millrace_testkit::Signal;
use tempfile::TempDir;

use super::pipe::Pipe;
use super::session::Session;
use super::table::Figure;
use super::worker::{Group, Worker};
use crate::cluster::{Cluster, System};
use crate::wait;

const PIPES: usize = 4;
/// Between two lines of a pipe. A gap can be no shorter.
const TICK: Duration = Duration::from_millis(10);
const WAIT_MAX: Duration = Duration::from_secs(120);

pub(super) fn run(session: &mut Session) -> Result<()> {
    session.stop_clusters();
    let broker = Cluster::start(System::Millrace, &session.binary, 1)?;
    for _ in 0..session.pace.runs {
        for system in System::BOTH {
            let folder = TempDir::with_prefix("handover-")?;
            let mut pipes = Vec::new();
            for _ in 0..PIPES {
                session.driver.create_topic(&broker, 1, "")?;
                pipes.push(Pipe::new(folder.path(), session.driver.newest_topic())?);
            }
            let group = Group {
                system,
                millrace: &session.binary,
                servers: broker.servers(None),
                name: format!("of-{}", session.driver.newest_topic()),
                folder: folder.path(),
            };
            let (stayer, mut leaver) = (group.start()?, group.start()?);
            let figures = trial(&stayer, &mut leaver, pipes, session.pace.run);
            let figures = leaver.explain(stayer.explain(figures))?;
            session.table.record("SIGTERM of one of two workers", system, figures)?;
        }
    }
    Ok(())
}

fn trial(
    stayer: &Worker,
    leaver: &mut Worker,
    pipes: Vec<Pipe>,
    length: Duration,
) -> Result<Vec<Figure>> {
    // In this order, each worker gets some of both kinds.
    pipes.iter().try_for_each(|pipe| pipe.add_source(stayer))?;
    pipes.iter().try_for_each(|pipe| pipe.add_sink(stayer))?;
    let connectors: Vec<_> = pipes.iter().map(Pipe::connectors).collect();
    let kinds_on = |worker: &Worker| {
        let mut kinds = [false; 2];
        for (kind, name) in connectors.iter().flat_map(|both| both.iter().enumerate()) {
            kinds[kind] |= stayer.runs(name, worker)?;
        }
        Ok::<_, anyhow::Error>(kinds)
    };
    ensure!(kinds_on(leaver)? == [true; 2], "no source or no sink would move");

    let mut flow = Flow::new(pipes);
    flow.catch_up()?;
    flow.take_longest_gap();
    flow.keep_up(length)?;
    let steady = flow.take_longest_gap();
    leaver.process.signal(Signal::TERM);
    flow.until("the worker to end", |_| leaver.process.exit_status().is_some())?;
    flow.catch_up()?;
    // A second round of the rebalance would pause tasks again.
    flow.keep_up(length)?;
    flow.catch_up()?;
    wait::until("all tasks to have moved", || {
        ensure!(kinds_on(leaver)? == [false; 2], "one has not");
        Ok(())
    })?;

    let total = |count: fn(&Pipe) -> u64| flow.pipes.iter().map(count).sum::<u64>() as f64;
    Ok(vec![
        Figure::cost("longest gap, s (target 1)", flow.longest_gap.as_secs_f64()),
        Figure::cost("longest gap before the signal, s", steady.as_secs_f64()),
        Figure::count("lines lost", total(|pipe| pipe.lost)),
        Figure::count("lines repeated", total(|pipe| pipe.repeated)),
    ])
}

/// Feeds the pipes, and times the gaps between new lines at the end of each.
struct Flow {
    pipes: Vec<Pipe>,
    last_arrivals: Vec<Instant>,
    longest_gap: Duration,
}

impl Flow {
    fn new(pipes: Vec<Pipe>) -> Self {
        Self {
            last_arrivals: vec![Instant::now(); pipes.len()],
            pipes,
            longest_gap: Duration::ZERO,
        }
    }

    fn take_longest_gap(&mut self) -> Duration {
        std::mem::take(&mut self.longest_gap)
    }

    fn until(&mut self, what: &str, mut holds: impl FnMut(&[Pipe]) -> bool) -> Result<()> {
        let start = Instant::now();
        while !holds(&self.pipes) {
            ensure!(start.elapsed() < WAIT_MAX, "waited {WAIT_MAX:?} for {what}");
            for (pipe, last) in self.pipes.iter_mut().zip(&mut self.last_arrivals) {
                pipe.write(1)?;
                if pipe.read()? {
                    self.longest_gap = self.longest_gap.max(last.elapsed());
                    *last = Instant::now();
                }
            }
            sleep(TICK);
        }
        Ok(())
    }

    /// Until a line that is written from now on has come through each pipe.
    fn catch_up(&mut self) -> Result<()> {
        let written = self.pipes[0].written;
        self.until("lines to arrive", |pipes| pipes.iter().all(|pipe| pipe.arrived > written))
    }

    fn keep_up(&mut self, length: Duration) -> Result<()> {
        let start = Instant::now();
        self.until("time to pass", |_| start.elapsed() >= length)
    }
}
