//! Moves one member a step towards its target.

use millrace_wire::Str;

use super::{ConsumerGroup, Current, Progress};
use crate::groups::partitions::Partitions;
use crate::groups::{Change, Turn};

impl ConsumerGroup {
    /// `owned` is what the member says that it has, and `known_epoch` the epoch that it gave.
    pub(super) fn reconcile(
        &mut self,
        turn: &mut Turn<'_>,
        id: &Str,
        owned: Option<&Partitions>,
        known_epoch: i32,
    ) {
        let current = &self.members[id].current;
        let Some(next) = self.step(id, current, owned, known_epoch).filter(|next| next != current)
        else {
            return;
        };
        self.write(turn, Change::Current(id.clone(), Some(next.to_value())));
        let member = self.members.get_mut(id).expect("it was just written");
        member.due = None;
        if next.progress == Progress::Revoking {
            member.start_rebalance(turn.now.instant);
        }
    }

    fn step(
        &self,
        id: &Str,
        current: &Current,
        owned: Option<&Partitions>,
        known_epoch: i32,
    ) -> Option<Current> {
        let may_own =
            |set: &Partitions| !set.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(set));
        match current.progress {
            Progress::Settled if current.epoch == self.target_epoch => return None,
            Progress::Revoking if may_own(&current.revoking) => return None,
            _ => {}
        }
        let target = self.target(id);
        let (mut assigned, revoking): (Partitions, Partitions) =
            current.assigned.iter().partition(|partition| target.contains(partition));
        if may_own(&revoking) {
            // It stays at its epoch, so that it can still commit what it is giving up.
            return Some(Current { progress: Progress::Revoking, assigned, revoking, ..*current });
        }
        let is_free =
            |partition: &&_| self.owners.get(*partition).is_none_or(|(owner, _)| owner == id);
        assigned.extend(target.iter().filter(is_free));
        Some(Current {
            epoch: self.target_epoch,
            previous_epoch: if current.epoch == self.target_epoch {
                current.previous_epoch
            } else {
                known_epoch
            },
            progress: if assigned.len() == target.len() {
                Progress::Settled
            } else {
                Progress::Waiting
            },
            assigned,
            revoking: Partitions::new(),
        })
    }
}
