//! The worker itself: its version, its health and its loggers.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Shared;
use super::request::{Names, Query, Refusal, Reply, text};
use crate::herder::Pen;
use crate::store::Configs;
use crate::{definition, loggers};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn root(State(worker): Shared) -> Json<Value> {
    let version = env!("CARGO_PKG_VERSION");
    Json(
        json!({"version": version, "commit": "millrace", "kafka_cluster_id": worker.cluster_id.get()}),
    )
}

pub(super) async fn health(State(worker): Shared) -> (StatusCode, Json<Value>) {
    _ = timeout(HEALTH_TIMEOUT, worker.until(|board, _, _| board.standing.as_ref().map(drop)))
        .await;
    let board = worker.board.borrow();
    let waiting = format!("The worker is waiting for {}", board.obstacle);
    let (code, status, message) = match (&board.standing, board.rebalances) {
        (Some(_), _) => (StatusCode::OK, "healthy", "The worker is ready for requests".into()),
        (None, 0) => (StatusCode::SERVICE_UNAVAILABLE, "starting", waiting),
        (None, _) => (StatusCode::INTERNAL_SERVER_ERROR, "unhealthy", waiting),
    };
    (code, Json(json!({"status": status, "message": message})))
}

pub(super) async fn loggers(State(worker): Shared) -> Json<Value> {
    Json(json!(worker.loggers.all()))
}

pub(super) async fn logger(State(worker): Shared, Names(name, _): Names) -> Reply {
    let logger = worker.loggers.all().remove(&name);
    Ok(Json(json!(logger.ok_or_else(|| Refusal::missing(format!("Logger {name}")))?)))
}

pub(super) async fn set_logger(
    State(worker): Shared,
    Names(name, _): Names,
    query: Query,
    body: Bytes,
) -> Reply<Response> {
    let level = definition::settings(&text(&body)?)?.remove("level");
    let level = level.ok_or_else(|| Refusal::bad("level: it is required"))?.trim().to_uppercase();
    loggers::filter(&level).ok_or_else(|| Refusal::missing(format!("Level {level}")))?;
    if !query.all("scope").iter().any(|it| it.eq_ignore_ascii_case("cluster")) {
        return Ok(Json(worker.loggers.set(&name, &level).map_err(Refusal::bad)?).into_response());
    }
    worker.loggers.admits(&name).map_err(Refusal::bad)?;
    Pen::take(&worker).await?.write(vec![Configs::logger_entry(&name, &level)]).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
