//! Committing offsets, in a transaction or outside one, and deleting them.

use std::collections::BTreeSet;

use millrace_metadata::PartitionId;
use millrace_wire::batch::crc32c;
use millrace_wire::messages::offset_commit::{RequestTopic, ResponsePartition, ResponseTopic};
use millrace_wire::messages::offset_delete::{self, OffsetDeleteRequest};
use millrace_wire::stored::OffsetValue;
use millrace_wire::{ErrorCode, Str};

use crate::Overtaken;
use crate::groups::group::CONSUMER;
use crate::groups::{Caller, Change, Group, Groups, Kind, Turn};

/// The first version of OffsetCommit that members of consumer groups can use.
const FIRST_CONSUMER_VERSION: i16 = 9;

/// What OffsetCommit and TxnOffsetCommit have in common.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub group: Str,
    /// Empty for a writer that is no member.
    pub member: Str,
    pub instance: Option<Str>,
    /// The generation or the member's epoch, or -1.
    pub epoch: i32,
    /// Whose transaction the offsets are part of. The entries must then be appended in its name.
    pub producer: Option<i64>,
    pub topics: Vec<RequestTopic>,
}

impl Commit {
    /// Gives every partition the same outcome.
    pub fn fail(&self, error_code: ErrorCode) -> Vec<ResponseTopic> {
        let topic = |topic: &RequestTopic| {
            let indexes = topic.partitions.iter().map(|it| it.partition_index);
            let partitions =
                indexes.map(|partition_index| ResponsePartition { partition_index, error_code });
            ResponseTopic { name: topic.name.clone(), partitions: partitions.collect() }
        };
        self.topics.iter().map(topic).collect()
    }

    fn is_anonymous(&self) -> bool {
        self.epoch < 0 && self.member.is_empty() && self.instance.is_none()
    }

    fn writer(&self) -> Option<u32> {
        let member = (!self.member.is_empty()).then(|| crc32c(self.member.as_bytes()));
        self.producer.map(|id| crc32c(&id.to_be_bytes())).or(member)
    }
}

impl Groups {
    pub fn commit(
        &mut self,
        turn: &mut Turn<'_>,
        caller: &Caller,
        commit: &Commit,
    ) -> Result<Vec<ResponseTopic>, Overtaken> {
        let results =
            self.with(&commit.group, turn, |group, turn| group.commit(turn, caller, commit))?;
        if let Some(producer) = commit.producer.filter(|_| !turn.entries.is_empty()) {
            self.in_transaction.entry(producer).or_default().insert(turn.group.clone());
        }
        Ok(results)
    }

    pub fn delete_offsets(
        &mut self,
        turn: &mut Turn<'_>,
        request: &OffsetDeleteRequest,
    ) -> Result<Vec<offset_delete::ResponseTopic>, ErrorCode> {
        self.with(&request.group_id, turn, |group, turn| {
            match &group.kind {
                _ if group.is_void() => return Err(ErrorCode::GROUP_ID_NOT_FOUND),
                Kind::Classic(classic)
                    if group.has_members() && classic.protocol_type != CONSUMER =>
                {
                    return Err(ErrorCode::NON_EMPTY_GROUP);
                }
                _ => {}
            }
            let subscribed = group.subscribed(turn.image);
            let (mut doomed, mut results) = (BTreeSet::new(), Vec::new());
            for topic in &request.topics {
                let existing = turn.image.topic_named(&topic.name);
                let result = |&offset_delete::RequestPartition { partition_index }: &_| {
                    let error_code = if existing
                        .and_then(|it| it.partition(partition_index))
                        .is_none()
                    {
                        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                    } else if subscribed.as_ref().is_none_or(|topics| topics.contains(&topic.name))
                    {
                        ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC
                    } else {
                        doomed.insert((topic.name.clone(), partition_index));
                        ErrorCode::NONE
                    };
                    offset_delete::ResponsePartition { partition_index, error_code }
                };
                let partitions = topic.partitions.iter().map(result).collect();
                results.push(offset_delete::ResponseTopic { name: topic.name.clone(), partitions });
            }
            group.offsets.delete_where(turn, |place, _| doomed.contains(place));
            group.lingers = true;
            Ok(results)
        })
    }
}

