//! Controlled shutdown: hands this broker's leaderships, and then the quorum's, to other brokers.

use std::future::poll_fn;
use std::sync::atomic::Ordering;
use std::time::Duration;

use millrace_metadata::controller::{Drain, Refusal};
use millrace_quorum::Unavailable;
use tokio::time::{sleep, timeout};

use crate::Engine;

/// How long writes that only the leader has acknowledged get to reach the followers.
const SETTLE_TIMEOUT: Duration = Duration::from_millis(500);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const QUORUM_HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);
const QUORUM_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Default)]
pub struct HandedOver {
    pub moved: usize,
    /// Partitions that the broker leads until it stops, because no other replica is in sync.
    pub without_successor: usize,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum DrainError {
    #[error("too few of the quorum's voters are running to choose new leaders")]
    QuorumLost,
    #[error("gave up after {attempts} attempts: {last}")]
    Exhausted { attempts: u32, last: Unavailable },
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Engine {
    /// The broker goes on serving what it still leads, and points clients to the new leaders.
    pub async fn drain(&self, retries: u32, backoff: Duration) -> Result<HandedOver, DrainError> {
        let me = self.id();
        let (Some(&epoch), Some(_)) = (self.0.host.epoch.get(), self.view().image.broker(me))
        else {
            return Ok(HandedOver::default());
        };
        self.0.host.draining.store(true, Ordering::SeqCst);
        let led = self.view().census(me).leaderships;
        _ = timeout(SETTLE_TIMEOUT, self.replicate_acknowledged()).await;
        let hand_over = async {
            let mut attempts = 0;
            let drained = loop {
                attempts += 1;
                match self.administer(Drain { broker: me, epoch }, ATTEMPT_TIMEOUT).await {
                    Ok(outcome) => break outcome?,
                    Err(last) if attempts > retries => {
                        return Err(DrainError::Exhausted { attempts, last });
                    }
                    Err(error) => {
                        tracing::warn!("the hand-over failed, and will be tried again: {error}")
                    }
                }
                sleep(backoff).await;
            };
            let without_successor = drained.without_successor.len();
            Ok(HandedOver { moved: led.saturating_sub(without_successor), without_successor })
        };
        let handed_over = tokio::select! {
            biased;
            handed_over = hand_over => handed_over?,
            () = self.quorum().lost() => return Err(DrainError::QuorumLost),
        };
        tokio::select! {
            _ = timeout(QUORUM_HANDOVER_TIMEOUT, self.quorum_moved()) => {}
            () = self.quorum().lost() => {}
        }
        Ok(handed_over)
    }

    /// From the start of a drain, every write waits for the followers. This waits for the earlier
    /// ones, so that a planned stop loses none that `acks=1` has acknowledged.
    async fn replicate_acknowledged(&self) {
        let tails: Vec<_> =
            self.view().partitions.values().filter_map(|partition| partition.tail()).collect();
        for mut tail in tails {
            poll_fn(|cx| tail.poll(Some(cx.waker()))).await;
        }
    }

    /// A draining controller passes the quorum on by itself, if an active voter can take it.
    async fn quorum_moved(&self) {
        let quorum = self.quorum();
        let has_successor =
            || quorum.voters().into_iter().any(|voter| self.view().image.is_active(voter));
        while quorum.controller().is_none_or(|controller| controller == self.id())
            && has_successor()
        {
            sleep(QUORUM_POLL_INTERVAL).await;
        }
    }
}
