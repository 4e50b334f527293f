//! Asks leaders for offsets, and coordinators for the offsets of groups.

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_wire::messages::{list_offsets, offset_commit, offset_fetch};
use millrace_wire::{BrokerId, ErrorCode, Str};

use crate::cluster::Cluster;
use crate::coordinator::{Coordinator, worst};
use crate::group::Identity;
use crate::topic_partition::by_topic;
use crate::{Error, TopicPartition};

/// The last version of OffsetFetch that asks for one group.
const SINGLE_GROUP_VERSION: i16 = 7;

/// A place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Start,
    /// After the last record that the reader's isolation shows.
    End,
    Offset(i64),
    /// The first record at or after this many milliseconds since 1970, or else the end.
    Time(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted = 0,
    /// Leaves out the records of transactions that are open or aborted.
    ReadCommitted = 1,
}

/// A group's position in a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Committed {
    /// Of the next record to read.
    pub offset: i64,
    /// Of the record before it.
    pub leader_epoch: Option<i32>,
    pub metadata: String,
}

impl From<i64> for Committed {
    fn from(offset: i64) -> Self {
        Self { offset, ..Self::default() }
    }
}

impl Committed {
    pub(crate) fn to_wire(&self, partition_index: i32) -> offset_commit::RequestPartition {
        offset_commit::RequestPartition {
            partition_index,
            committed_offset: self.offset,
            committed_leader_epoch: self.leader_epoch.unwrap_or(-1),
            committed_metadata: Some(self.metadata.as_str().into()),
        }
    }
}

/// One attempt at the leader of all the partitions, which must differ. The answers keep their order.
pub(crate) async fn find(
    cluster: &Cluster,
    leader: BrokerId,
    places: &[(TopicPartition, Place)],
    isolation: Isolation,
) -> Vec<Result<i64, Error>> {
    let mut found = list(cluster, leader, places, isolation).await;
    let late: Vec<_> = (0..places.len()).filter(|&nth| matches!(found[nth], Ok(..0))).collect();
    if !late.is_empty() {
        let ends: Vec<_> = late.iter().map(|&nth| (places[nth].0.clone(), Place::End)).collect();
        let ends = list(cluster, leader, &ends, isolation).await;
        // A record may have come between the two questions.
        let asked: Vec<_> = late.iter().map(|&nth| places[nth].clone()).collect();
        let again = list(cluster, leader, &asked, isolation).await;
        for ((nth, end), again) in late.into_iter().zip(ends).zip(again) {
            found[nth] = again.and_then(|offset| if offset < 0 { end } else { Ok(offset) });
        }
    }
    found
}

async fn list(
    cluster: &Cluster,
    leader: BrokerId,
    places: &[(TopicPartition, Place)],
    isolation: Isolation,
) -> Vec<Result<i64, Error>> {
    use list_offsets::*;
    let asked = places.iter().map(|(it, place)| {
        let timestamp = match *place {
            Place::Start => -2,
            Place::End | Place::Offset(_) => -1,
            Place::Time(time) => time.max(0),
        };
        (
            it.topic.clone(),
            RequestPartition { partition_index: it.partition, timestamp, ..Default::default() },
        )
    });
    let request = ListOffsetsRequest {
        replica_id: -1,
        isolation_level: isolation as i8,
        topics: by_topic(asked, |name, partitions| RequestTopic { name, partitions }),
        timeout_ms: crate::properties::millis(cluster.options.request_timeout),
    };
    let answered = async {
        let connection = cluster.to(leader).await?;
        Ok::<_, Error>((connection.send(&request).await?, connection))
    };
    let (response, connection) = match answered.await {
        Ok(answered) => answered,
        Err(error) => return vec![Err(error); places.len()],
    };
    let answers = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| ((&topic.name, it.partition_index), it))
    });
    let answers: BTreeMap<_, _> = answers.collect();
    let answer = |(it, place): &(TopicPartition, Place)| {
        let found =
            answers.get(&(&it.topic, it.partition)).ok_or_else(|| connection.omitted(it))?;
        connection.check(|| format!("partition {it}"), found.error_code, None)?;
        Ok(if let Place::Offset(offset) = *place { offset.max(0) } else { found.offset })
    };
    places.iter().map(answer).collect()
}

/// Of the given partitions or of all, as far as they have one. With `stable`, it waits for
/// transactions that hold offsets.
pub(crate) async fn committed(
    group: &Coordinator,
    partitions: Option<&[TopicPartition]>,
    stable: bool,
    patience: Duration,
) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
    use offset_fetch::*;
    let topics = partitions.map(|partitions| {
        let asked = partitions.iter().map(|it| (it.topic.clone(), it.partition));
        by_topic(asked, |name, partition_indexes| RequestTopic { name, partition_indexes })
    });
    let request = OffsetFetchRequest {
        group_id: group.key.clone(),
        topics,
        require_stable: stable,
        ..Default::default()
    };
    let response = group.insist(&request, SINGLE_GROUP_VERSION, patience, |it| {
        let parts = it.topics.iter().flat_map(|it| &it.partitions).map(|it| it.error_code);
        worst(
            parts
                .filter(|&code| code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
                .chain([it.error_code]),
        )
    });
    let mut found = BTreeMap::new();
    for topic in response.await?.topics {
        for it in topic.partitions.into_iter().filter(|it| it.committed_offset >= 0) {
            let committed = Committed {
                offset: it.committed_offset,
                leader_epoch: Some(it.committed_leader_epoch).filter(|&epoch| epoch >= 0),
                metadata: it.metadata.unwrap_or_default().into(),
            };
            found.insert(TopicPartition::new(topic.name.detached(), it.partition_index), committed);
        }
    }
    Ok(found)
}

pub(crate) async fn commit(
    group: &Coordinator,
    member: &Identity,
    offsets: &[(TopicPartition, Committed)],
    patience: Duration,
) -> Result<(), Error> {
    use offset_commit::*;
    let asked = offsets.iter().map(|(it, offset)| (it.topic.clone(), offset.to_wire(it.partition)));
    let request = OffsetCommitRequest {
        group_id: group.key.clone(),
        generation_id_or_member_epoch: member.epoch,
        member_id: member.member_id.clone(),
        group_instance_id: member.instance_id.clone(),
        topics: by_topic(asked, |name: Str, partitions| RequestTopic { name, partitions }),
        ..Default::default()
    };
    let committed = group.insist(&request, i16::MAX, patience, |it| {
        worst(it.topics.iter().flat_map(|it| &it.partitions).map(|it| it.error_code))
    });
    committed.await.map(drop)
}
