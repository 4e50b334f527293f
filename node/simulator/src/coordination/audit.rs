//! What clients have asked for and been told, and the checks against it.

use std::collections::{BTreeMap, BTreeSet};

use millrace_coordinator::groups::Groups;
use millrace_metadata::{Image, PartitionId};
use millrace_replica::Replica;
use millrace_wire::messages::offset_fetch::RequestGroup;
use millrace_wire::{LeaderEpoch, Offset, Str};

use super::GROUP;
use crate::disk::{self, Log};

/// Something that the group coordinator has answered.
pub(super) enum Fact {
    Granted { member: Str, partitions: Vec<i32> },
    Committed { member: Str, index: i32, offset: i64 },
}

struct Attempt {
    writer: Str,
    records: Vec<u32>,
    /// Whether its producer has asked to commit it, and what it was told.
    asked_to_commit: bool,
    committed: Option<bool>,
}

#[derive(Default)]
pub(crate) struct Audit {
    attempts: Vec<Attempt>,
    attempt_of: BTreeMap<u32, usize>,
    /// How far a `read_committed` consumer has come, and the records that it has been shown.
    positions: BTreeMap<PartitionId, Offset>,
    shown: BTreeSet<u32>,
    /// Each with the epoch and the end of the log that it rests on.
    facts: Vec<(LeaderEpoch, Offset, Fact)>,
}

impl Audit {
    pub(super) fn begin(&mut self, writer: &Str) -> usize {
        self.attempts.push(Attempt {
            writer: writer.clone(),
            records: Vec::new(),
            asked_to_commit: false,
            committed: None,
        });
        self.attempts.len() - 1
    }

    pub(super) fn will_write(&mut self, transaction: usize, content: u32) {
        self.attempts[transaction].records.push(content);
        self.attempt_of.insert(content, transaction);
    }

    pub(super) fn asks_to_end(&mut self, transaction: usize, commit: bool) {
        self.attempts[transaction].asked_to_commit = commit;
    }

    pub(super) fn has_ended(&mut self, transaction: usize, commit: bool) {
        self.attempts[transaction].committed = Some(commit);
    }

    pub(super) fn record(&mut self, epoch: LeaderEpoch, end: Offset, fact: Fact) {
        self.facts.push((epoch, end, fact));
    }

    /// Counts what must rise once all is healed: each writer's commits, and each partition's offsets.
    pub(crate) fn progress(&self, partitions: i32) -> Vec<usize> {
        let by = |writer| {
            self.attempts
                .iter()
                .filter(|it| it.writer == writer && it.committed == Some(true))
                .count()
        };
        let on = |nth| {
            self.facts
                .iter()
                .filter(|it| matches!(it.2, Fact::Committed { index, .. } if index == nth))
                .count()
        };
        ["old", "new"].map(by).into_iter().chain((0..partitions).map(on)).collect()
    }

    /// Fetches up to `most` batches from a replica that serves consumers, and filters them as clients do.
    pub(crate) fn read_committed(
        &mut self,
        id: PartitionId,
        replica: &Replica,
        log: &Log,
        most: i64,
    ) {
        let position = self.positions.entry(id).or_default();
        let offsets = *position..replica.last_stable_offset().min(*position + most).max(*position);
        let (aborted, mut skipped): (Vec<_>, _) =
            (replica.aborted_in(offsets.clone()).collect(), BTreeSet::new());
        *position = offsets.end;
        for offset in (offsets.start.0..offsets.end.0).map(Offset) {
            let batch = log.at(offset).expect("it is in the log");
            let begins = |first| first == offset || first < offset && offset == offsets.start;
            skipped.extend(aborted.iter().filter(|it| begins(it.first)).map(|it| it.producer_id));
            if let Some(marker) = disk::marker_in(batch) {
                skipped.retain(|&producer| marker.commit || producer != marker.producer_id);
            } else if !skipped.contains(&batch.producer_id) {
                let attempt = self.attempt_of[&batch.crc];
                assert!(
                    self.attempts[attempt].asked_to_commit,
                    "read_committed shows transaction {attempt}, which is open or aborted"
                );
                assert!(
                    self.shown.insert(batch.crc),
                    "read_committed shows a record of transaction {attempt} twice"
                );
            }
        }
    }

    pub(crate) fn has_read(&self, id: PartitionId, end: Offset) -> bool {
        self.positions.get(&id).copied().unwrap_or_default() == end
    }

    /// Checks the offsets of a coordinator that leads in `epoch`.
    pub(super) fn check_loaded(&self, groups: &Groups, image: &Image, epoch: LeaderEpoch) {
        let found = committed(groups, image, GROUP);
        for (_, _, fact) in self.facts.iter().filter(|(answered_in, ..)| *answered_in <= epoch) {
            if let Fact::Committed { index, offset, .. } = fact {
                assert!(
                    found.get(index) >= Some(offset),
                    "the committed offset {offset} of partition {index} is lost: {found:?}"
                );
            }
        }
        for writer in ["old", "new"] {
            let attempt = committed(groups, image, writer.into())
                .get(&0)
                .map(|&number| &self.attempts[number as usize]);
            assert!(
                attempt.is_none_or(|it| it.asked_to_commit),
                "an offset of an open or aborted transaction shows"
            );
        }
    }

    /// Once every transaction has ended, and everything is read.
    pub(crate) fn conclude(&mut self, shards: &super::Shards, image: &Image) {
        let groups = &shards.groups.as_ref().expect("it is the coordinator").rules;
        self.check_loaded(groups, image, LeaderEpoch(i32::MAX));
        let mut last_shown = BTreeMap::new();
        for (number, attempt) in self.attempts.iter().enumerate() {
            let shown =
                attempt.records.iter().filter(|content| self.shown.contains(content)).count();
            assert!(shown == 0 || shown == attempt.records.len(), "transaction {number} is torn");
            assert!(
                attempt.committed.is_none_or(|it| it == (shown > 0)),
                "transaction {number} did not end as its producer was told"
            );
            last_shown.extend((shown > 0).then_some((&attempt.writer, number as i64)));
        }
        for (writer, number) in last_shown {
            let offset = committed(groups, image, writer.clone()).get(&0).copied();
            assert_eq!(
                offset,
                Some(number),
                "a transaction is torn between its records and its offset"
            );
        }

        self.facts.sort_by_key(|&(_, end, _)| end);
        let mut owners = BTreeMap::new();
        for (_, end, fact) in &self.facts {
            match fact {
                Fact::Granted { member, partitions } => {
                    owners.extend(partitions.iter().map(|index| (index, member)))
                }
                Fact::Committed { member, index, .. } => {
                    assert_eq!(
                        owners.get(index),
                        Some(&member),
                        "a member that does not own partition {index} has committed, at {end}"
                    );
                }
            }
        }
    }
}

fn committed(groups: &Groups, image: &Image, group_id: Str) -> BTreeMap<i32, i64> {
    let topics =
        groups.fetch(image, &RequestGroup { group_id, topics: None, ..Default::default() }, false);
    let partitions =
        topics.expect("anyone may fetch").into_iter().flat_map(|topic| topic.partitions);
    partitions.map(|it| (it.partition_index, it.committed_offset)).collect()
}
