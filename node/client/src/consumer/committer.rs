//! Sends commits one after the other, so that none overtakes an earlier one.

use std::sync::Arc;
use std::time::Duration;

use millrace_wire::ErrorCode;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use super::member::Standing;
use crate::coordinator::Coordinator;
use crate::{Committed, Error, TopicPartition, offsets};

/// How long a member's new epoch may take to arrive, after the coordinator has moved it on.
const EPOCH_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Commit {
    pub(super) offsets: Vec<(TopicPartition, Committed)>,
    /// As of the commit, and whatever follows.
    pub(super) standing: watch::Receiver<Standing>,
    pub(super) then: Standing,
    pub(super) reply: oneshot::Sender<Result<(), Error>>,
}

/// Runs until the consumer is gone.
pub(super) async fn run(group: Arc<Coordinator>, mut commits: mpsc::UnboundedReceiver<Commit>) {
    while let Some(Commit { offsets, mut standing, mut then, reply }) = commits.recv().await {
        let outcome = loop {
            if offsets.is_empty() {
                break Ok(());
            }
            let outcome = offsets::commit(
                &group,
                &then.identity,
                &offsets,
                group.cluster.options.request_timeout,
            )
            .await;
            if outcome.as_ref().err().and_then(Error::code) != Some(ErrorCode::STALE_MEMBER_EPOCH) {
                break outcome;
            }
            // Within one term, the member has had its partitions all along.
            let moved = timeout(EPOCH_PATIENCE, standing.wait_for(|now| *now != then)).await;
            match moved.ok().and_then(Result::ok).filter(|now| now.term == then.term) {
                Some(now) => then = now.clone(),
                None => break outcome,
            }
        };
        _ = reply.send(outcome);
    }
}
