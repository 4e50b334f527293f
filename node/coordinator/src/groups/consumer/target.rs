//! When a consumer group gets new targets, and from which assignor.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use millrace_metadata::PartitionId;
use millrace_wire::stored::{GroupEpochValue, TargetEpochValue, TargetValue};
use millrace_wire::{Offset, Str};

use super::{ConsumerGroup, PARTITION_BYTES};
use crate::groups::assignors::{Assignor, Candidate, Position};
use crate::groups::offsets::Offsets;
use crate::groups::partitions::{self, Partitions};
use crate::groups::{Change, Settings, Turn};

impl ConsumerGroup {
    /// The one that most members ask for.
    pub(in crate::groups) fn assignor(&self, settings: &Settings) -> Assignor {
        let votes = |assignor: Assignor| {
            self.members
                .values()
                .filter(|it| it.subscription.assignor.as_deref() == Some(assignor.name()))
                .count()
        };
        settings
            .assignors
            .iter()
            .copied()
            .min_by_key(|&it| Reverse(votes(it)))
            .unwrap_or(Assignor::Uniform)
    }

    pub(in crate::groups) fn is_paced(&self, settings: &Settings) -> bool {
        self.members.len() > 1 && self.assignor(settings) == Assignor::Lag
    }

    pub(super) fn next_epoch(&mut self, turn: &mut Turn<'_>) {
        let value =
            GroupEpochValue { epoch: self.epoch + 1, metadata_hash: self.resolve(turn.image) };
        self.write(turn, Change::Epoch(Some(value)));
    }

    /// Makes new targets if members, their subscriptions or the topics have changed. Without room for
    /// more partitions the old ones stay, and a later heartbeat tries again.
    pub(super) fn retarget(&mut self, turn: &mut Turn<'_>, resubscribed: bool) {
        if self.resolve(turn.image) != self.metadata_hash || resubscribed {
            self.next_epoch(turn);
        }
        if self.epoch > self.target_epoch {
            let more = self.topics.partitions.saturating_sub(self.partition_count());
            if self.target_epoch > 0 && turn.admit(more * PARTITION_BYTES).is_err() {
                return;
            }
            self.planned = self.topics.partitions;
            let targets = self.assignor(turn.settings).assign(&self.candidates(turn));
            self.set_targets(turn, targets);
        }
    }

    /// In the order of the members.
    fn candidates(&self, turn: &Turn<'_>) -> Vec<Candidate<'_>> {
        let candidates = self.members.iter().map(|(id, member)| Candidate {
            id,
            instance: member.subscription.instance_id.as_ref(),
            topics: self.topics.of(&member.subscription, turn.image),
            held: self.target(id),
            is_slow: self.pace.is_slow(id, turn.now.instant),
        });
        candidates.collect()
    }

    fn set_targets(&mut self, turn: &mut Turn<'_>, targets: Vec<Partitions>) {
        let ids: Vec<Str> = self.members.keys().cloned().collect();
        for (id, target) in ids.into_iter().zip(targets) {
            if self.targets.get(&id) != Some(&target) {
                let value = TargetValue { partitions: partitions::to_ids(&target) };
                self.write(turn, Change::Target(id, Some(value)));
            }
        }
        self.write(turn, Change::TargetEpoch(Some(TargetEpochValue { epoch: self.epoch })));
    }

    /// Lets the `lag` assignor look at the group, and follows its advice.
    pub(in crate::groups) fn pace(
        &mut self,
        turn: &mut Turn<'_>,
        offsets: &Offsets,
        ends: &BTreeMap<PartitionId, Offset>,
    ) {
        if self.resolve(turn.image) != self.metadata_hash || !self.is_settled() {
            return self.pace.restart();
        }
        let position = |id: PartitionId| {
            let committed = offsets.get(&((*turn.image.topic(id.topic)?.name).into(), id.index));
            let committed = committed.map(|it| (it.offset, it.commit_timestamp));
            Some(Position { end: ends.get(&id)?.0, committed })
        };
        let mut pace = std::mem::take(&mut self.pace);
        let advice = pace.observe(
            &self.candidates(turn),
            position,
            turn.now.instant,
            turn.settings.lag_window,
        );
        self.pace = pace;
        if let Some((targets, moves)) = advice {
            moves.into_iter().for_each(|notice| turn.notify(notice));
            self.next_epoch(turn);
            self.set_targets(turn, targets);
        }
    }
}
