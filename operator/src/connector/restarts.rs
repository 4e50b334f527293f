//! Decides when a connector that has failed is restarted, from the restarts that its status records.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::resources::connector::{AutoRestart, Restarts};

const PAUSE_MIN: SignedDuration = SignedDuration::from_secs(5);
const PAUSE_MAX: SignedDuration = SignedDuration::from_mins(5);
/// A connector that runs this long after a restart has recovered.
const PROBATION: SignedDuration = SignedDuration::from_mins(10);

pub(super) enum Remedy {
    /// Restart it, after which this is the record.
    Now(Restarts),
    After(Timestamp),
    /// With the reason.
    Never(String),
}

pub(super) fn remedy(policy: &AutoRestart, past: Option<&Restarts>, now: Timestamp) -> Remedy {
    let count = past.map_or(0, |past| past.count.max(0));
    if !policy.enabled {
        return Remedy::Never("autoRestart is off".into());
    }
    if let Some(most) = policy.max_restarts.filter(|&most| count >= most) {
        return Remedy::Never(format!("autoRestart.maxRestarts ({most}) is reached"));
    }
    let pause = (PAUSE_MIN * (1 << (count - 1).clamp(0, 16))).min(PAUSE_MAX);
    match past.and_then(|past| past.last_restart_time.0.checked_add(pause).ok()) {
        Some(due) if now < due => Remedy::After(due),
        _ => Remedy::Now(Restarts { count: count.saturating_add(1), last_restart_time: Time(now) }),
    }
}

pub(super) fn is_forgiven(past: &Restarts, now: Timestamp) -> bool {
    now.duration_since(past.last_restart_time.0) >= PROBATION
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_five_minutes() {
        let (mut past, mut now, mut pauses) = (None, Timestamp::UNIX_EPOCH, vec![]);
        while pauses.len() < 40 {
            match remedy(&AutoRestart::default(), past.as_ref(), now) {
                Remedy::Now(record) => past = Some(record),
                Remedy::After(due) => {
                    pauses.push(due.duration_since(now).as_secs());
                    now = due;
                }
                Remedy::Never(why) => panic!("{why}"),
            }
        }
        assert_eq!(pauses[..7], [5, 10, 20, 40, 80, 160, 300]);
        assert_eq!((pauses[39], past.unwrap().count), (300, 40));
    }
}
