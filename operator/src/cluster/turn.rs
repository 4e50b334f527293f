//! Lets one Cluster at a time restart after an upgrade of the operator, so that a bad one stops early.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::controllers::Context;
use crate::resources::cluster::Cluster;
use crate::resources::reference::Reference;

/// By then the holder's status says that it has the turn.
const MEMORY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Turn(Mutex<Option<(Reference, Instant)>>);

impl Turn {
    /// The Cluster that has the turn, unless that is this one or none.
    pub(super) fn other_than(&self, cluster: &Cluster, context: &Context) -> Option<String> {
        let (me, has_turn) = (Reference::to(cluster), |it: &Cluster| {
            it.status.as_ref().is_some_and(|it| it.upgrading)
        });
        if has_turn(cluster) {
            return None;
        }
        let all = context.clusters.state();
        let mut active = all
            .iter()
            .flat_map(|it| &it.0)
            .filter(|it| !it.spec.paused && it.metadata.deletion_timestamp.is_none());
        let recorded =
            active.find(|it| has_turn(it) && Reference::to(*it) != me).map(Reference::to);
        let taken = self.0.lock().clone().filter(|(by, at)| *by != me && at.elapsed() < MEMORY);
        recorded.or(taken.map(|(by, _)| by)).map(|it| it.to_string())
    }

    /// Call it with no await since [`Turn::other_than`].
    pub(super) fn set(&self, cluster: &Cluster, is_taken: bool) {
        let (mut turn, me) = (self.0.lock(), Reference::to(cluster));
        if is_taken {
            *turn = Some((me, Instant::now()));
        } else {
            turn.take_if(|(by, _)| *by == me);
        }
    }
}