impl Group {
    fn commit(
        &mut self,
        turn: &mut Turn<'_>,
        caller: &Caller,
        commit: &Commit,
    ) -> Result<Vec<ResponseTopic>, Overtaken> {
        let allowed = self.check_writer(turn, caller.version, commit);
        let origin = commit.writer().map(|writer| (Some(writer), caller.connection));
        let (mut results, mut accepted) = (commit.fail(ErrorCode::NONE), Vec::new());
        let mut grown_bytes = 0;
        for (topic, results) in commit.topics.iter().zip(&mut results) {
            let (name, existing) = (topic.name.detached(), turn.image.topic_named(&topic.name));
            for (asked, result) in topic.partitions.iter().zip(&mut results.partitions) {
                let metadata = asked.committed_metadata.as_ref().map_or(Str::EMPTY, Str::detached);
                let existing = existing.filter(|it| it.partition(asked.partition_index).is_some());
                let checked =
                    existing.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).and_then(|it| {
                        allowed?;
                        let fits = metadata.len() <= turn.settings.metadata_bytes_max;
                        fits.then_some(it.id).ok_or(ErrorCode::OFFSET_METADATA_TOO_LARGE)
                    });
                let topic_id = match checked {
                    Ok(topic_id) => topic_id,
                    Err(code) => {
                        result.error_code = code;
                        continue;
                    }
                };
                let place = (name.clone(), asked.partition_index);
                let offset = asked.committed_offset;
                // A higher offset may be that of an aborted transaction, and would skip records.
                let undoes = |other| offset < other || commit.producer.is_some() && offset > other;
                if origin.is_some_and(|origin| self.offsets.is_overtaken(&place, origin, undoes)) {
                    return Err(Overtaken);
                }
                let (leader_epoch, commit_timestamp) =
                    (asked.committed_leader_epoch, turn.now.unix_ms);
                let value = OffsetValue {
                    offset,
                    leader_epoch,
                    metadata,
                    commit_timestamp,
                    topic_id,
                    ..Default::default()
                };
                let growth = self.offsets.growth_bytes(&place, &value, commit.producer);
                if growth > 0 && turn.admit(grown_bytes + growth).is_err() {
                    result.error_code = ErrorCode::INVALID_COMMIT_OFFSET_SIZE;
                    continue;
                }
                grown_bytes += growth;
                accepted.push((place, value));
            }
        }
        for (place, value) in accepted {
            turn.log(&Change::Offset(place.clone(), Some(value.clone())));
            self.offsets.put(place, Some(value), commit.producer, origin);
        }
        Ok(results)
    }

    fn check_writer(
        &mut self,
        turn: &Turn<'_>,
        version: i16,
        commit: &Commit,
    ) -> Result<(), ErrorCode> {
        let transactional = commit.producer.is_some();
        if commit.epoch < 0 && !self.has_members() || transactional && commit.is_anonymous() {
            return Ok(());
        }
        if self.is_void() {
            let knows_the_code = !transactional && version >= FIRST_CONSUMER_VERSION;
            return Err(if knows_the_code {
                ErrorCode::GROUP_ID_NOT_FOUND
            } else {
                ErrorCode::ILLEGAL_GENERATION
            });
        }
        let consumer = match &mut self.kind {
            Kind::Classic(classic) => return classic.check_commit(turn.now.instant, commit),
            Kind::Consumer(consumer) => consumer,
        };
        let member = consumer.members.get(&commit.member).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        let knows_epochs = !transactional && !member.is_classic();
        if knows_epochs && version < FIRST_CONSUMER_VERSION {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        // A member's epoch can move on while its commit is on the way (KIP-1251).
        let has_held = |topic: &RequestTopic| {
            let id = turn.image.topic_id(&topic.name).unwrap_or_default();
            topic.partitions.iter().all(|it| {
                let partition = PartitionId { topic: id, index: it.partition_index };
                consumer
                    .held_since(&commit.member, partition)
                    .is_some_and(|since| since <= commit.epoch)
            })
        };
        if commit.epoch == member.current.epoch
            || commit.epoch < member.current.epoch && commit.topics.iter().all(has_held)
        {
            Ok(())
        } else {
            Err(if knows_epochs {
                ErrorCode::STALE_MEMBER_EPOCH
            } else {
                ErrorCode::ILLEGAL_GENERATION
            })
        }
    }
}
