//! Decides who has which task. It has no I/O and no clock.
//!
//! A task moves in two rounds: the first takes it from its worker, which joins again once it has
//! stopped, and the second gives it to another. So no task runs twice, and no other task stops.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::store::{State, Status, TaskId};

/// Enough to tell apart the places of all of a connector's tasks.
const RANKS: usize = 1 << 16;

/// What a worker says of itself when it joins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) worker: String,
    pub(super) holding: BTreeSet<TaskId>,
    /// Still stopping.
    pub(super) releasing: BTreeSet<TaskId>,
    pub(super) is_leaving: bool,
}

pub(super) struct Plan {
    /// In the order of the claims.
    pub(super) shares: Vec<BTreeSet<TaskId>>,
    /// When tasks will have waited long enough for a worker that has crashed.
    pub(super) again_at: Option<Instant>,
}

pub(super) struct Assignor {
    delay: Duration,
    missed_since: BTreeMap<String, Instant>,
}

struct Share<'a> {
    place: usize,
    worker: &'a str,
    tasks: BTreeSet<TaskId>,
    quota: usize,
}

impl Share<'_> {
    fn has_room(&self) -> bool {
        self.tasks.len() < self.quota
    }

    fn siblings(&self, id: &TaskId) -> usize {
        let of = |task| TaskId::new(&id.connector, task);
        self.tasks.range(of(0)..=of(usize::MAX)).count()
    }

    /// It keeps the same part of each connector.
    fn shed(&mut self) {
        let mut ranked: Vec<_> = self.tasks.iter().map(|id| (0, id.clone())).collect();
        for connector in ranked.chunk_by_mut(|(_, a), (_, b)| a.connector == b.connector) {
            let count = connector.len();
            for (nth, (rank, _)) in connector.iter_mut().enumerate() {
                *rank = (2 * nth + 1) * RANKS / count;
            }
        }
        ranked.sort();
        self.tasks = ranked.into_iter().take(self.quota).map(|(_, id)| id).collect();
    }
}

impl Assignor {
    pub(super) fn new(delay: Duration) -> Self {
        Self { delay, missed_since: BTreeMap::new() }
    }

    pub(super) fn plan(
        &mut self,
        now: Instant,
        claims: &[Claim],
        wanted: &BTreeSet<TaskId>,
        last: &BTreeMap<TaskId, Status>,
    ) -> Plan {
        let (mut free, mut shares) = (wanted.clone(), Vec::new());
        for (place, claim) in claims.iter().enumerate().filter(|(_, it)| !it.is_leaving) {
            let tasks = claim.holding.iter().filter_map(|id| free.take(id)).collect();
            shares.push(Share { place, worker: &claim.worker, tasks, quota: 0 });
        }
        for claim in claims {
            claim.holding.iter().chain(&claim.releasing).for_each(|id| _ = free.remove(id));
        }
        let (before, again_at) = (free.len(), self.withhold(now, claims, &mut free, last));
        let total = wanted.len() - (before - free.len());

        let was_at =
            |id: &TaskId, worker: &str| last.get(id).is_some_and(|it| it.worker_id == worker);
        shares.sort_by_cached_key(|it| {
            let returning = free.iter().filter(|id| was_at(id, it.worker)).count();
            (Reverse(it.tasks.len()), Reverse(returning), it.worker)
        });
        let count = shares.len();
        for (nth, share) in shares.iter_mut().enumerate() {
            share.quota = total / count + usize::from(nth < total % count);
            // What is even cannot be told until the missing worker is back, or given up.
            if again_at.is_none() {
                share.shed();
            }
            free.retain(|id| {
                !(share.has_room() && was_at(id, share.worker) && share.tasks.insert(id.clone()))
            });
        }
        for id in free {
            let open = shares.iter_mut().filter(|it| it.has_room());
            if let Some(share) = open.min_by_key(|it| (it.siblings(&id), it.tasks.len())) {
                share.tasks.insert(id);
            }
        }
        let mut plan = Plan { shares: vec![BTreeSet::new(); claims.len()], again_at };
        shares.into_iter().for_each(|it| plan.shares[it.place] = it.tasks);
        plan
    }

    /// A worker that leaves on purpose gives up its tasks first, so one that has not, has crashed.
    fn withhold(
        &mut self,
        now: Instant,
        claims: &[Claim],
        free: &mut BTreeSet<TaskId>,
        last: &BTreeMap<TaskId, Status>,
    ) -> Option<Instant> {
        let known = std::mem::take(&mut self.missed_since);
        let mut deadlines = Vec::new();
        free.retain(|id| {
            let owner =
                last.get(id).filter(|it| it.state != State::Unassigned).map(|it| &it.worker_id);
            let Some(owner) = owner.filter(|&owner| claims.iter().all(|it| it.worker != *owner))
            else {
                return true;
            };
            let since = known.get(owner).copied().unwrap_or(now);
            self.missed_since.insert(owner.clone(), since);
            let deadline = Some(since + self.delay).filter(|&deadline| deadline > now);
            deadlines.extend(deadline);
            deadline.is_none()
        });
        deadlines.into_iter().min()
    }
}

#[cfg(test)]
mod tests;
