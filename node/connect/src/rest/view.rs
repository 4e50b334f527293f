//! A connector and its status, in the shapes of the API.

use serde_json::{Value, json};

use super::request::{Refusal, Reply};
use crate::connector::Direction;
use crate::store::{State, Status, Stored, TaskId};
use crate::worker::Worker;

pub(super) fn stored(worker: &Worker, name: &str) -> Reply<Stored> {
    let stored = worker.configs.now().get(name).cloned();
    stored.ok_or_else(|| Refusal::missing(format!("Connector {name}")))
}

pub(super) fn kind(direction: Option<Direction>) -> &'static str {
    match direction {
        Some(Direction::Source) => "source",
        Some(Direction::Sink) => "sink",
        None => "unknown",
    }
}

pub(super) fn info(worker: &Worker, name: &str, stored: &Stored) -> Value {
    let tasks: Vec<_> = (0..stored.tasks().len()).map(|task| TaskId::new(name, task)).collect();
    let kind = kind(worker.direction(stored.settings()));
    json!({"name": name, "config": stored.settings(), "tasks": tasks, "type": kind})
}

/// What has no status yet is unassigned.
fn state(worker: &Worker, stored: &Stored, status: Option<Status>) -> Value {
    let status =
        status.unwrap_or_else(|| Status { worker_id: worker.id.clone(), ..Status::default() });
    let mut shown = json!({"state": status.state, "worker_id": status.worker_id});
    let version = status.version.or_else(|| worker.version(stored.settings()));
    for (key, value) in [("trace", status.trace), ("version", version)] {
        if let Some(value) = value {
            shown[key] = value.into();
        }
    }
    shown
}

/// A worker that has crashed cannot take back what it last said.
pub(super) fn task_status(worker: &Worker, id: &TaskId) -> Option<Status> {
    let status = worker.statuses.now().tasks.get(id).cloned()?;
    match worker.board.borrow().misses(&status.worker_id) {
        true => Some(Status { state: State::Unassigned, trace: None, ..status }),
        false => Some(status),
    }
}

pub(super) fn task(worker: &Worker, id: &TaskId, stored: &Stored) -> Value {
    let mut shown = state(worker, stored, task_status(worker, id));
    shown["id"] = id.task.into();
    shown
}

pub(super) fn status(worker: &Worker, name: &str, stored: &Stored) -> Value {
    let own = worker.statuses.now().connectors.get(name).cloned();
    let tasks = (0..stored.tasks().len()).map(|nth| task(worker, &TaskId::new(name, nth), stored));
    json!({
        "name": name,
        "connector": state(worker, stored, own),
        "tasks": Vec::from_iter(tasks),
        "type": kind(worker.direction(stored.settings())),
    })
}
