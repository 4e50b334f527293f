//! Accepts client connections, and ends them when the broker stops.

use std::sync::Arc;
use std::time::Duration;

use millrace_engine::Engine;
use millrace_metadata::access::Policy;
use millrace_security::{Gate, Meters, Refusals};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::admission::Admission;
use crate::api::produce::LongChecks;
use crate::budget::Budget;
use crate::{ConnectionLimits, Metrics, connection};

const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// How long requests in flight get to finish when the broker stops.
const STOP_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Settings {
    pub frame_bytes_max: usize,
    /// The largest frame before a client has logged in.
    pub stranger_bytes_max: usize,
    /// The memory for large requests that are being read.
    pub queued_bytes_max: usize,
    pub fetch_bytes_max: usize,
    /// The most segment files that responses keep open until they are sent.
    pub pinned_files_max: usize,
    pub connections: ConnectionLimits,
    pub idle_timeout: Duration,
    pub handshake_timeout: Duration,
    pub failed_login_delay: Duration,
    /// For how long a client can save up its quota.
    pub quota_burst: Duration,
    /// `None` lets everybody do everything.
    pub policy: Option<Policy>,
    pub auto_create_topics: bool,
    pub described_partitions_max: usize,
    /// Whether a consumer that names its rack is sent to a replica in it.
    pub nearest_replica: bool,
    /// The name of the listener that brokers use among themselves.
    pub controller_listener: String,
}

#[derive(Clone, Debug)]
pub struct ListenerSettings {
    pub name: Arc<str>,
    pub gate: Gate,
    pub connections_max: Option<usize>,
    /// Whether a few of its clients get in when those of other listeners have filled the broker.
    pub is_privileged: bool,
}

/// What the connections of one listener share.
pub(crate) struct Shared {
    pub(crate) engine: Engine,
    pub(crate) settings: Settings,
    pub(crate) listener: Arc<str>,
    pub(crate) gate: Gate,
    pub(crate) budget: Arc<Budget>,
    pub(crate) long_checks: LongChecks,
    pub(crate) meters: Arc<Meters>,
    pub(crate) refusals: Refusals,
    pub(crate) metrics: Metrics,
}

pub struct Server {
    /// Connections finish what they have begun, and close.
    stopping: CancellationToken,
    /// Connections close now.
    stopped: CancellationToken,
    tasks: TaskTracker,
}

impl Server {
    /// Serves each listener on the calling runtime.
    pub fn start(
        engine: &Engine,
        settings: &Settings,
        metrics: &Metrics,
        listeners: Vec<(ListenerSettings, TcpListener)>,
    ) -> Self {
        let server = Self {
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        let budget = Arc::new(Budget::new(settings.queued_bytes_max, settings.pinned_files_max));
        let long_checks = LongChecks::new();
        let admission = Arc::new(Admission::new(settings.connections.clone()));
        let meters = Arc::new(Meters::default());
        for (own, listener) in listeners {
            let shared = Arc::new(Shared {
                engine: engine.clone(),
                settings: settings.clone(),
                listener: own.name.clone(),
                gate: own.gate.clone(),
                budget: budget.clone(),
                long_checks: long_checks.clone(),
                meters: meters.clone(),
                refusals: Refusals::default(),
                metrics: metrics.clone(),
            });
            server.accept(listener, own, shared, admission.clone());
        }
        server
    }

    fn accept(
        &self,
        listener: TcpListener,
        own: ListenerSettings,
        shared: Arc<Shared>,
        admission: Arc<Admission>,
    ) {
        let (stopping, stopped, tasks) =
            (self.stopping.clone(), self.stopped.clone(), self.tasks.clone());
        self.tasks.spawn(async move {
            while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
                match accepted {
                    Ok((stream, peer)) => {
                        let Some(seat) = admission.admit(&own, peer.ip()) else { continue };
                        // A token for each, or every poll of every connection would take one lock.
                        let served = connection::serve(
                            stream,
                            peer,
                            seat,
                            shared.clone(),
                            stopping.child_token(),
                        );
                        tasks.spawn(stopped.child_token().run_until_cancelled_owned(served));
                    }
                    Err(error) => {
                        tracing::warn!(listener = &*own.name, %error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_BACKOFF).await;
                    }
                }
            }
        });
    }

    /// Closes the listeners, and returns once no request runs any more.
    pub async fn stop(self) {
        self.stopping.cancel();
        self.tasks.close();
        _ = tokio::time::timeout(STOP_GRACE, self.tasks.wait()).await;
        self.stopped.cancel();
        self.tasks.wait().await;
    }
}
