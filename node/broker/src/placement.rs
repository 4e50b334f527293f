//! Waits, before a broker starts in a pod, until the operator has said where that pod stands.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use millrace_properties::{Properties, ReadError, read_text};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

/// How long a pod on a new node waits for the operator, before it goes by what held on the last.
const PATIENCE: Duration = Duration::from_secs(10);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const ORIGIN: &str = "the pod's placement";

#[derive(Debug, thiserror::Error)]
pub enum PlacementError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{ORIGIN} cannot be read: {0}")]
    Shape(#[from] serde_json::Error),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Place {
    /// The node that the rest holds for, where that matters.
    node: Option<String>,
    awaiting: Option<String>,
    rack: Option<String>,
    /// `HOST:PORT` by listener. An empty host is the node's own address.
    advertise: BTreeMap<String, String>,
}

/// `file` holds a JSON object with a place for each pod that needs one. The environment gives
/// `POD_NAME`, `NODE_NAME` and `NODE_IP`.
pub async fn follow(file: &Path, properties: &mut Properties) -> Result<(), PlacementError> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let (pod, node, start) = (variable("POD_NAME"), variable("NODE_NAME"), Instant::now());
    let (awaited, http) =
        (watch::Sender::new(String::new()), properties.entries.get("http.listener"));
    let look = async {
        loop {
            let mut all: BTreeMap<String, Place> = serde_json::from_str(&read_text(file)?)?;
            let place = all.remove(&pod).unwrap_or_default();
            let is_stale =
                place.node.as_ref().is_some_and(|it| *it != node) && start.elapsed() < PATIENCE;
            let news = is_stale.then(|| format!("the operator to look at node {node}"));
            let Some(what) = place.awaiting.clone().or(news) else {
                return Ok::<_, PlacementError>(place);
            };
            if awaited.send_replace(what.clone()) != what {
                // Logging is not set up until the config is whole.
                eprintln!("the broker has not started: it is waiting for {what}");
            }
            sleep(LOOK_INTERVAL).await;
        }
    };
    let place = tokio::select! {
        biased;
        place = look => place?,
        never = stand_in(http.map(|it| it.value.as_str()), awaited.subscribe()) => match never {},
    };
    place.apply(&variable("NODE_IP"), properties);
    Ok(())
}

/// Answers the probes, so that the pod stays up and unready.
async fn stand_in(
    address: Option<&str>,
    awaited: watch::Receiver<String>,
) -> std::convert::Infallible {
    let (for_probe, unready) = (awaited.clone(), StatusCode::SERVICE_UNAVAILABLE);
    let routes = Router::new()
        .route("/healthz", get(async || "alive\n"))
        .route(
            "/readyz",
            get(async move || (unready, format!("waiting for {}\n", *for_probe.borrow()))),
        )
        .route(
            "/status",
            get(async move || {
                Json(json!({"state": "NotRunning", "ready": false, "awaiting": *awaited.borrow()}))
            }),
        )
        .route("/drain", post(async || "the broker has not started: nothing to hand over\n"));
    // What is wrong with the address is reported when the broker starts.
    if let Ok(listener) = TcpListener::bind(address.unwrap_or_default()).await {
        _ = axum::serve(listener, routes).await;
    }
    std::future::pending().await
}

impl Place {
    fn apply(self, node_ip: &str, properties: &mut Properties) {
        const KEY: &str = "advertised.listeners";
        if let Some(rack) = &self.rack {
            properties.set("broker.rack", rack, ORIGIN);
        }
        let host = if node_ip.contains(':') { format!("[{node_ip}]") } else { node_ip.into() };
        // A pod that is yet to be replaced may lack a listener that its place names.
        let placed = |item: &str| {
            let (name, _) = item.split_once("://")?;
            let address = self.advertise.get(name)?;
            Some(format!("{name}://{}{address}", if address.starts_with(':') { &host } else { "" }))
        };
        if let Some(list) = properties.entries.get(KEY).filter(|_| !self.advertise.is_empty()) {
            let items: Vec<_> =
                list.value.split(',').map(|it| placed(it).unwrap_or(it.into())).collect();
            properties.set(KEY, &items.join(","), ORIGIN);
        }
    }
}
