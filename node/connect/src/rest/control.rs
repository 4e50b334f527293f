//! Shows and changes how a connector and its tasks are running.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::request::{Addressee, Names, Query, Refusal, Reply};
use super::{Shared, view};
use crate::herder::Pen;
use crate::store::{self, Configs, Stored, Target, TaskId};
use crate::worker::Worker;

pub(super) async fn status(State(worker): Shared, Names(name, _): Names) -> Reply {
    Ok(Json(view::status(&worker, &name, &view::stored(&worker, &name)?)))
}

fn task(worker: &Worker, Names(name, number): Names) -> Reply<(TaskId, Stored)> {
    let stored = view::stored(worker, &name)?;
    let task = number.parse().ok().filter(|&task| task < stored.tasks().len());
    let task = task.ok_or_else(|| Refusal::missing(format!("Task {name}-{number}")))?;
    Ok((TaskId::new(&name, task), stored))
}

pub(super) async fn task_status(State(worker): Shared, names: Names) -> Reply {
    let (id, stored) = task(&worker, names)?;
    Ok(Json(view::task(&worker, &id, &stored)))
}

async fn enter(worker: &Worker, name: &str, target: Target) -> Reply<()> {
    let pen = Pen::take(worker).await?;
    if view::stored(worker, name)?.target != target {
        let mut entries =
            if target == Target::Stopped { Configs::task_entries(name, &[]) } else { Vec::new() };
        entries.push(Configs::target_entry(name, target));
        pen.write(entries).await?;
    }
    Ok(())
}

pub(super) async fn pause(State(worker): Shared, Names(name, _): Names) -> Reply<StatusCode> {
    enter(&worker, &name, Target::Paused).await.map(|()| StatusCode::ACCEPTED)
}

pub(super) async fn resume(State(worker): Shared, Names(name, _): Names) -> Reply<StatusCode> {
    enter(&worker, &name, Target::Started).await.map(|()| StatusCode::ACCEPTED)
}

pub(super) async fn stop(State(worker): Shared, Names(name, _): Names) -> Reply<StatusCode> {
    enter(&worker, &name, Target::Stopped).await.map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn restart(
    State(worker): Shared,
    Names(name, _): Names,
    query: Query,
) -> Reply<Response> {
    let [include_tasks, only_failed] =
        ["includeTasks", "onlyFailed"].map(|key| query.flag(key) == Some(true));
    let pen = Pen::take(&worker).await?;
    let mut status = view::status(&worker, &name, &view::stored(&worker, &name)?);
    pen.write(vec![Configs::restart_entry(&name, include_tasks, only_failed)]).await?;
    if !include_tasks && !only_failed {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let mark = |part: &mut Value| {
        if !only_failed || part["state"] == json!(store::State::Failed) {
            part["state"] = json!(store::State::Restarting);
        }
    };
    mark(&mut status["connector"]);
    status["tasks"].as_array_mut().filter(|_| include_tasks).into_iter().flatten().for_each(mark);
    Ok((StatusCode::ACCEPTED, Json(status)).into_response())
}

pub(super) async fn restart_task(State(worker): Shared, names: Names) -> Reply<StatusCode> {
    let (id, _) = task(&worker, names)?;
    let mut before = None;
    worker
        .board
        .send_if_modified(|board| {
            let is_own = board.should_hold(&id);
            let Some(held) = board.held.get_mut(&id).filter(|_| is_own) else { return false };
            held.restarts_asked += 1;
            before = Some(held.since).filter(|_| held.report.state != store::State::Paused);
            true
        })
        .then_some(())
        .ok_or_else(|| {
            let status =
                view::task_status(&worker, &id).filter(|it| it.state != store::State::Unassigned);
            Refusal::Elsewhere(Addressee::Owner(status.map(|it| it.worker_id)))
        })?;
    // As in Kafka, the answer comes once the old run has ended.
    let restarted = worker.until(|board, _, _| {
        let is_past = |it: &crate::board::Held| {
            Some(it.since) != before && it.report.state != store::State::Restarting
        };
        board.held.get(&id).is_none_or(is_past).then_some(())
    });
    _ = timeout(worker.config.grace() + Duration::from_secs(1), restarted).await;
    Ok(StatusCode::NO_CONTENT)
}

fn permitted(worker: &Worker, key: &str) -> Reply<()> {
    let refusal = || Refusal::new(StatusCode::FORBIDDEN, format!("the worker has {key}=false"));
    worker.config.values.flag(key).then_some(()).ok_or_else(refusal)
}

pub(super) async fn topics(State(worker): Shared, Names(name, _): Names) -> Reply {
    permitted(&worker, "topic.tracking.enable")?;
    let topics = worker.statuses.now().topics.get(&name).cloned().unwrap_or_default();
    Ok(Json(json!({name: {"topics": topics}})))
}

pub(super) async fn reset_topics(
    State(worker): Shared,
    Names(name, _): Names,
) -> Reply<StatusCode> {
    permitted(&worker, "topic.tracking.enable")?;
    permitted(&worker, "topic.tracking.allow.reset")?;
    let entries = worker.statuses.now().forget_topics(&name);
    worker.statuses.write(entries).await?;
    Ok(StatusCode::ACCEPTED)
}
