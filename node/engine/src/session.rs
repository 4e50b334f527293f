//! This broker's registration with the controller, and the heartbeats that keep it alive.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use millrace_log::OpenError;
use millrace_metadata::controller::{Heartbeat, Register, Registration, Standing};
use millrace_metadata::{Address, METADATA_VERSION};
use millrace_quorum::Unavailable;
use millrace_wire::{BrokerId, Uuid};
use tokio::time::{sleep, timeout_at};

use crate::Engine;
use crate::engine::Shared;

const REGISTER_TIMEOUT: Duration = Duration::from_secs(5);
const ID_IN_USE_PAUSE: Duration = Duration::from_millis(200);
/// A dead broker gives up its id within a session. One that holds it this many is alive.
const ID_IN_USE_SESSIONS: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("node.id {id} is in use by the running broker at {address}")]
    IdInUse { id: BrokerId, address: Address },
    #[error(
        "the cluster has metadata version {0}, and this release reads up to {METADATA_VERSION}"
    )]
    TooOld(u16),
    #[error(transparent)]
    Directory(#[from] OpenError),
}

/// What this broker has heard from the controller.
#[derive(Clone, Copy, Debug)]
pub struct Contact {
    /// `None` after a session of silence.
    pub controller: Option<BrokerId>,
    /// The time since its last answer. `None` before the registration.
    pub silence: Option<Duration>,
    pub unregistered: bool,
}

impl Engine {
    pub fn contact(&self) -> Contact {
        let host = &self.0.host;
        let silence = host.answered.age(Instant::now());
        let in_touch = silence.is_some_and(|silence| silence <= host.settings.session_timeout);
        Contact {
            controller: self.quorum().controller().filter(|_| in_touch),
            silence,
            unregistered: host.unregistered.load(Ordering::Relaxed),
        }
    }
}

/// Returns once this node's metadata holds the new registration, and so all that came before it.
pub(crate) async fn register(shared: &Shared) -> Result<(), JoinError> {
    let settings = &shared.host.settings;
    let mut request = Register {
        id: settings.id,
        incarnation: Uuid::from_random(fastrand::u128(..)),
        directory: shared.directory.identity().directory_id,
        rack: settings.rack.clone(),
        endpoints: settings.endpoints.clone(),
        peer_address: settings.peer_address.clone(),
        metadata_version_max: METADATA_VERSION,
        clean_stop: shared.clean_stop,
        replaces: shared.clean_stop,
    };
    let mut in_use_since = None;
    let (revision, epoch) = loop {
        match shared.quorum.call(request.clone(), REGISTER_TIMEOUT).await {
            Ok((revision, Registration::Accepted(epoch))) => break (revision, epoch),
            Ok((_, Registration::Replaces(epoch))) => request.replaces = epoch,
            Ok((_, Registration::TooOld(version))) => return Err(JoinError::TooOld(version)),
            Ok((_, Registration::IdInUse(address))) => {
                if in_use_since.get_or_insert_with(Instant::now).elapsed()
                    > settings.session_timeout * ID_IN_USE_SESSIONS
                {
                    return Err(JoinError::IdInUse { id: settings.id, address });
                }
                sleep(ID_IN_USE_PAUSE).await;
            }
            Err(error) => {
                in_use_since = None;
                let what = shared
                    .quorum
                    .awaiting()
                    .unwrap_or_else(|| format!("the cluster to take its registration; {error}"));
                tracing::warn!("waiting for {what}");
                *shared.awaiting.lock() = Some(what);
            }
        }
    };
    shared.host.epoch.get_or_init(|| epoch);
    shared.host.answered.set(Instant::now());
    tracing::info!(%epoch, "registered with the controller");

    *shared.awaiting.lock() =
        Some(format!("the metadata, which the controller sends to {}", settings.peer_address));
    let mut applied = shared.quorum.applied();
    let cluster = match applied.wait_for(|applied| applied.revision >= revision).await {
        Ok(applied) => applied.image.cluster_id(),
        Err(_) => None,
    };
    // Without it, Raft has failed, and the broker is about to stop for that reason.
    let Some(cluster) = cluster else { return std::future::pending().await };
    shared.awaiting.lock().take();
    let directory = shared.directory.clone();
    shared.host.offload(move || directory.set_cluster_id(cluster)).await?;
    shared.quorum.belong_to(cluster);
    Ok(())
}

pub(crate) async fn beat(shared: Arc<Shared>) {
    let (host, settings) = (&shared.host, &shared.host.settings);
    let mut revisions = shared.revision.subscribe();
    let mut last = None;
    loop {
        revisions.mark_unchanged();
        let view = shared.view.load_full();
        let beat = Heartbeat {
            broker: settings.id,
            epoch: host.epoch(),
            fences: view.image.broker(settings.id).map_or(0, |broker| broker.fences),
            reports: view.reports.values().cloned().collect(),
        };
        drop(view);
        let sent = Instant::now();
        let standing =
            shared.quorum.call(beat, settings.session_timeout).await.map(|(_, standing)| standing);
        if let Ok(standing) = standing {
            host.answered.set(Instant::now());
            host.unregistered.store(standing == Standing::Unregistered, Ordering::Relaxed);
        }
        match standing {
            Ok(Standing::Good) => host.confirmed.set(sent),
            Ok(Standing::Fenced | Standing::Unregistered) => host.confirmed.clear(),
            Ok(Standing::Replaced) => {
                return host.fail(format_args!(
                    "another process has registered with node.id {}",
                    settings.id
                ));
            }
            Err(_) => {}
        }
        let no_majority = matches!(standing, Err(Unavailable::NoMajority(_)));
        let outcome = Some((standing.as_ref().ok().copied(), no_majority));
        match standing {
            _ if last == outcome => {}
            Ok(Standing::Unregistered) => {
                tracing::warn!("this broker was unregistered, and can be stopped")
            }
            Ok(Standing::Fenced) => tracing::warn!("the controller has fenced this broker"),
            Ok(_) if last.is_some() => tracing::info!("in good standing with the controller again"),
            Ok(_) => {}
            Err(error) => tracing::warn!("{error}"),
        }
        last = outcome;

        // A fence to lift, or a partition that waits for a report, is worth an early heartbeat.
        let urgent = async {
            while revisions.changed().await.is_ok() {
                let view = shared.view.load();
                if !view.reports.is_empty()
                    || view.image.broker(settings.id).is_some_and(|me| me.is_fenced())
                {
                    break;
                }
            }
        };
        _ = timeout_at((sent + settings.heartbeat_interval).into(), urgent).await;
    }
}
