//! When a leader asks the controller to change the in-sync set.

use std::time::{Duration, Instant};

use millrace_metadata::Image;
use millrace_metadata::controller::IsrChange;
use millrace_wire::BrokerId;

use crate::Replica;
use crate::replica::Role;

impl Replica {
    /// The change to ask for. It is returned again until the partition's next record arrives.
    pub fn propose_isr(
        &mut self,
        image: &Image,
        lag_max: Duration,
        now: Instant,
    ) -> Option<IsrChange> {
        let Role::Leader(leading) = &mut self.role else { return None };
        if leading.proposed.is_none() {
            // The records before the epoch's start may have committed under the last leader.
            let needed = self.high_watermark.max(leading.epoch_start);
            let (mut add, mut remove) = (Vec::new(), Vec::new());
            for follower in &leading.followers {
                let lags = follower.lags(self.span.end, lag_max, now);
                if self.partition.isr.contains(&follower.id) {
                    remove.extend(lags.then_some(follower.id));
                } else if let (Some((epoch, _)), Some(broker)) =
                    (follower.caller, image.broker(follower.id))
                {
                    let caught_up = !lags && follower.stored >= Some(needed);
                    if caught_up && broker.is_active() && broker.epoch == epoch {
                        add.push((follower.id, epoch));
                    }
                }
            }
            leading.proposed = (add.len() + remove.len() > 0).then(|| IsrChange {
                partition: self.id,
                leader_epoch: self.partition.leader_epoch,
                partition_epoch: self.partition.epoch,
                remove,
                add,
            });
        }
        leading.proposed.clone()
    }

    /// Whether a follower outside the ISR has come far enough to be proposed for it.
    pub fn may_join(&self, follower: BrokerId) -> bool {
        let Role::Leader(leading) = &self.role else { return false };
        let reached = |f: &crate::progress::Progress| {
            f.id == follower && f.stored >= Some(self.high_watermark)
        };
        leading.proposed.is_none()
            && !self.partition.isr.contains(&follower)
            && leading.followers.iter().any(reached)
    }

    /// Whether time alone can lead to a change. If not, the partition needs no timer.
    pub fn needs_watching(&self) -> bool {
        let Role::Leader(leading) = &self.role else { return false };
        leading.proposed.is_some()
            || leading.awaited(&self.partition).any(|f| f.stored != Some(self.span.end))
    }
}
