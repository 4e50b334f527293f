//! Decides how many brokers there are, and the next step towards the number that the spec asks for.
//!
//! A broker that is to go is cordoned, which takes its vote; then it is emptied, then unregistered,
//! and only then does its pod go. Each step is read from the cluster, so a change of mind or of
//! operator needs no undoing.

use millrace_balance::{Goal, Layout};
use millrace_client::BrokerId;
use serde_json::json;

use super::observe::Observed;
use super::plan::Chore;
use crate::pods::health::Health;
use crate::pods::names::Names;
use crate::resources::cluster::{Cluster, REBALANCE};
use crate::runtime::apply::digest;
use crate::runtime::report::Verdict;

/// The most that `spec.replicas` can be.
const SIZE_MAX: i32 = 500;

pub(super) struct Size {
    /// The number of pods.
    pub now: i32,
    /// The brokers that are to stay. It is above what the spec asks for if that is held.
    pub target: i32,
    pub held: Option<Verdict>,
}

/// Whether no broker has ever had a vote, so that any may go.
pub(super) fn is_unformed(cluster: &Cluster, observed: &Observed) -> bool {
    let first = observed.pool.pods.get(&Names::of(cluster).pod(0));
    let waits = first
        .is_some_and(|pod| pod.status["voters"] == json!([]) && pod.status["recovery"].is_object());
    let had_volume = observed.claims.iter().any(|it| it.broker == 0 && (it.bound || it.lost));
    cluster.status.as_ref().is_none_or(|it| it.cluster_id.is_none())
        && observed.pool.set.is_some()
        && observed.claims.iter().all(|it| !(it.adopted && it.bound))
        && observed
            .pool
            .pods
            .values()
            .all(|pod| pod.health != Health::Ready && !pod.status["voters"][0].is_number())
        && (waits || !had_volume)
}

pub(super) fn size(cluster: &Cluster, observed: &Observed) -> Size {
    let (asked, names) = (cluster.spec.replicas, Names::of(cluster));
    let recorded = cluster.status.as_ref().and_then(|status| status.replicas);
    let retained = observed
        .claims
        .iter()
        .filter(|it| it.bound && !it.leaving)
        .map(|it| it.broker.saturating_add(1))
        .max();
    // The StatefulSet may have been scaled by hand.
    let present = recorded
        .max(observed.pool.set.as_ref().map(|set| set.size))
        .or(retained)
        .unwrap_or(0)
        .min(SIZE_MAX);
    let Some(layout) = observed.brokers().map(|it| &it.layout) else {
        let now = if is_unformed(cluster, observed) { asked } else { asked.max(present) };
        return Size { now, target: now, held: None };
    };
    let holders = layout.partitions.iter().flat_map(|it| it.replicas.iter().chain(it.bound_for()));
    let holding = holders.map(|id| id.0.saturating_add(1)).max().unwrap_or(0).min(SIZE_MAX);
    let is_member = |id: &i32| {
        layout.brokers.contains_key(&BrokerId(*id))
            || observed
                .pool
                .pods
                .get(&names.pod(*id))
                .is_some_and(|pod| pod.health == Health::Ready)
            || voters(observed).contains(id)
    };
    let now = asked.max(holding).max((0..present).rfind(is_member).map_or(0, |id| id + 1));
    let objection = (asked < now)
        .then(|| observed.factors.objection(cluster, layout, asked as usize))
        .flatten();
    let held = objection.map(|why| {
        Verdict::failed("ReplicasHeld", format!("the cluster stays at {now} brokers, since {why}"))
    });
    Size { now, target: if held.is_some() { now } else { asked }, held }
}

/// As any broker that the controller keeps informed has them.
fn voters(observed: &Observed) -> Vec<i32> {
    let ready = observed.pool.pods.values().filter(|pod| pod.health == Health::Ready);
    let lists = ready.flat_map(|pod| pod.status["voters"].as_array().into_iter().flatten());
    lists.filter_map(|id| Some(id.as_i64()? as i32)).collect()
}

#[derive(Default)]
pub(super) struct Step {
    pub chores: Vec<Chore>,
    pub verdict: Option<Verdict>,
    /// For the status, once the chores are done.
    pub balanced_for: Option<String>,
}

pub(super) fn step(cluster: &Cluster, observed: &Observed, layout: &Layout, size: &Size) -> Step {
    let (names, target) = (Names::of(cluster), size.target);
    let pod = |id: i32| observed.pool.pods.get(&names.pod(id));
    let scaling = |message: String| Some(Verdict::waiting("Scaling", message));
    let cordon = |id: &BrokerId| {
        let is_leaving = id.0 >= target;
        (pod(id.0)?.status["cordoned"] == !is_leaving).then_some(Chore::Cordon(*id, is_leaving))
    };
    // A vote must not go to a broker that cannot use it.
    let is_up = |id| {
        layout.up.contains(&BrokerId(id)) && pod(id).is_some_and(|it| it.health == Health::Ready)
    };
    let are_up = (0..target).all(is_up);
    let chores =
        Vec::from_iter(layout.up.iter().filter(|id| are_up || id.0 < target).filter_map(cordon));
    if !chores.is_empty() || !are_up {
        return Step {
            chores,
            verdict: scaling(format!("going to {target} brokers")),
            balanced_for: None,
        };
    }

    let status = cluster.status.clone().unwrap_or_default();
    let racks =
        Vec::from_iter(layout.brokers.range(..BrokerId(target)).map(|(id, rack)| (id.0, rack)));
    let shape = digest(&json!(racks));
    let is_empty = |id| layout.partitions.iter().all(|it| !it.involves(BrokerId(id)));
    // A cluster that has been adopted stays as its users have laid it out.
    let has_changed = status
        .balanced_for
        .as_ref()
        .map_or(size.now > target || (0..target).any(is_empty), |it| *it != shape);
    let goal = Goal {
        brokers: (0..target).map(BrokerId).collect(),
        factors: observed.factors.wanted(cluster, layout, target as usize),
        balance: has_changed
            || cluster
                .asks(REBALANCE)
                .is_some_and(|it| Some(it) != status.last_rebalance.as_deref()),
    };
    let mut step = Step { balanced_for: Some(shape), ..Step::default() };
    if !layout.partitions.is_empty()
        && (goal.balance || !layout.partitions.iter().all(|it| goal.admits(it)))
    {
        step.chores.push(Chore::Move(goal));
    } else if let Some((&id, _)) = layout.brokers.range(BrokerId(target)..).next_back() {
        step.verdict = scaling(format!("removing broker {id}"));
        let has_vote = layout.up.contains(&id) && voters(observed).contains(&id.0);
        if is_empty(id.0) && !has_vote {
            step.chores.push(Chore::Unregister(id));
        }
    }
    if size.now > target {
        step.verdict = step.verdict.or(scaling(format!("going to {target} brokers")));
    }
    step
}
