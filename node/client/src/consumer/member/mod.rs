//! The task that keeps a consumer in its group, and what the two say to each other.

mod assignors;
mod classic;
mod modern;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use millrace_wire::Str;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep};

use super::{Config, GroupProtocol};
use crate::cluster::Cluster;
use crate::group::Identity;
use crate::{Error, TopicPartition};

/// What a member wants to read.
#[derive(Clone, Debug, Default)]
pub(super) struct Subscription {
    pub(super) topics: Vec<Str>,
    pub(super) pattern: Option<Str>,
}

pub(super) enum Notice {
    Assigned(Vec<TopicPartition>),
    /// The member goes on once the sender is dropped.
    Revoke(Vec<TopicPartition>, oneshot::Sender<()>),
    /// Every partition. The member joins again once the sender is dropped.
    Lose(oneshot::Sender<()>),
    Retrying(Error),
    /// The task has ended, and every partition is lost.
    Failed(Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Standing {
    pub(super) identity: Identity,
    /// Rises whenever the member has lost its partitions.
    pub(super) term: u64,
}

/// Shows that the caller keeps coming back for records. It is odd while the caller waits for some.
#[derive(Clone, Default)]
pub(super) struct Pulse(Arc<AtomicU64>);

impl Pulse {
    /// Only the consumer writes, so this needs no atomic addition.
    #[inline]
    pub(super) fn beat(&self, steps: u64) {
        self.0.store(self.0.load(Ordering::Relaxed).wrapping_add(steps), Ordering::Relaxed);
    }

    pub(super) fn waiting(&self) -> impl Drop + use<> {
        struct Waiting(Pulse);
        impl Drop for Waiting {
            fn drop(&mut self) {
                self.0.beat(1);
            }
        }
        self.beat(1);
        Waiting(self.clone())
    }
}

/// The member's end.
pub(super) struct Line {
    pub(super) notices: mpsc::UnboundedSender<Notice>,
    pub(super) standing: watch::Sender<Standing>,
    pub(super) pulse: Pulse,
}

impl Line {
    fn tell(&self, notice: Notice) {
        _ = self.notices.send(notice);
    }

    fn revoke(&self, partitions: Vec<TopicPartition>) -> oneshot::Receiver<()> {
        let (done, wait) = oneshot::channel();
        self.tell(Notice::Revoke(partitions, done));
        wait
    }

    /// Returns once the consumer has stopped reading. Until then it must commit under no new identity.
    async fn lose(&self) {
        let (done, wait) = oneshot::channel();
        self.tell(Notice::Lose(done));
        _ = wait.await;
        self.standing.send_modify(|it| it.term += 1);
    }

    fn identify(&self, identity: &Identity) {
        self.standing.send_modify(|it| it.identity = identity.clone());
    }

    /// Returns once the caller has stayed away for `limit`.
    async fn hung(&self, limit: Duration) {
        let mut last = (0, Instant::now());
        while last.1.elapsed() < limit {
            sleep(limit / 10).await;
            let pulse = self.pulse.0.load(Ordering::Relaxed);
            if pulse != last.0 || pulse % 2 == 1 {
                last = (pulse, Instant::now());
            }
        }
    }
}

/// Leaves the group when `stop` is dropped.
pub(super) async fn run(
    cluster: Arc<Cluster>,
    config: Arc<Config>,
    subscription: Subscription,
    line: Line,
    stop: oneshot::Receiver<()>,
) -> Result<(), Error> {
    match config.protocol {
        GroupProtocol::Classic => {
            let mut member = classic::Member::new(&cluster, &config, subscription);
            serve(member.run(&line), &line, stop).await;
            member.leave().await
        }
        GroupProtocol::Consumer => {
            let mut member = modern::Member::new(&cluster, &config, subscription);
            serve(member.run(&line), &line, stop).await;
            member.leave().await
        }
    }
}

async fn serve(member: impl Future<Output = Error>, line: &Line, stop: oneshot::Receiver<()>) {
    tokio::select! {
        biased;
        _ = stop => {}
        error = member => line.tell(Notice::Failed(error)),
    }
}
