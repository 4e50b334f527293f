//! Decides which outdated pod of a pool to replace next, and says what the pool waits for.

use serde_json::Value;

use super::health::Health;
use super::names::Names;
use super::observe::{Member, Pool};
use super::template::REVISION;
use crate::runtime::report::Verdict;

pub(crate) struct Roll {
    pub restart: Option<Restart>,
    /// The change that this pass is making.
    pub change: Option<Verdict>,
    /// What keeps a pod from being ready.
    pub awaited: Option<Verdict>,
    /// Whether no pod is to be replaced.
    pub is_done: bool,
}

pub(crate) struct Restart {
    pub pod: String,
    pub uid: String,
    /// A pod that serves is evicted, under the budget. One that does not is deleted.
    pub serves: bool,
}

#[cfg(test)]
impl std::fmt::Display for Restart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", if self.serves { "evict" } else { "delete" }, self.pod)
    }
}

/// A pod, or the place for one.
struct Seat<'a> {
    name: String,
    uid: &'a str,
    health: &'a Health,
    status: &'a Value,
    outdated: bool,
}

/// The way to `size` pods at `revision`. `is_outdated` has the last word on each pod: it is given the
/// pod's id, and whether its revision differs.
pub(crate) fn roll(
    names: &Names,
    pool: &Pool,
    size: i32,
    revision: &str,
    is_outdated: impl Fn(i32, &Member, bool) -> bool,
) -> Roll {
    let is_wanted = |it: Option<&String>| it.is_some_and(|it| it == revision);
    let seat = |id| {
        let name = names.pod(id);
        let pod = pool.pods.get(&name);
        Seat {
            name,
            uid: pod.map_or("", |pod| &pod.uid),
            health: pod.map_or(&Health::Missing, |pod| &pod.health),
            status: pod.map_or(&Value::Null, |pod| &pod.status),
            outdated: pod
                .is_some_and(|pod| is_outdated(id, pod, !is_wanted(pod.annotations.get(REVISION)))),
        }
    };
    let mut seats: Vec<_> = (0..size).map(seat).collect();
    // The StatefulSet removes these, and they hand over as they go.
    let surplus = pool.pods.keys().filter(|&name| seats.iter().all(|seat| seat.name != *name));
    let surplus: Vec<_> = surplus
        .map(|name| Seat {
            name: name.clone(),
            uid: "",
            health: &Health::Stopping,
            status: &Value::Null,
            outdated: false,
        })
        .collect();
    seats.extend(surplus);

    // Until the StatefulSet has the new template, a restart would bring back the old pod.
    let is_current = pool.set.as_ref().is_some_and(|set| is_wanted(set.revision.as_ref()));
    let is_safe = |it: &Seat| !names.role.asks_first || it.status["safeToStop"] == true;
    let next = next_restart(&seats, is_safe).filter(|_| is_current);
    let held_back = next.filter(|it| *it.health == Health::Ready && !is_safe(it)).map(|it| {
        let why =
            it.status["stopWouldStall"].as_str().map(|what| format!("its stop would stall {what}"));
        let why = why.unwrap_or("it has not said that it is safe to stop".into());
        Verdict::waiting("UnsafeToStop", format!("waiting to restart {}: {why}", it.name))
    });
    let restart = next.filter(|_| held_back.is_none()).map(|seat| Restart {
        pod: seat.name.clone(),
        uid: seat.uid.into(),
        serves: *seat.health == Health::Ready,
    });
    let change = match &restart {
        Some(Restart { pod, .. }) => {
            Some(Verdict::waiting("Restarting", format!("restarting {pod}")))
        }
        None if is_current => held_back,
        None => {
            Some(Verdict::waiting("Updating", format!("updating StatefulSet {}", names.pool())))
        }
    };
    Roll {
        restart,
        change,
        awaited: awaited(&seats, names),
        is_done: seats.iter().all(|it| !it.outdated),
    }
}

fn next_restart<'a>(
    seats: &'a [Seat<'a>],
    is_safe: impl Fn(&Seat) -> bool,
) -> Option<&'a Seat<'a>> {
    if seats.iter().any(|it| matches!(it.health, Health::Missing | Health::Stopping)) {
        return None;
    }
    let outdated =
        |wanted: fn(&Health) -> bool| seats.iter().rfind(|it| it.outdated && wanted(it.health));
    if let Some(broken) = outdated(Health::is_broken) {
        return Some(broken);
    }
    // The new revision may be what fails, and a pod that is not ready may still hold a vote or a task.
    if seats.iter().any(|it| it.health.is_broken()) {
        return None;
    }
    let all_ready = seats.iter().all(|it| *it.health == Health::Ready);
    let ready = seats.iter().filter(|it| it.outdated && all_ready);
    // The change may be the cure for one that is behind, and the others wait for that one.
    // The controller goes last, so that its role moves only once.
    let rank = |it: &&Seat| {
        (is_behind(it.status) && is_safe(it), it.status["activeController"] != true, is_safe(it))
    };
    outdated(|health| matches!(health, Health::Starting(_))).or_else(|| ready.max_by_key(rank))
}

/// Whether a broker's `/status` says that some of its replicas are not in sync.
pub(crate) fn is_behind(status: &Value) -> bool {
    status["catchingUp"].as_u64() > Some(0)
}

/// With failures ahead of mere waiting.
fn awaited(seats: &[Seat], names: &Names) -> Option<Verdict> {
    let reasons = &names.role.reasons;
    let failing = seats.iter().find(|it| matches!(it.health, Health::Failing(_)));
    failing.into_iter().chain(seats).find_map(|Seat { name, health, .. }| {
        Some(match health {
            Health::Ready => return None,
            Health::Failing(why) => Verdict::failed(reasons.failing, format!("{name} {why}")),
            Health::Unscheduled(why) => Verdict::waiting(reasons.unscheduled, format!("{name} is waiting for a node: {why}")),
            Health::Starting(Some(what)) => Verdict::waiting(reasons.starting, format!("{name} is waiting for {what}")),
            Health::Starting(None) => Verdict::waiting(reasons.starting, format!("waiting for {name} to be ready")),
            Health::Stopping => Verdict::waiting(reasons.stopping, format!("waiting for {name} to stop")),
            Health::Recovering => Verdict::waiting("BrokerRecovering", format!("{name} is checking its logs after an unclean stop")),
            Health::Missing => {
                let message = format!(
                    "waiting for pod {name} to be created; if that lasts, see the Events of StatefulSet {}",
                    names.pool()
                );
                Verdict::waiting(reasons.missing, message)
            }
        })
    })
}
