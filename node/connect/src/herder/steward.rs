//! The leader's care of each connector: it divides the work, and fences the tasks before.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use millrace_client::Producer;
use millrace_data::config::Settings;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{Pen, PenError, reload};
use crate::board::Report;
use crate::config::Resolved;
use crate::connector::Direction;
use crate::spec::{CALL_TIMEOUT, Spec};
use crate::store::{Configs, State, StoreError, Stored, Target, TaskId};
use crate::task::Backoff;
use crate::worker::Worker;

/// How often a connector is asked whether its work has changed.
const INTERVAL: Duration = Duration::from_secs(30);
const FENCES_AT_ONCE: usize = 16;

pub(super) async fn run(worker: &Arc<Worker>) -> Infallible {
    loop {
        let term = worker.until(|board, _, _| board.term).await;
        let deposed = worker.until(|board, _, _| (board.term != Some(term)).then_some(()));
        tokio::select! {
            biased;
            () = deposed => worker.board.send_modify(|board| board.connectors.clear()),
            never = lead(worker) => match never {},
        }
    }
}

/// Each connector has a task of its own, so that one which hangs holds up no other.
async fn lead(worker: &Arc<Worker>) -> Infallible {
    let (mut tending, mut tended) = (JoinSet::new(), BTreeSet::new());
    loop {
        let new = worker.until(|_, configs, _| {
            configs.connectors().map(|(name, _)| name).find(|&name| !tended.contains(name)).cloned()
        });
        tokio::select! {
            name = new => {
                tended.insert(name.clone());
                tending.spawn(tend(worker.clone(), name));
            }
            Some(Ok(name)) = tending.join_next() => { tended.remove(&name); }
        }
    }
}

/// What calls for another look at a connector.
fn cue(stored: &Stored) -> (i64, Target, i64) {
    (stored.configured_at, stored.target, stored.restarted_at)
}

enum Setback {
    Connector(String),
    Pen(PenError),
}

impl<E: Into<PenError>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Pen(error.into())
    }
}

/// Returns the name, once the connector is deleted.
async fn tend(worker: Arc<Worker>, name: String) -> String {
    let mut backoff = Backoff::new(INTERVAL);
    loop {
        let Some(stored) = worker.configs.now().get(&name).cloned() else { break };
        let resolved = worker.resolve(stored.settings()).await;
        let (report, is_settled) = match settle(&worker, &name, &stored, &resolved).await {
            Ok(state) => (Some(state.into()), true),
            Err(Setback::Connector(cause)) => {
                (Some(Report::because(State::Failed, &resolved.secrets.hide(&cause))), false)
            }
            Err(Setback::Pen(error)) => {
                let cause = resolved.secrets.hide(&error.to_string());
                tracing::warn!(connector = name, cause, "cannot store the connector's tasks");
                (None, false)
            }
        };
        if let Some(report) = report {
            publish(&worker, &name, report);
        }
        let pause = if is_settled { INTERVAL } else { backoff.next() };
        let cued = worker.until(|_, configs, _| {
            (configs.get(&name).map(cue) != Some(cue(&stored))).then_some(())
        });
        tokio::select! {
            () = cued => backoff = Backoff::new(INTERVAL),
            () = reload::changed(&worker, stored.settings(), &resolved) => {}
            () = sleep(pause) => {}
        }
    }
    worker.board.send_modify(|board| _ = board.connectors.remove(&name));
    name
}

fn publish(worker: &Worker, name: &str, report: Report) {
    worker.board.send_if_modified(|board| {
        let is_news =
            board.connectors.insert(name.into(), report.clone()).as_ref() != Some(&report);
        if let Some(cause) = report.trace.filter(|_| is_news) {
            tracing::error!(connector = name, cause, "the connector has failed");
        }
        is_news
    });
}

async fn settle(
    worker: &Worker,
    name: &str,
    stored: &Stored,
    resolved: &Resolved,
) -> Result<State, Setback> {
    let spec = Spec::new(&worker.config, &worker.catalog, resolved);
    let (state, is_idle) = match stored.target {
        Target::Started => (State::Running, false),
        Target::Paused => (State::Paused, stored.tasks().is_empty()),
        Target::Stopped => (State::Stopped, true),
    };
    let spec = match spec {
        Ok(spec) => spec,
        Err(_) if is_idle => return Ok(state),
        Err(problems) => return Err(Setback::Connector(problems.to_string())),
    };
    let tasks = if is_idle {
        Vec::new()
    } else {
        divide(&spec, stored, resolved).await.map_err(Setback::Connector)?
    };
    // What is read under the pen is the last word. If that differs, the cue comes again.
    let current = || worker.configs.now().get(name).filter(|it| cue(it) == cue(stored)).cloned();
    if current().is_some_and(|it| !it.has_exactly(&tasks)) {
        let pen = Pen::take(worker).await?;
        if current().is_some_and(|it| !it.has_exactly(&tasks)) {
            pen.write(Configs::task_entries(name, &tasks)).await?;
            tracing::info!(connector = name, tasks = tasks.len(), "divided the connector's work");
        }
    }
    let needs_fence = worker.config.fences() && spec.direction() == Direction::Source;
    if let Some(before) = current().filter(|it| needs_fence && !it.is_fenced()) {
        fence(worker, &spec, before.unfenced).await?;
        let pen = Pen::take(worker).await?;
        if current().is_some_and(|it| it.divided_at == before.divided_at && !it.is_fenced()) {
            pen.write(vec![Configs::fence_entry(name, before.tasks().len())]).await?;
        }
    }
    Ok(state)
}

/// The settings that are stored for each task hold placeholders, never their values.
async fn divide(
    spec: &Spec,
    stored: &Stored,
    resolved: &Resolved,
) -> Result<Vec<Settings>, String> {
    let most = spec.values.number("tasks.max") as usize;
    let asked = timeout(CALL_TIMEOUT, spec.connector.divide(&spec.context, &spec.settings, most));
    let answer =
        asked.await.map_err(|_| format!("the connector gave no answer within {CALL_TIMEOUT:?}"))?;
    let parts = answer.map_err(|failure| failure.message)?;
    if parts.len() > most {
        return Err(format!("the connector made {} tasks, and tasks.max is {most}", parts.len()));
    }
    let class = &spec.connector.description().class;
    let class = format!("{}Task", class.strip_suffix("Connector").unwrap_or(class));
    let task = |own: Settings| {
        let mut all = stored.settings().clone();
        all.insert("task.class".into(), class.clone());
        let added = own.into_iter().filter(|(key, value)| spec.settings.get(key) != Some(value));
        all.extend(added.map(|(key, value)| (key, resolved.secrets.restore(&value))));
        all
    };
    Ok(parts.into_iter().map(task).collect())
}

/// Takes over each task's transactional id, which aborts what it has open and refuses it more.
async fn fence(worker: &Worker, spec: &Spec, tasks: usize) -> Result<(), StoreError> {
    let one = async |task| {
        let mut config = spec.clients.producer.clone();
        config.transactional_id =
            Some(worker.transactional_id(&TaskId::new(&spec.context.name, task)));
        let producer = Producer::new(spec.clients.writes_to(&worker.config), config)?;
        Ok(producer.init_transactions().await?)
    };
    stream::iter((0..tasks).map(Ok)).try_for_each_concurrent(FENCES_AT_ONCE, one).await
}
