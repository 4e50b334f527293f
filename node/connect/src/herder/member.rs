//! Keeps the worker in its group, and puts what each rebalance decides on the board.
//!
//! Members are static, so a worker that restarts takes its own place at once.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use millrace_client::group::{Candidate, GroupConfig, Interruption, Membership, Protocol};
use millrace_client::{Error, ErrorCode, Str};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, sleep_until, timeout};

use super::assign::{Assignor, Claim};
use super::obstruct;
use crate::RunError;
use crate::board::Standing;
use crate::store::TaskId;
use crate::worker::Worker;

/// Kafka's workers do not offer it, so the two kinds never share a group.
const PROTOCOL: &str = "millrace-1";
/// A leader that is behind assigns by what it has, and again when it has more.
const SKIM_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
struct Offer {
    #[serde(flatten)]
    claim: Claim,
    /// The coordinator may answer a static member with the assignment of an earlier join.
    nonce: u64,
}

#[derive(Serialize, Deserialize)]
struct Assignment {
    tasks: BTreeSet<TaskId>,
    leader: String,
    members: BTreeSet<String>,
    config_end: i64,
    nonce: u64,
}

/// One worker's side of a rebalance.
struct Round<'a> {
    worker: &'a Worker,
    offer: Offer,
    assignor: &'a mut Assignor,
    /// On the leader: the tasks that it has planned for, and when it must plan again.
    planned: Option<(BTreeSet<TaskId>, Option<Instant>)>,
}

fn json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("its keys are text").into()
}

impl Protocol for Round<'_> {
    fn kind(&self) -> &str {
        "connect"
    }

    fn offers(&self) -> Vec<(Str, Bytes)> {
        vec![(Str::from_static(PROTOCOL), json(&self.offer))]
    }

    async fn assign(&mut self, _: &str, candidates: &[Candidate]) -> Result<Vec<Bytes>, Error> {
        let worker = self.worker;
        let skimmed = async { tokio::join!(worker.configs.skim(), worker.statuses.skim()) };
        _ = timeout(SKIM_TIMEOUT, skimmed).await;
        let stranger = || Offer { claim: Claim { is_leaving: true, ..Claim::default() }, nonce: 0 };
        let offer =
            |it: &Candidate| serde_json::from_slice(&it.metadata).unwrap_or_else(|_| stranger());
        let (claims, nonces): (Vec<_>, Vec<_>) =
            candidates.iter().map(offer).map(|it: Offer| (it.claim, it.nonce)).unzip();
        let (configs, statuses) = (worker.configs.now(), worker.statuses.now());
        let wanted = configs.tasks();
        let plan = self.assignor.plan(Instant::now(), &claims, &wanted, &statuses.tasks);
        self.planned = Some((wanted, plan.again_at));
        let members: BTreeSet<_> = claims.into_iter().map(|it| it.worker).collect();
        let assignment = |(tasks, nonce)| {
            let (leader, members) = (worker.id.clone(), members.clone());
            json(&Assignment { tasks, leader, members, config_end: configs.end, nonce })
        };
        Ok(plan.shares.into_iter().zip(nonces).map(assignment).collect())
    }
}

/// Kafka's tools take the characters of a topic's name.
pub(super) fn instance_id(worker: &str) -> String {
    worker.replace(|it: char| !it.is_ascii_alphanumeric() && !".-".contains(it), "_")
}

pub(super) async fn run(worker: &Worker) -> RunError {
    let config = &worker.config;
    let mut group = GroupConfig::new(&config.group);
    group.instance_id = Some(instance_id(&worker.id));
    group.session_timeout = config.millis("session.timeout.ms");
    group.heartbeat_interval = config.millis("heartbeat.interval.ms");
    group.rebalance_timeout = config.millis("rebalance.timeout.ms");
    let mut membership = Membership::new(config.bootstrap.clone(), config.options.clone(), group);
    let mut assignor = Assignor::new(config.millis("scheduled.rebalance.max.delay.ms"));
    loop {
        let Err(error) = generation(worker, &mut membership, &mut assignor).await else { continue };
        let obstacle = match error.code() {
            Some(ErrorCode::FENCED_INSTANCE_ID) => return RunError::Displaced(worker.id.clone()),
            Some(ErrorCode::INVALID_SESSION_TIMEOUT) => return RunError::SessionTimeout,
            Some(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) => {
                format!(
                    "the members of group {} to leave, as they are no Millrace workers",
                    config.group
                )
            }
            _ if error.is_retriable() => format!("its group: {error}"),
            _ => return RunError::Group(error),
        };
        obstruct(worker, obstacle);
        sleep(Duration::from_millis(500)).await;
    }
}

