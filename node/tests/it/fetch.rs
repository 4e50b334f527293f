//! Fetch without a session: limits, errors and long polls.

use std::time::{Duration, Instant};

use millrace_wire::Uuid;
use millrace_wire::messages::fetch::{FetchRequest, ResponsePartition};

use crate::fixture::*;

/// Sends a fetch that would outwait any test, on a connection of its own, and returns once the
/// broker has it.
pub(crate) fn long_poll(
    broker: &Broker,
    request: FetchRequest,
) -> impl FnOnce() -> ResponsePartition + use<> {
    let count = || broker.metric("millrace_kafka_requests_total{api=\"Fetch\"}");
    let (before, client) = (count(), Client::of(broker));
    let min_bytes = request.min_bytes.max(1);
    let answer = client.begin(&FetchRequest { max_wait_ms: i32::MAX, min_bytes, ..request });
    until("the fetch to arrive", || count() > before);
    move || (fetched(answer()).remove(0), client).0
}

#[test]
fn the_whole_batch_that_holds_the_offset_is_returned() {
    let (_broker, t) = start_with_topic(&[]);
    for values in [&["a"][..], &["b", "c", "d"], &["e"]] {
        t.write(values);
    }
    let found = t.fetch(3);
    assert_eq!(found.values(), ["b", "c", "d", "e"]);
    assert_eq!((found.log_start_offset, found.last_stable_offset, found.high_watermark), (0, 5, 5));
}

#[test]
fn only_the_first_batch_of_a_response_may_exceed_the_limits() {
    let (_broker, client) = start(&[]);
    let t = client.create("t", 3, &[]);
    for index in [1, 1, 2] {
        t.sibling(index).produce(sized(1000)).unwrap();
    }
    for (max_bytes, partition_max_bytes) in [(1, i32::MAX), (i32::MAX, 1)] {
        let mut topics: Vec<_> = (0..3).map(|index| t.sibling(index).fetch_topic(0)).collect();
        topics.iter_mut().for_each(|it| it.partitions[0].partition_max_bytes = partition_max_bytes);
        let found = fetched(client.send(&FetchRequest { topics, max_bytes, ..Default::default() }));
        assert_eq!(found.iter().map(|it| it.values().len()).collect::<Vec<_>>(), [0, 1, 0]);
    }
}

#[test]
fn records_are_empty_and_never_null_at_the_end_and_beside_an_error() {
    let (_broker, t) = start_with_topic(&[]);
    t.write(&["a"]);
    let missing = Partition { topic: "missing".into(), topic_id: Uuid([9; 16]), ..t.clone() };
    for (found, code) in [
        (t.fetch(1), ErrorCode::NONE),
        (t.fetch(2), ErrorCode::OFFSET_OUT_OF_RANGE),
        (t.fetch(-1), ErrorCode::OFFSET_OUT_OF_RANGE),
        (t.sibling(1).fetch(0), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (missing.at(12).fetch(0), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (missing.fetch(0), ErrorCode::UNKNOWN_TOPIC_ID),
    ] {
        assert_eq!((found.error_code, found.bytes().len()), (code, 0));
    }
}

#[test]
fn a_long_poll_ends_when_a_record_arrives() {
    let (broker, t) = start_with_topic(&[]);
    let answer = long_poll(&broker, t.fetch_request(0));
    t.write(&["a"]);
    assert_eq!(answer().values(), ["a"]);
}

#[test]
fn a_long_poll_waits_for_its_minimum_of_bytes() {
    let (broker, t) = start_with_topic(&[]);
    t.write(&["a"]);
    let answer = long_poll(&broker, FetchRequest { min_bytes: 1000, ..t.fetch_request(0) });
    t.write(&["b"]);
    t.produce(sized(1000)).unwrap();
    assert_eq!(answer().values().len(), 3);
}

#[test]
fn a_long_poll_returns_what_there_is_when_its_time_is_up() {
    let (_broker, t) = start_with_topic(&[]);
    t.write(&["a"]);
    let began = Instant::now();
    let request = FetchRequest { max_wait_ms: 200, min_bytes: 1000, ..t.fetch_request(0) };
    assert_eq!(fetched(t.client.send(&request))[0].values(), ["a"]);
    assert!(began.elapsed() >= Duration::from_millis(200));
}

#[test]
fn a_long_poll_ends_when_its_topic_is_deleted() {
    let (broker, t) = start_with_topic(&[]);
    let answer = long_poll(&broker, t.fetch_request(0));
    assert_eq!(t.client.delete("t"), ErrorCode::NONE);
    let code = answer().error_code;
    assert!(
        [ErrorCode::UNKNOWN_TOPIC_ID, ErrorCode::NOT_LEADER_OR_FOLLOWER].contains(&code),
        "{code}"
    );
}

#[test]
fn a_reader_that_tails_a_writer_misses_no_wake_up() {
    let (broker, t) = start_with_topic(&[]);
    let (reader, values) = (t.via(&broker), (0..300).map(|n| n.to_string()).collect::<Vec<_>>());
    for (offset, value) in (0..).zip(&values) {
        let request =
            FetchRequest { max_wait_ms: i32::MAX, min_bytes: 1, ..t.fetch_request(offset) };
        let answer = reader.client.begin(&request);
        t.write(&[value]);
        assert_eq!(fetched(answer())[0].values(), [value.as_str()]);
    }
}

#[test]
fn a_response_larger_than_the_socket_buffers_arrives_whole() {
    let (_broker, t) = start_with_topic(&[]);
    let values: Vec<_> = ('a'..='p').map(|letter| letter.to_string().repeat(1_000_000)).collect();
    for value in &values {
        t.write(&[value]);
    }
    assert!(t.fetch(0).values() == values);
}
