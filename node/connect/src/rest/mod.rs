//! Kafka Connect's REST API.

mod admin;
mod connectors;
mod control;
mod forward;
mod guard;
mod login;
mod offsets;
mod plugins;
mod request;
mod view;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Method, Request, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post, put};
use millrace_http::{Answer, escape};
use request::Refusal;
use serde_json::json;
use tower_service::Service;

use crate::Definition;
use crate::worker::Worker;

type Shared = axum::extract::State<Arc<Worker>>;

pub(crate) fn routes(worker: Arc<Worker>) -> Router {
    let of_connectors = Router::new()
        .route("/connectors", get(connectors::list).post(connectors::create))
        .route("/connectors/{name}", get(connectors::info).delete(connectors::delete))
        .route(
            "/connectors/{name}/config",
            get(connectors::config).put(connectors::put).patch(connectors::patch),
        )
        .route("/connectors/{name}/tasks", get(connectors::tasks))
        .route("/connectors/{name}/status", get(control::status))
        .route("/connectors/{name}/pause", put(control::pause))
        .route("/connectors/{name}/resume", put(control::resume))
        .route("/connectors/{name}/stop", put(control::stop))
        .route("/connectors/{name}/restart", post(control::restart))
        .route("/connectors/{name}/tasks/{task}/status", get(control::task_status))
        .route("/connectors/{name}/tasks/{task}/restart", post(control::restart_task))
        .route("/connectors/{name}/topics", get(control::topics))
        .route("/connectors/{name}/topics/reset", put(control::reset_topics))
        .route(
            "/connectors/{name}/offsets",
            get(offsets::read).patch(offsets::alter).delete(offsets::reset),
        )
        .route_layer(from_fn_with_state(worker.clone(), forward::freshen));
    let inner = of_connectors
        .route("/", get(admin::root))
        .route("/health", get(admin::health))
        .route("/admin/loggers", get(admin::loggers))
        .route("/admin/loggers/{name}", get(admin::logger).put(admin::set_logger))
        .route("/connector-plugins", get(plugins::list))
        .route("/connector-plugins/{class}/config", get(plugins::keys))
        .route("/connector-plugins/{class}/config/validate", put(plugins::validate))
        .fallback(async || Refusal::of(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(async || Refusal::of(StatusCode::METHOD_NOT_ALLOWED))
        .with_state(worker.clone());
    // Around the router, since the guard changes the path.
    Router::new()
        .fallback_service(inner)
        .layer(from_fn_with_state(worker.clone(), forward::forward))
        .layer(from_fn_with_state(worker.clone(), login::check))
        .layer(from_fn_with_state(worker, guard::guard))
}

/// Creates a connector, or gives the one that has its name this config.
pub(crate) async fn apply(mut api: Router, definition: Definition) -> Result<(), String> {
    let mut call = async |method, path: String, body: serde_json::Value| {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .extension(login::Own)
            .body(Body::from(body.to_string()));
        let Ok(response) = api.call(request.map_err(|error| error.to_string())?).await;
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(|error| error.to_string())?;
        Ok::<_, String>(Answer { status: head.status, body })
    };
    let mut answer = call(Method::POST, "/connectors".into(), json!(definition)).await?;
    if answer.status == StatusCode::CONFLICT {
        let path = format!("/connectors/{}/config", escape(&definition.name));
        answer = call(Method::PUT, path, json!(definition.config)).await?;
    }
    if answer.status.is_success() { Ok(()) } else { Err(answer.complaint()) }
}
