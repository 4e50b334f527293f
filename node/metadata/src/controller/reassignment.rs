//! Moving partitions between brokers. All of a move's state is in the partition's record.

use millrace_wire::BrokerId;
use serde::{Deserialize, Serialize};

use super::{Draft, Outcome, Reason};
use crate::{Partition, Reassignment};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub topic: String,
    pub index: i32,
    /// `None` cancels the move in progress.
    pub target: Option<Vec<BrokerId>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reassign {
    pub moves: Vec<Move>,
    pub allow_new_replication_factor: bool,
}

/// Ends a move once the new replicas are in sync, and enough of them to keep committing.
pub(super) fn finish(partition: &mut Partition, configured_min_isr: usize) {
    let Some(Reassignment { target, .. }) = partition.reassignment.clone() else { return };
    let in_sync = target.iter().filter(|id| partition.isr.contains(id)).count();
    let drops_none = partition.removing().next().is_none();
    let enough = drops_none || in_sync >= configured_min_isr.min(target.len());
    if enough && partition.adding().all(|id| partition.isr.contains(&id)) {
        partition.reassignment = None;
        partition.set_replicas(target);
        partition.set_min_isr(configured_min_isr);
    }
}

impl Draft<'_> {
    pub(super) fn reassign(&mut self, request: Reassign) -> Vec<Outcome<()>> {
        let any_size = request.allow_new_replication_factor;
        request.moves.into_iter().map(|one| self.start_move(one, any_size)).collect()
    }

    fn start_move(&mut self, Move { topic, index, target }: Move, any_size: bool) -> Outcome<()> {
        let (id, partition) = self.find(&topic, index)?;
        let original = partition.settled_replicas().to_vec();
        let target = match target {
            Some(target) => {
                self.check_assignment(&target)?;
                target
            }
            None if partition.reassignment.is_some() => original.clone(),
            None => return Err(Reason::NoReassignment.because("the partition is not being moved")),
        };
        if !any_size && target.len() != original.len() {
            return Err(Reason::InvalidReplicationFactor.because(format!(
                "the move would change the replication factor from {} to {}",
                original.len(),
                target.len()
            )));
        }
        let mut replicas = target.clone();
        replicas.extend(original.iter().filter(|id| !target.contains(id)));

        // An earlier move's new replicas go at once, so they must not be what the data rests on.
        let complete = || partition.isr.iter().chain(&partition.eligible);
        let staying = complete().filter(|id| replicas.contains(id)).count();
        let drops_a_holder =
            complete().chain(&partition.last_known).any(|id| !replicas.contains(id));
        if drops_a_holder && staying < partition.min_isr {
            return Err(Reason::InvalidAssignment.because(
                "the replicas that this would drop are needed to keep the committed records safe; \
                 try again when more of the others are in sync",
            ));
        }
        self.change(id, |partition| {
            partition.set_replicas(replicas);
            partition.reassignment =
                (target != original).then_some(Reassignment { original, target });
        });
        Ok(())
    }
}
