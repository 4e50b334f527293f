//! Accepts client connections, and ends them when the broker stops.

use std::sync::Arc;
use std::time::Duration;

use millrace_engine::Engine;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::admission::Admission;
use crate::api::produce::LongChecks;
use crate::budget::Budget;
use crate::{Metrics, connection};

const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// How long requests in flight get to finish when the broker stops.
const STOP_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Settings {
    pub frame_bytes_max: usize,
    /// The memory for large requests that are being read.
    pub queued_bytes_max: usize,
    pub fetch_bytes_max: usize,
    pub connections_max: usize,
    pub connections_per_address_max: usize,
    pub idle_timeout: Duration,
    pub auto_create_topics: bool,
    pub described_partitions_max: usize,
    /// Whether a consumer that names its rack is sent to a replica in it.
    pub nearest_replica: bool,
    /// The name of the listener that brokers use among themselves.
    pub controller_listener: String,
}

/// What the requests of one listener are served with.
pub(crate) struct Context {
    pub(crate) engine: Engine,
    pub(crate) settings: Settings,
    pub(crate) listener: String,
    pub(crate) budget: Arc<Budget>,
    pub(crate) long_checks: LongChecks,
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
    /// Serves each named listener on the calling runtime.
    pub fn start(
        engine: &Engine,
        settings: &Settings,
        metrics: &Metrics,
        listeners: Vec<(String, TcpListener)>,
    ) -> Self {
        let server = Self {
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        let budget = Arc::new(Budget::new(settings.queued_bytes_max));
        let long_checks = LongChecks::new();
        let admission = Arc::new(Admission::new(
            settings.connections_max,
            settings.connections_per_address_max,
        ));
        for (name, listener) in listeners {
            let context = Arc::new(Context {
                engine: engine.clone(),
                settings: settings.clone(),
                listener: name,
                budget: budget.clone(),
                long_checks: long_checks.clone(),
                metrics: metrics.clone(),
            });
            server.accept(listener, context, admission.clone());
        }
        server
    }

    fn accept(&self, listener: TcpListener, context: Arc<Context>, admission: Arc<Admission>) {
        let (stopping, stopped, tasks) =
            (self.stopping.clone(), self.stopped.clone(), self.tasks.clone());
        self.tasks.spawn(async move {
            while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
                match accepted {
                    Ok((stream, peer)) => {
                        let Some(seat) = admission.admit(peer.ip()) else { continue };
                        // A token for each, or every poll of every connection would take one lock.
                        let served = connection::serve(stream, peer, seat, context.clone(), stopping.child_token());
                        tasks.spawn(stopped.child_token().run_until_cancelled_owned(served));
                    }
                    Err(error) => {
                        tracing::warn!(listener = context.listener, %error, "cannot accept a connection");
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
