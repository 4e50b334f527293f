//! The operator's own health and metrics, and the HTTP server that shows them.

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Request};
use axum::routing::get;
use kube::client::{Body, ClientBuilder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tower::util::MapRequestLayer;

pub(crate) struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    passes: Family<[(&'static str, String); 2], Counter>,
    writes: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("millrace_operator");
        let (leader, passes, writes) = (Gauge::default(), Family::default(), Counter::default());
        registry.register("leader", "Whether this replica leads", leader.clone());
        registry.register("passes", "Reconciliations, by kind and outcome", passes.clone());
        registry.register("writes", "Writes to Kubernetes, the Lease aside", writes.clone());
        Self { registry, leader, passes, writes }
    }

    pub(crate) fn count_pass(&self, kind: &str, outcome: &str) {
        self.passes.get_or_create(&[("kind", kind.into()), ("outcome", outcome.into())]).inc();
    }

    /// A Kubernetes client whose writes are counted, whichever code sends them.
    pub(crate) fn client(&self, config: kube::Config) -> kube::Result<kube::Client> {
        let writes = self.writes.clone();
        let count = MapRequestLayer::new(move |request: Request<Body>| {
            let is_lease = request.uri().path().contains("/coordination.k8s.io/");
            if request.method() != Method::GET && !is_lease {
                writes.inc();
            }
            request
        });
        Ok(ClientBuilder::try_from(config)?.with_layer(&count).build())
    }
}

pub(crate) async fn serve(listener: TcpListener, metrics: Arc<Metrics>) -> std::io::Result<()> {
    let show = move || async move { millrace_http::metrics(&metrics.registry) };
    let routes = Router::new().route("/healthz", get(async || "ok\n")).route("/metrics", get(show));
    axum::serve(listener, routes).await
}
