//! The requests that several scripts need.

use millrace_wire::batch::{BatchBuilder, batches};
use millrace_wire::messages::*;
use millrace_wire::{Records, Uuid};

use super::peer::Peer;

/// The last versions that name topics, and the time of every record.
pub(super) const NAMED: i16 = 12;
pub(super) const TIME: i64 = 1_700_000_000_000;
pub(super) const TIMEOUT_MS: i32 = 60_000;

pub(super) fn creation(
    name: &str,
    partitions: i32,
    replicas: i16,
    configs: &[(&str, &str)],
) -> create_topics::CreateTopicsRequest {
    use create_topics::*;
    let config = |&(name, value): &(&str, &str)| RequestConfig {
        name: name.into(),
        value: Some(value.into()),
    };
    let topic = RequestTopic {
        name: name.into(),
        num_partitions: partitions,
        replication_factor: replicas,
        assignments: Vec::new(),
        configs: configs.iter().map(config).collect(),
    };
    CreateTopicsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS, validate_only: false }
}

/// Also waits for the leaders, and for both coordinators.
pub(super) fn provide(peer: &Peer, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Uuid {
    // The records are old, and Kafka goes by their time.
    let configs = [configs, &[("retention.ms", "-1"), ("segment.ms", "9000000000000")]].concat();
    let id = peer.send(&creation(name, partitions, 1, &configs)).topics[0].topic_id;
    (0..partitions).for_each(|index| _ = peer.expect(&lookup(name, index, -1, 0), "NONE"));
    for key_type in [0, 1] {
        peer.send(&find_coordinator::FindCoordinatorRequest {
            key_type,
            coordinator_keys: vec![name.into()],
            ..Default::default()
        });
    }
    id
}

pub(super) fn lookup(
    topic: &str,
    partition_index: i32,
    timestamp: i64,
    isolation_level: i8,
) -> list_offsets::ListOffsetsRequest {
    use list_offsets::*;
    let partitions = vec![RequestPartition { partition_index, timestamp, ..Default::default() }];
    let topics = vec![RequestTopic { name: topic.into(), partitions }];
    ListOffsetsRequest { replica_id: -1, isolation_level, topics, timeout_ms: TIMEOUT_MS }
}

/// One record without a key.
pub(super) fn batch(mut builder: BatchBuilder, time: i64) -> Records {
    builder.push(time, None, Some(b"value"), &[]);
    Records::Bytes(builder.finish().unwrap())
}

pub(super) fn write(topic: &str, index: i32, records: Records) -> produce::ProduceRequest {
    use produce::*;
    let partition_data = vec![RequestPartition { index, records: Some(records) }];
    let topic_data =
        vec![RequestTopic { name: topic.into(), partition_data, ..Default::default() }];
    ProduceRequest { transactional_id: None, acks: -1, timeout_ms: TIMEOUT_MS, topic_data }
}

pub(super) fn reading(
    topic: &str,
    partition: i32,
    fetch_offset: i64,
    isolation_level: i8,
) -> fetch::FetchRequest {
    use fetch::*;
    let partitions = vec![RequestPartition {
        partition,
        fetch_offset,
        partition_max_bytes: 1 << 20,
        ..Default::default()
    }];
    let topics = vec![RequestTopic { topic: topic.into(), partitions, ..Default::default() }];
    FetchRequest { isolation_level, topics, ..Default::default() }
}

/// Batches hold producer ids and markers hold times, so only their outlines are compared.
pub(super) fn read(peer: &mut Peer, step: &str, request: &fetch::FetchRequest) {
    let mut response = peer.repeat(NAMED, request, |_| true);
    let found = &mut response.responses[0].partitions[0];
    let records = found.records.take().unwrap().into_bytes().unwrap();
    // Beside an error, Kafka has null here or an empty list, by where the error arose.
    found.aborted_transactions.take_if(|aborted| aborted.is_empty() && !found.error_code.is_ok());
    let outline = batches(&records).map(|batch| {
        let header = batch.unwrap().header;
        (
            header.next_offset().0,
            header.record_count,
            header.producer_epoch,
            header.is_transactional(),
            header.is_control(),
        )
    });
    peer.note(&format!("Fetch, {step}"), &(response, outline.collect::<Vec<_>>()));
}

pub(super) fn commit(
    group: &str,
    member: &str,
    epoch: i32,
    topic: &str,
    committed_offset: i64,
) -> offset_commit::OffsetCommitRequest {
    use offset_commit::*;
    OffsetCommitRequest {
        group_id: group.into(),
        generation_id_or_member_epoch: epoch,
        member_id: member.into(),
        topics: vec![RequestTopic {
            name: topic.into(),
            partitions: vec![RequestPartition { committed_offset, ..Default::default() }],
        }],
        ..Default::default()
    }
}

/// In a form that every version can carry. Without a topic, it asks for all.
pub(super) fn committed(group: &str, topic: Option<&str>) -> offset_fetch::OffsetFetchRequest {
    use offset_fetch::*;
    let topics =
        topic.map(|name| vec![RequestTopic { name: name.into(), partition_indexes: vec![0] }]);
    let groups =
        vec![RequestGroup { group_id: group.into(), topics: topics.clone(), ..Default::default() }];
    OffsetFetchRequest { group_id: group.into(), topics, groups, require_stable: false }
}

pub(super) fn forgetting(group: &str, topic: &str) -> offset_delete::OffsetDeleteRequest {
    use offset_delete::*;
    let topics = vec![RequestTopic { name: topic.into(), partitions: vec![Default::default()] }];
    OffsetDeleteRequest { group_id: group.into(), topics }
}

pub(super) fn describing(group: &str) -> describe_groups::DescribeGroupsRequest {
    describe_groups::DescribeGroupsRequest {
        groups: vec![group.into()],
        include_authorized_operations: true,
    }
}

pub(super) fn describing_consumers(
    group: &str,
) -> consumer_group_describe::ConsumerGroupDescribeRequest {
    consumer_group_describe::ConsumerGroupDescribeRequest {
        group_ids: vec![group.into()],
        include_authorized_operations: true,
    }
}

pub(super) fn deleting(group: &str) -> delete_groups::DeleteGroupsRequest {
    delete_groups::DeleteGroupsRequest { groups_names: vec![group.into()] }
}

pub(super) fn list_groups(peer: &mut Peer, states: &[&str], types: &[&str]) {
    let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    let mut listed = peer.send(&list_groups::ListGroupsRequest {
        states_filter: names(states),
        types_filter: names(types),
    });
    listed.groups.sort_by(|a, b| a.group_id.cmp(&b.group_id));
    peer.note(&format!("ListGroups {states:?} {types:?}"), &listed);
}
