//! Brings the status topic in line with the board.
//!
//! It compares the two, so a status that a former owner writes late is put right by the new one.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;

use crate::board::{Board, Report};
use crate::store::{Configs, Entry, State, Status, Statuses};
use crate::worker::Worker;

/// Two workers that both take a task for theirs must not flood the topic.
const PAUSE: Duration = Duration::from_millis(20);

pub(super) async fn run(worker: &Worker) -> Infallible {
    loop {
        let due = worker.until(|board, configs, statuses| {
            let entries = corrections(worker, board, configs, statuses);
            let is_due = !entries.is_empty() || !board.topics_used.is_empty();
            is_due.then(|| (entries, board.topics_used.clone()))
        });
        let (mut entries, used) = due.await;
        entries.extend(
            used.iter()
                .map(|((name, topic), &task)| Statuses::topic_entry(name, topic, Some(task))),
        );
        let written = async {
            worker.statuses.write(entries).await?;
            worker.statuses.skim().await
        };
        match written.await {
            Ok(()) => worker
                .board
                .send_modify(|it| it.topics_used.retain(|key, _| !used.contains_key(key))),
            Err(error) => {
                tracing::warn!(%error, "cannot store statuses");
                sleep(Duration::from_secs(1)).await;
            }
        }
        sleep(PAUSE).await;
    }
}

/// Whether no task is recorded as being at work here.
pub(super) fn has_withdrawn(worker: &Worker, statuses: &Statuses) -> bool {
    statuses.tasks.values().all(|it| it.worker_id != worker.id || it.state == State::Unassigned)
}

fn corrections(worker: &Worker, board: &Board, configs: &Configs, stored: &Statuses) -> Vec<Entry> {
    let correct = |name: &str, known: Option<&Status>, report: &Report| {
        let says = |it: &Status| {
            (&it.worker_id, it.state, &it.trace) == (&worker.id, report.state, &report.trace)
        };
        (!known.is_some_and(says)).then(|| Status {
            state: report.state,
            trace: report.trace.clone(),
            worker_id: worker.id.clone(),
            generation: board.standing.as_ref().map_or(0, |it| it.generation),
            version: configs.get(name).and_then(|it| worker.version(it.settings())),
        })
    };
    let (mut entries, leads) = (Vec::new(), board.term.is_some());
    for (id, held) in board.held.iter().filter(|_| board.standing.is_some()) {
        // Its entry on the board stays until the next rebalance, but it has stopped.
        let is_gone = held.report.state == State::Unassigned && !configs.has(id);
        let known = stored.tasks.get(id);
        if let Some(status) = correct(&id.connector, known, &held.report).filter(|_| !is_gone) {
            entries.push(Statuses::task_entry(id, Some(&status)));
        } else if is_gone && known.is_some_and(|it| it.worker_id == worker.id) {
            entries.push(Statuses::task_entry(id, None));
        }
    }
    for (id, known) in stored.tasks.iter().filter(|(id, _)| !board.held.contains_key(id)) {
        let is_own = known.worker_id == worker.id;
        if !configs.has(id) && (is_own || leads && board.misses(&known.worker_id)) {
            entries.push(Statuses::task_entry(id, None));
        } else if is_own
            && let Some(status) = correct(&id.connector, Some(known), &Report::default())
        {
            entries.push(Statuses::task_entry(id, Some(&status)));
        }
    }
    if leads {
        let is_gone = |name: &&String| configs.get(name).is_none();
        for (name, report) in board.connectors.iter().filter(|(name, _)| !is_gone(name)) {
            let status = correct(name, stored.connectors.get(name), report);
            entries.extend(status.map(|status| Statuses::connector_entry(name, Some(&status))));
        }
        entries.extend(
            stored
                .connectors
                .keys()
                .filter(is_gone)
                .map(|name| Statuses::connector_entry(name, None)),
        );
        entries.extend(
            stored.topics.keys().filter(is_gone).flat_map(|name| stored.forget_topics(name)),
        );
    }
    entries
}
