//! Choosing leaders among the replicas that are known to hold every committed record.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Draft, Liveness, Outcome, Reason};
use crate::{Image, Partition};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Election {
    Preferred,
    /// The user's order to accept loss, if that gives the partition a leader.
    Unclean,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ElectLeaders {
    pub election: Election,
    pub partitions: Vec<(String, i32)>,
}

/// Takes brokers that are not active out of the ISR, and fills a vacant leadership.
pub(super) fn settle(partition: &mut Partition, image: &Image) {
    let active =
        |set: &[_]| -> Vec<_> { set.iter().copied().filter(|&id| image.is_active(id)).collect() };
    let first_of = |set: &[_]| partition.replicas.iter().copied().find(|id| set.contains(id));
    let mut isr = active(&partition.isr);
    let sitting = partition.leader.filter(|leader| partition.isr.contains(leader));
    let leader = if isr.is_empty() {
        // A draining leader with no successor serves for as long as it runs.
        let running = sitting.filter(|&id| image.broker(id).is_some_and(|b| !b.is_fenced()));
        let leader = running.or_else(|| first_of(&active(&partition.eligible)));
        isr.extend(leader);
        leader
    } else {
        sitting.filter(|leader| isr.contains(leader)).or_else(|| first_of(&isr))
    };
    partition.leader = leader;
    partition.set_isr(isr);
}

/// Whether the preferred replica could lead, and does not.
fn awaits_preferred(partition: &Partition) -> bool {
    let preferred = partition.replicas[0];
    partition.leader != Some(preferred) && partition.isr.contains(&preferred)
}

impl Draft<'_> {
    /// Gives leaderships back to the brokers that have caught up on everything, or to `all`.
    pub(super) fn return_leaderships(&mut self, all: bool) {
        let mut behind = BTreeSet::new();
        for (_, partition) in self.image().partitions().filter(|(_, p)| !all && p.leader.is_some())
        {
            let replicas = partition.settled_replicas().iter().copied();
            behind.extend(replicas.filter(|id| !partition.isr.contains(id)));
        }
        for id in self.partitions_where(|p| awaits_preferred(p) && !behind.contains(&p.replicas[0]))
        {
            self.change(id, |partition| partition.leader = Some(partition.replicas[0]));
        }
    }

    pub(super) fn elect_leaders(
        &mut self,
        request: ElectLeaders,
        heard: &Liveness,
    ) -> Vec<Outcome<()>> {
        let elect = |(topic, index): &(String, i32)| {
            let (id, partition) = self.find(topic, *index)?;
            let preferred = partition.replicas[0];
            match request.election {
                Election::Preferred if partition.leader == Some(preferred) => {
                    Err(Reason::ElectionNotNeeded.because("the preferred replica already leads"))
                }
                Election::Preferred if awaits_preferred(&partition) => {
                    self.change(id, |partition| partition.leader = Some(preferred));
                    Ok(())
                }
                Election::Preferred => Err(Reason::PreferredLeaderUnavailable
                    .because(format!("broker {preferred} is not in sync"))),
                Election::Unclean if partition.leader.is_some() => {
                    Err(Reason::ElectionNotNeeded.because("the partition has a leader"))
                }
                Election::Unclean => self.elect_by_order(id, &partition, heard),
            }
        };
        request.partitions.iter().map(elect).collect()
    }
}
