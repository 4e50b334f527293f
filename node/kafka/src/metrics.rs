//! What the Kafka front end counts.

use std::sync::Arc;

use millrace_wire::ApiKey;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};

#[derive(Clone, Debug)]
pub struct Metrics {
    /// By API key, so that counting a request takes no lock.
    requests: Arc<[Counter]>,
    connections: Gauge,
    pub(crate) bad_requests: Counter,
    pub(crate) refused_clients: Counter,
    pub(crate) refused_operations: Counter,
    pub(crate) throttled_requests: Counter,
    pub(crate) received_bytes: Counter,
    pub(crate) sent_bytes: Counter,
    pub(crate) appended_records: Counter,
}

/// Counts a connection for as long as it lives.
pub(crate) struct Counted<'a>(&'a Gauge);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let by_api = Family::<[(&str, &str); 1], Counter>::default();
        let last = ApiKey::ALL.last().map_or(0, |key| key.code());
        let counter = |key: ApiKey| by_api.get_or_create_owned(&[("api", key.name())]);
        let metrics = Self {
            requests: (0..=last)
                .map(|code| ApiKey::from_code(code).map(counter).unwrap_or_default())
                .collect(),
            connections: Gauge::default(),
            bad_requests: Counter::default(),
            refused_clients: Counter::default(),
            refused_operations: Counter::default(),
            throttled_requests: Counter::default(),
            received_bytes: Counter::default(),
            sent_bytes: Counter::default(),
            appended_records: Counter::default(),
        };
        let registry = registry.sub_registry_with_prefix("kafka");
        registry.register("requests", "Requests received", by_api);
        registry.register("connections", "Open client connections", metrics.connections.clone());
        registry.register(
            "bad_requests",
            "Connections closed for what the client sent",
            metrics.bad_requests.clone(),
        );
        registry.register(
            "refused_clients",
            "Connections closed for failing to prove who they are",
            metrics.refused_clients.clone(),
        );
        registry.register(
            "refused_operations",
            "Operations that the ACLs refused",
            metrics.refused_operations.clone(),
        );
        registry.register(
            "throttled_requests",
            "Requests after which a client had to hold off",
            metrics.throttled_requests.clone(),
        );
        registry.register(
            "appended_records",
            "Records that clients wrote",
            metrics.appended_records.clone(),
        );
        registry.register_with_unit(
            "received",
            "Size of requests",
            Unit::Bytes,
            metrics.received_bytes.clone(),
        );
        registry.register_with_unit(
            "sent",
            "Size of responses",
            Unit::Bytes,
            metrics.sent_bytes.clone(),
        );
        metrics
    }

    pub(crate) fn request(&self, key: ApiKey) {
        self.requests[key.code() as usize].inc();
    }

    pub(crate) fn connection(&self) -> Counted<'_> {
        self.connections.inc();
        Counted(&self.connections)
    }
}
