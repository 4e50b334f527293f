//! Creating, growing and deleting topics, on request and automatically.

use millrace_wire::Uuid;
use millrace_wire::messages::create_topics::{Assignment, CreateTopicsRequest, RequestTopic};
use millrace_wire::messages::describe_topic_partitions::{self, DescribeTopicPartitionsRequest};
use millrace_wire::messages::{create_partitions, delete_topics};

use crate::fixture::*;

pub(crate) fn grow(client: &Client, name: &str, count: i32) -> ErrorCode {
    use create_partitions::*;
    let topics = vec![RequestTopic { name: name.into(), count, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: false };
    client.send(&request).results[0].error_code
}

#[test]
fn asking_for_a_missing_topic_creates_it_if_the_client_allows() {
    let (_broker, client) = start(&["num.partitions=3"]);
    assert_eq!(client.metadata("t", false).error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(client.metadata("bad name", true).error_code, ErrorCode::INVALID_TOPIC_EXCEPTION);
    assert!(client.topics().is_empty());
    until("the topic to exist", || client.metadata("t", true).partitions.len() == 3);
    assert_eq!(client.partition("t").sibling(2).write(&["a"]), 0);
}

#[test]
fn automatic_creation_and_deletion_can_be_switched_off() {
    let (_broker, client) =
        start(&["auto.create.topics.enable=false", "delete.topic.enable=false"]);
    assert_eq!(client.metadata("t", true).error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    client.create("t", 1, &[]);
    assert_eq!(client.delete("t"), ErrorCode::TOPIC_DELETION_DISABLED);
}

#[test]
fn a_topic_that_cannot_be_created_gets_a_code_and_a_reason() {
    let (_broker, client) = start(&[]);
    client.create("a.b", 1, &[]);
    let assigned = |partitions, broker| RequestTopic {
        assignments: vec![Assignment { partition_index: 0, broker_ids: vec![broker] }],
        ..new_topic("t", partitions, &[])
    };
    for (topic, code) in [
        (new_topic("a.b", 1, &[]), ErrorCode::TOPIC_ALREADY_EXISTS),
        (new_topic("a_b", 1, &[]), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (new_topic("../t", 1, &[]), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (new_topic(&"t".repeat(250), 1, &[]), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (new_topic("t", 0, &[]), ErrorCode::INVALID_PARTITIONS),
        (new_topic("t", i32::MAX, &[]), ErrorCode::POLICY_VIOLATION),
        (
            RequestTopic { replication_factor: 2, ..new_topic("t", 1, &[]) },
            ErrorCode::INVALID_REPLICATION_FACTOR,
        ),
        (new_topic("t", 1, &["retention.ms=soon"]), ErrorCode::INVALID_CONFIG),
        (new_topic("t", 1, &["retension.ms=1"]), ErrorCode::INVALID_CONFIG),
        (assigned(-1, 99), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(1, 99), ErrorCode::INVALID_REQUEST),
    ] {
        let refused = client.try_create(topic.clone());
        assert_eq!(refused.error_code, code, "{topic:?}");
        assert!(refused.error_message.is_some_and(|message| !message.is_empty()));
    }
    assert_eq!(client.topics().len(), 1);
}

#[test]
fn validation_and_a_name_given_twice_create_nothing() {
    let (_broker, client) = start(&[]);
    let ask = |topics, validate_only| {
        client
            .send(&CreateTopicsRequest { topics, validate_only, ..Default::default() })
            .topics
            .remove(0)
    };
    let valid = ask(vec![new_topic("t", 4, &[])], true);
    assert_eq!(
        (valid.error_code, valid.num_partitions, valid.replication_factor),
        (ErrorCode::NONE, 4, 1)
    );
    assert_eq!(ask(vec![new_topic("t", 1, &[]); 2], false).error_code, ErrorCode::INVALID_REQUEST);
    assert!(client.topics().is_empty());
}

#[test]
fn the_longest_name_can_be_written_to_and_deleted() {
    let (_broker, client) = start(&[]);
    let name = "t".repeat(249);
    assert_eq!(client.create(&name, 1, &[]).write(&["a"]), 0);
    assert_eq!(client.delete(&name), ErrorCode::NONE);
    assert_eq!(client.create(&name, 1, &[]).write(&["b"]), 0);
}

#[test]
fn a_topic_grows_and_never_shrinks() {
    let (_broker, t) = start_with_topic(&[]);
    t.write(&["a"]);
    let codes = [3, 3, 2].map(|count| grow(&t.client, "t", count));
    assert_eq!(
        codes,
        [ErrorCode::NONE, ErrorCode::INVALID_PARTITIONS, ErrorCode::INVALID_PARTITIONS]
    );
    assert_eq!(grow(&t.client, "missing", 2), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!([t.write(&["b"]), t.sibling(2).write(&["c"])], [1, 0]);
}

#[test]
fn a_topic_made_anew_has_nothing_of_the_old_one() {
    let (mut broker, old) = start_with_topic(&["max.message.bytes=200"]);
    old.write(&["old"]);
    assert_eq!(old.client.delete("t"), ErrorCode::NONE);
    assert_eq!(old.client.delete("t"), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let new = old.client.create("t", 1, &[]);
    assert_eq!(old.produce(batch(&["late"])), Err(ErrorCode::UNKNOWN_TOPIC_ID));
    let long = "x".repeat(500);
    assert_eq!(new.write(&[&long]), 0);
    broker.kill();
    broker.start();
    assert_eq!(new.via(&broker).read_all(), [long]);
}

#[test]
fn deletion_by_id_frees_the_disk() {
    let (broker, t) = start_with_topic(&[]);
    let entries =
        || std::fs::read_dir(broker.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    let folders = || entries().filter(|path| path.is_dir()).count();
    t.write(&["a"]);
    let before = folders();
    let delete = |topic_id| {
        let topics = vec![delete_topics::RequestTopic { name: None, topic_id }];
        let request = delete_topics::DeleteTopicsRequest {
            topics,
            timeout_ms: TIMEOUT_MS,
            ..Default::default()
        };
        t.client.send(&request).responses[0].error_code
    };
    assert_eq!(
        [Uuid([9; 16]), t.topic_id].map(delete),
        [ErrorCode::UNKNOWN_TOPIC_ID, ErrorCode::NONE]
    );
    until("the folder to go", || {
        !broker.data_dir().join("t-0").exists() && folders() == before - 1
    });
}

#[test]
fn partitions_are_described_a_page_at_a_time() {
    let (_broker, client) = start(&[]);
    client.create("b", 2, &[]);
    client.create("a", 3, &[]);
    let (mut pages, mut cursor) = (Vec::new(), None);
    for _ in 0..3 {
        let request = DescribeTopicPartitionsRequest {
            topics: Vec::new(),
            response_partition_limit: 2,
            cursor,
        };
        let response = client.send(&request);
        let names = |topic: describe_topic_partitions::ResponseTopic| {
            let name = topic.name.unwrap();
            topic.partitions.into_iter().map(move |it| format!("{name}{}", it.partition_index))
        };
        pages.push(response.topics.into_iter().flat_map(names).collect::<String>());
        cursor = response.next_cursor;
    }
    assert_eq!(pages, ["a0a1", "a2b0", "b1"]);
    assert_eq!(cursor, None);
}
