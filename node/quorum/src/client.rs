//! Finds the controller and calls it, wherever it runs.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use millrace_metadata::Address;
use millrace_metadata::controller::{Operation, Reply, Request};
use openraft::async_runtime::WatchReceiver;
use tokio::time::{Instant, sleep, timeout_at};

use crate::rpc::{Answer, Call};
use crate::{Description, Quorum};

const RETRY_PAUSE_MIN: Duration = Duration::from_millis(2);
const RETRY_PAUSE_MAX: Duration = Duration::from_millis(50);
const PROBE_INTERVAL: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

/// No controller answered in time. The request may still take effect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("no controller answered: {0}")]
pub struct Unavailable(String);

impl Quorum {
    /// Returns the reply, and the revision of the metadata that shows its effect.
    /// The request may reach a controller more than once.
    pub async fn call<O: Operation>(
        &self,
        operation: O,
        timeout: Duration,
    ) -> Result<(u64, O::Reply), Unavailable> {
        let (revision, reply) = self.decide(operation.into_request(), timeout).await?;
        let reply = O::from_reply(reply)
            .ok_or_else(|| Unavailable("its reply was of another kind".into()))?;
        Ok((revision, reply))
    }

    async fn decide(
        &self,
        request: Request,
        timeout: Duration,
    ) -> Result<(u64, Reply), Unavailable> {
        match self.ask_leader(&|| Call::Controller(request.clone()), timeout).await? {
            Answer::Decided(revision, reply) => Ok((revision, reply)),
            other => Err(Unavailable(format!("it answered {other:?}"))),
        }
    }

    pub async fn describe(&self, timeout: Duration) -> Result<Description, Unavailable> {
        match self.ask_leader(&|| Call::Describe, timeout).await? {
            Answer::Described(description) => Ok(description),
            other => Err(Unavailable(format!("it answered {other:?}"))),
        }
    }

    /// Resolves if so few voters answer that no controller can be elected.
    pub async fn lost(&self) {
        let node = &self.0;
        loop {
            sleep(PROBE_INTERVAL).await;
            let voters = node.metrics(crate::service::describe).members;
            let voters: Vec<_> = voters.into_iter().filter(|member| member.voter).collect();
            let probes = voters.iter().map(async |voter| {
                let peer = node.network.peer(&voter.address);
                let answer = tokio::time::timeout(PROBE_TIMEOUT, peer.call(Call::Presence));
                voter.id == node.config.node
                    || matches!(answer.await, Ok(Ok(Answer::Presence(it))) if it.node == voter.id)
            });
            let present = join_all(probes).await.into_iter().filter(|&present| present).count();
            if present <= voters.len() / 2 {
                return;
            }
        }
    }

    /// Asks the leader that Raft knows of. Failing that, asks the configured nodes in turn and
    /// follows their directions, which is how a node that is no member yet gets in.
    async fn ask_leader(
        &self,
        call: &(dyn Fn() -> Call + Sync),
        timeout: Duration,
    ) -> Result<Answer, Unavailable> {
        let node = &self.0;
        let deadline = Instant::now() + timeout;
        let mut seeds =
            node.config.seeds.iter().cycle().skip(fastrand::usize(..=node.config.seeds.len()));
        let mut leaders = node.raft.server_metrics();
        let mut problem = "none is elected".to_owned();
        let mut directions: Option<Address> = None;
        let mut pause = RETRY_PAUSE_MIN;
        for attempt in 0.. {
            leaders.borrow_and_update();
            let leader = node.leader();
            let elsewhere = directions.take().or_else(|| {
                let ask_around = leader.is_none() || attempt % 3 == 2;
                ask_around.then(|| seeds.next()).flatten().map(|seed| seed.address.clone())
            });
            let asked = async {
                match (&elsewhere, &leader) {
                    (Some(address), _) => (address, node.network.peer(address).call(call()).await),
                    (None, Some((id, address))) if *id != node.config.node => {
                        (address, node.network.call(&node.network.peer(address), *id, call()).await)
                    }
                    _ => (&node.config.address, Ok(node.answer(call()).boxed().await)),
                }
            };
            // A frozen node never answers, so the election of another ends the wait. It does not if
            // the one that was asked is the winner, or the request would be carried out twice.
            let superseded = async {
                let asked = elsewhere.as_ref().or(leader.as_ref().map(|(_, address)| address));
                while leaders.changed().await.is_ok() {
                    if node.leader().is_some_and(|(_, now)| {
                        Some(&now) != asked && Some(&now) != leader.as_ref().map(|l| &l.1)
                    }) {
                        return;
                    }
                }
                std::future::pending().await
            };
            let attempt = async {
                tokio::select! {
                    biased;
                    asked = asked => Some(asked),
                    () = superseded => None,
                }
            };
            match timeout_at(deadline, attempt).await {
                Err(_) => break,
                Ok(None) => continue,
                Ok(Some((_, Ok(Answer::NotLeader(hint))))) => directions = hint,
                Ok(Some((address, Ok(Answer::Stopping)))) => {
                    problem = format!("{address} is stopping")
                }
                Ok(Some((_, Ok(answer)))) => return Ok(answer),
                Ok(Some((address, Err(error)))) => problem = format!("{address}: {error}"),
            }
            if timeout_at(deadline, sleep(pause)).await.is_err() {
                break;
            }
            pause = (pause * 2).min(RETRY_PAUSE_MAX);
        }
        Err(Unavailable(problem))
    }
}
