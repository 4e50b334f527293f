//! Controlled shutdown: hands this broker's leaderships, and then the quorum's, to other brokers.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::atomic::Ordering;
use std::time::Duration;

use millrace_metadata::BrokerEpoch;
use millrace_metadata::controller::{Drain, Drained, Refusal};
use millrace_quorum::{MissingVoters, Unavailable};
use tokio::time::{sleep, timeout};

use crate::{Engine, Pending};

/// How long writes that only the leader has acknowledged get to reach every follower. After that,
/// one follower is enough.
const SETTLE_TIMEOUT: Duration = Duration::from_millis(500);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const QUORUM_HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);
const QUORUM_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub struct DrainPlan {
    pub retries: u32,
    pub backoff: Duration,
    /// The broker stops whatever comes of it, so in the end any successor is better than none.
    pub stopping: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct HandedOver {
    pub moved: usize,
    /// Partitions that the broker leads until it stops, because no other replica is in sync.
    pub without_successor: usize,
    /// Partitions with a replica here that are left with too few in sync to commit.
    pub under_min_isr: usize,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum DrainError {
    #[error("{0}")]
    QuorumLost(MissingVoters),
    #[error("gave up after {attempts} attempts: {last}")]
    Exhausted { attempts: u32, last: Unavailable },
    #[error("in {0} partitions, no in-sync follower has all that was written")]
    Unreplicated(usize),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// From the start of a drain, every write waits for the followers. This waits for the earlier ones,
/// so that a planned stop loses none that `acks=1` has acknowledged.
async fn replicated(tails: &mut [Pending]) {
    for tail in tails {
        poll_fn(|cx| tail.poll(Some(cx.waker()))).await;
    }
}

impl Engine {
    /// The broker goes on serving what it still leads, and points clients to the new leaders.
    pub async fn drain(&self, plan: DrainPlan) -> Result<HandedOver, DrainError> {
        let (Some(&epoch), Some(_)) =
            (self.0.host.epoch.get(), self.view().image.broker(self.id()))
        else {
            return Ok(HandedOver::default());
        };
        self.0.host.draining.store(true, Ordering::SeqCst);
        let mut tails: Vec<_> =
            self.view().partitions.values().filter_map(|partition| partition.tail()).collect();
        _ = timeout(SETTLE_TIMEOUT, replicated(&mut tails)).await;
        let handed_over = tokio::select! {
            biased;
            handed_over = self.hand_over(epoch, &mut tails, plan) => handed_over?,
            missing = self.quorum().lost() => return Err(DrainError::QuorumLost(missing)),
        };
        tokio::select! {
            _ = timeout(QUORUM_HANDOVER_TIMEOUT, self.quorum_moved()) => {}
            _ = self.quorum().lost() => {}
        }
        Ok(handed_over)
    }

    async fn hand_over(
        &self,
        epoch: BrokerEpoch,
        tails: &mut [Pending],
        plan: DrainPlan,
    ) -> Result<HandedOver, DrainError> {
        let (broker, image) = (self.id(), self.view().image.clone());
        // An attempt whose answer is lost may have moved these.
        let led = image.partitions().filter(|(_, partition)| partition.leader == Some(broker));
        let mut led: BTreeSet<_> = led.map(|(id, _)| id).collect();
        let (mut attempts, mut accepts_loss) = (0, false);
        loop {
            attempts += 1;
            let is_last = attempts > plan.retries;
            let lacking = tails.iter().filter_map(Pending::lacking).collect();
            let request = Drain { broker, epoch, lacking, accepts_loss };
            match self.administer(request, ATTEMPT_TIMEOUT).await {
                Ok(Ok(Drained::Done { moved, without_successor: kept, under_min_isr })) => {
                    led.extend(moved);
                    kept.iter().for_each(|id| _ = led.remove(id));
                    let (moved, without_successor) = (led.len(), kept.len());
                    return Ok(HandedOver { moved, without_successor, under_min_isr });
                }
                Ok(Ok(Drained::Postponed { unreplicated })) => {
                    let error = DrainError::Unreplicated(unreplicated);
                    if !is_last {
                        tracing::warn!("the hand-over waits: {error}");
                        _ = timeout(ATTEMPT_TIMEOUT, replicated(tails)).await;
                    } else if plan.stopping {
                        tracing::warn!("writes that acks=1 acknowledged may be lost: {error}");
                        accepts_loss = true;
                    } else {
                        return Err(error);
                    }
                }
                Ok(Err(refusal)) => return Err(refusal.into()),
                Err(last) if is_last => return Err(DrainError::Exhausted { attempts, last }),
                Err(error) => {
                    tracing::warn!("the hand-over failed, and will be tried again: {error}");
                    sleep(plan.backoff).await;
                }
            }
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
