//! Gets a request to the worker that can serve it, and waits out rebalances on the way.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use millrace_http::{Answer, CallError, Pass, Server, escape};
use tokio::time::{Instant, sleep, timeout};

use super::Shared;
use super::request::{Addressee, Query, Refusal, Reply};
use crate::worker::Worker;

const BODY_BYTES_MAX: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
/// It outlasts the session of a leader that has died.
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(30);
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
/// With the brokers away, a read gets what is known.
const SKIM_TIMEOUT: Duration = Duration::from_secs(1);

/// So that what one worker has answered, every other one knows.
pub(super) async fn freshen(
    State(worker): Shared,
    request: Request,
    next: Next,
) -> Reply<Response> {
    let loaded = worker.until(|board, _, _| board.is_loaded.then_some(()));
    if timeout(LOAD_TIMEOUT, loaded).await.is_err() {
        let awaited = worker.board.borrow().awaiting().unwrap_or_default();
        return Err(Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the worker is waiting for {awaited}"),
        ));
    }
    _ = timeout(SKIM_TIMEOUT, async {
        tokio::join!(worker.configs.skim(), worker.statuses.skim())
    })
    .await;
    Ok(next.run(request).await)
}

pub(super) async fn forward(
    State(worker): Shared,
    request: Request,
    next: Next,
) -> Reply<Response> {
    let (parts, body) = request.into_parts();
    let body = timeout(BODY_TIMEOUT, to_bytes(body, BODY_BYTES_MAX)).await;
    let body = body.map_err(|_| Refusal::of(StatusCode::REQUEST_TIMEOUT))?.map_err(|_| {
        Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a body must be whole, and at most {BODY_BYTES_MAX} bytes"),
        )
    })?;
    let served = timeout(REQUEST_TIMEOUT, serve(&worker, &parts, body, next)).await;
    served.unwrap_or_else(|_| Err(Refusal::unable("Request timed out, and may yet take effect")))
}

async fn serve(worker: &Worker, parts: &Parts, body: Bytes, next: Next) -> Reply<Response> {
    let (start, query) = (Instant::now(), Query::of(parts));
    let mut hindrance = String::from("a rebalance is under way");
    while start.elapsed() < REBALANCE_TIMEOUT {
        let response =
            next.clone().run(Request::from_parts(parts.clone(), Body::from(body.clone()))).await;
        let other = match response.extensions().get() {
            None => return Ok(response),
            // The worker that has forwarded it tries again.
            Some(_) if query.flag("forward") == Some(false) => return Ok(response),
            Some(Addressee::Leader) => {
                worker.board.borrow().standing.as_ref().map(|it| it.leader.clone())
            }
            Some(Addressee::Owner(owner)) => owner.clone(),
        };
        if let Some(other) = other.filter(|other| *other != worker.id) {
            match call(worker, &other, parts, body.clone()).await {
                Ok(answer) if answer.status == StatusCode::MISDIRECTED_REQUEST => {}
                Ok(answer) => return Ok(relay(answer)),
                Err((cause, may_have_arrived))
                    if may_have_arrived && parts.method != Method::PUT =>
                {
                    return Err(Refusal::unable(format!(
                        "{cause}; the request may have taken effect"
                    )));
                }
                Err((cause, _)) => hindrance = cause,
            }
        }
        sleep(Duration::from_millis(50)).await;
    }
    let awaited =
        worker.board.borrow().awaiting().map(|it| format!("the worker is waiting for {it}"));
    Err(Refusal::new(
        StatusCode::CONFLICT,
        format!("Cannot complete request: {}", awaited.unwrap_or(hindrance)),
    ))
}

/// A failure comes with whether the request may have arrived.
async fn call(
    worker: &Worker,
    other: &str,
    parts: &Parts,
    body: Bytes,
) -> Result<Answer, (String, bool)> {
    let pass = Pass {
        connector: worker.config.rest.connector.clone(),
        authorization: parts.headers.get(header::AUTHORIZATION).cloned(),
    };
    let scheme = if pass.connector.is_some() { "https" } else { "http" };
    let server: Server =
        format!("{scheme}://{other}").parse().map_err(|error| (format!("{error}"), false))?;
    let path =
        format!("{}?forward=false&{}", parts.uri.path(), parts.uri.query().unwrap_or_default());
    let gone = worker.until(|board, _, _| board.misses(other).then_some(()));
    tokio::select! {
        answer = server.call_as(&pass, parts.method.clone(), &path, body, REQUEST_TIMEOUT) => {
            answer.map_err(|error| (error.to_string(), !matches!(error, CallError::Connect(..))))
        }
        // One that leaves on purpose still answers what it has begun.
        () = async { gone.await; sleep(SKIM_TIMEOUT).await } => Err((format!("worker {other} has left the group"), true)),
    }
}

fn relay(answer: Answer) -> Response {
    let name = (answer.status == StatusCode::CREATED)
        .then(|| answer.json()["name"].as_str().map(location));
    let kind = (!answer.body.is_empty()).then_some([(header::CONTENT_TYPE, "application/json")]);
    (answer.status, kind, name.flatten(), Body::from(answer.body)).into_response()
}

pub(super) fn location(name: &str) -> [(header::HeaderName, HeaderValue); 1] {
    let path = format!("/connectors/{}", escape(name));
    [(header::LOCATION, path.try_into().expect("it has been escaped"))]
}