fn claim(worker: &Worker) -> Claim {
    let board = worker.board.borrow();
    Claim {
        worker: worker.id.clone(),
        holding: board.assigned.iter().filter(|id| board.should_hold(id)).cloned().collect(),
        releasing: board.releasing().cloned().collect(),
        is_leaving: board.is_draining,
    }
}

fn cut_off(worker: &Worker) {
    obstruct(worker, "its group, whose coordinator it has lost; its tasks are cancelled".into());
}

async fn generation(
    worker: &Worker,
    membership: &mut Membership,
    assignor: &mut Assignor,
) -> Result<(), Error> {
    let offer = Offer { claim: claim(worker), nonce: fastrand::u64(1..1 << 53) };
    let mut round = Round { worker, offer, assignor, planned: None };
    let joined = {
        let (doubt, is_member) = (membership.doubt(), worker.board.borrow().standing.is_some());
        let mut join = pin!(membership.join(&mut round));
        tokio::select! {
            biased;
            () = doubt, if is_member => {
                cut_off(worker);
                join.await?
            }
            joined = &mut join => joined?,
        }
    };
    let Round { offer: Offer { claim, nonce }, planned, .. } = round;
    let assignment = serde_json::from_slice::<Assignment>(&joined.assignment).ok();
    let Some(Assignment { tasks, leader, members, config_end, .. }) =
        assignment.filter(|it| it.nonce == nonce)
    else {
        return Ok(());
    };
    let generation = membership.identity().epoch;
    tracing::info!(generation, leader, workers = members.len(), tasks = tasks.len(), "rebalanced");
    // Until this worker says that it has let go, the leader gives those tasks to nobody.
    let owes_word = !claim.releasing.is_empty() || !claim.holding.is_subset(&tasks);
    let planned = planned.filter(|_| leader == worker.id);
    worker.board.send_modify(|board| {
        board.settle(&worker.id, Standing { leader, members, generation, config_end }, tasks);
        board.has_handed_over = claim.is_leaving && !owes_word;
    });

    let again_at = planned.as_ref().and_then(|(_, again_at)| *again_at);
    let mut config_seen = config_end;
    let news = worker.until(|board, configs, _| {
        let has_news = owes_word || board.is_draining != claim.is_leaving;
        let is_outdated = std::mem::replace(&mut config_seen, configs.end) != configs.end
            && planned.as_ref().is_some_and(|(wanted, _)| *wanted != configs.tasks());
        (is_outdated || has_news && board.releasing().next().is_none()).then_some(())
    });
    tokio::select! {
        interruption = membership.stay() => if interruption? == Interruption::Lost {
            cut_off(worker);
        },
        () = news => {}
        () = sleep_until(again_at.unwrap_or_else(Instant::now).into()), if again_at.is_some() => {}
    }
    Ok(())
}

/// Without a group, the worker leads, and has every task.
pub(super) async fn run_alone(worker: &Worker) -> RunError {
    worker.board.send_modify(|board| board.has_handed_over = true);
    loop {
        let tasks = worker.until(|board, configs, _| {
            Some(configs.tasks())
                .filter(|tasks| board.standing.is_none() || *tasks != board.assigned)
        });
        let (tasks, id) = (tasks.await, &worker.id);
        let standing =
            Standing { leader: id.clone(), members: [id.clone()].into(), ..Standing::default() };
        worker.board.send_modify(|board| board.settle(id, standing, tasks));
    }
}
