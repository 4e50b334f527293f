//! Finds the controller and calls it, wherever it runs.

use std::time::Duration;

use futures_util::FutureExt;
use millrace_metadata::Address;
use millrace_metadata::controller::{Operation, Reply, Request};
use millrace_wire::BrokerId;
use openraft::async_runtime::WatchReceiver;
use tokio::time::{sleep, timeout};

use crate::rpc::{Answer, Call, CallError};
use crate::{Description, MissingVoters, NodeId, Quorum};

const RETRY_PAUSE_MIN: Duration = Duration::from_millis(2);
const RETRY_PAUSE_MAX: Duration = Duration::from_millis(50);
/// How long a node that is not known to lead has to say whether it does.
const INQUIRY_TIMEOUT: Duration = Duration::from_millis(250);
/// A call that takes this long looks for missing voters, so that its failure can name them.
const ROLL_CALL_INTERVAL: Duration = Duration::from_millis(500);

/// No controller answered in time. The request may still take effect.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("no controller answered: {0}")]
    NoMajority(MissingVoters),
    #[error("no controller answered: {0}")]
    NoAnswer(String),
}

/// Why one attempt brought no answer.
enum Setback {
    /// Another node was elected meanwhile.
    Superseded,
    /// With the leader's address, if the node knows it.
    NotLeader(Option<Address>),
    Failed(String),
}

fn judge(address: &Address, answer: Result<Answer, CallError>) -> Result<Answer, Setback> {
    match answer {
        Ok(Answer::NotLeader(hint)) => Err(Setback::NotLeader(hint)),
        Ok(Answer::Stopping) => Err(Setback::Failed(format!("{address} is stopping"))),
        Ok(answer) => Ok(answer),
        Err(error) => Err(Setback::Failed(format!("{address}: {error}"))),
    }
}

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
            .ok_or_else(|| Unavailable::NoAnswer("its reply was of another kind".into()))?;
        Ok((revision, reply))
    }

    async fn decide(
        &self,
        request: Request,
        timeout: Duration,
    ) -> Result<(u64, Reply), Unavailable> {
        match self.ask_leader(&|| Call::Controller(request.clone()), timeout).await? {
            Answer::Decided(revision, reply) => Ok((revision, reply)),
            other => Err(Unavailable::NoAnswer(format!("it answered {other:?}"))),
        }
    }

    pub async fn describe(&self, timeout: Duration) -> Result<Description, Unavailable> {
        match self.ask_leader(&|| Call::Describe, timeout).await? {
            Answer::Described(description) => Ok(description),
            other => Err(Unavailable::NoAnswer(format!("it answered {other:?}"))),
        }
    }

    async fn ask_leader(
        &self,
        call: &(dyn Fn() -> Call + Sync),
        patience: Duration,
    ) -> Result<Answer, Unavailable> {
        let (mut failure, mut missing) = (None, None);
        let roll_calls = async {
            loop {
                sleep(ROLL_CALL_INTERVAL).await;
                missing = self.call_the_roll().await;
            }
        };
        tokio::select! {
            biased;
            answer = self.keep_asking(call, &mut failure) => return Ok(answer),
            _ = timeout(patience, roll_calls) => {}
        }
        if let Some(missing) = missing {
            return Err(Unavailable::NoMajority(missing));
        }
        let known = match self.controller() {
            Some(id) => format!("the last that this broker knows of is broker {id}"),
            None => "this broker knows of none".to_owned(),
        };
        let failure = failure.map(|failure| format!("; {failure}")).unwrap_or_default();
        Err(Unavailable::NoAnswer(known + &failure))
    }

    /// Asks the leader that Raft knows of. Failing that, asks the configured nodes in turn and
    /// follows their directions, which is how a node that is no member yet gets in.
    async fn keep_asking(
        &self,
        call: &(dyn Fn() -> Call + Sync),
        last_failure: &mut Option<String>,
    ) -> Answer {
        let node = &self.0;
        let mut seeds =
            node.config.seeds.iter().cycle().skip(fastrand::usize(..=node.config.seeds.len()));
        let mut directions = None;
        let mut pause = RETRY_PAUSE_MIN;
        let mut attempts = 0u64;
        loop {
            attempts += 1;
            let leader = node.leader();
            let leads = node.metrics(|metrics| metrics.state.is_leader());
            let elsewhere = directions.take().or_else(|| {
                let ask_around = leader.is_none() || attempts.is_multiple_of(3);
                ask_around.then(|| seeds.next()).flatten().map(|seed| seed.address.clone())
            });
            let known = leader.as_ref().map(|(id, _)| id.broker);
            let outcome = match (elsewhere.filter(|_| !leads), leader) {
                (Some(address), _) => self.ask_at(&address, call(), known).await,
                (None, Some((id, address))) if id != node.config.node => {
                    self.unless_superseded([known; 2], self.ask_member(id, &address, call())).await
                }
                _ => judge(&node.config.address, Ok(node.answer(call()).boxed().await)),
            };
            match outcome {
                Ok(answer) => return answer,
                Err(Setback::Superseded) => continue,
                Err(Setback::NotLeader(hint)) => directions = hint,
                Err(Setback::Failed(failure)) => *last_failure = Some(failure),
            }
            sleep(pause).await;
            pause = (pause * 2).min(RETRY_PAUSE_MAX);
        }
    }

    async fn ask_member(
        &self,
        id: NodeId,
        stored: &Address,
        call: Call,
    ) -> Result<Answer, Setback> {
        let network = &self.0.network;
        let address = network.locate(id, stored).await;
        judge(&address, network.call(id, &address, call).await)
    }

    /// A request cannot be given up soon, or a slow controller would carry it out twice. So it is
    /// sent only once the node has said that it leads, and that question can be.
    async fn ask_at(
        &self,
        address: &Address,
        call: Call,
        known: Option<BrokerId>,
    ) -> Result<Answer, Setback> {
        let peer = self.0.network.peer(address);
        let inquiry = timeout(INQUIRY_TIMEOUT, peer.call(Call::Describe)).await;
        let inquiry = inquiry.map_err(|_| Setback::Failed(format!("{address} is silent")))?;
        let Answer::Described(Description { leader, .. }) = judge(address, inquiry)? else {
            return Err(Setback::NotLeader(None));
        };
        let asked = async { judge(address, peer.call(call).await) };
        self.unless_superseded([known, Some(leader)], asked).await
    }

    /// A frozen node never answers, so the election of a leader that is not `expected` ends the wait.
    async fn unless_superseded(
        &self,
        expected: [Option<BrokerId>; 2],
        asked: impl Future<Output = Result<Answer, Setback>>,
    ) -> Result<Answer, Setback> {
        let mut changes = self.0.raft.server_metrics();
        let elected = changes.wait_until(|server| {
            server.current_leader.is_some_and(|leader| !expected.contains(&Some(leader.broker)))
        });
        tokio::select! {
            biased;
            answer = asked => answer,
            true = elected.map(|elected| elected.is_ok()) => Err(Setback::Superseded),
        }
    }
}
