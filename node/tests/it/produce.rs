//! Produce: order, acknowledgements, and the batches that are refused.

use millrace_wire::batch::{Batch, BatchBuilder, Compression, HEADER_BYTES, Header, TimestampType};
use millrace_wire::messages::produce::ProduceRequest;
use millrace_wire::{Offset, Uuid};

use crate::fixture::*;

#[test]
fn pipelined_requests_take_effect_and_are_answered_in_order() {
    let (_broker, t) = start_with_topic(&["flush.messages=1"]);
    let values: Vec<_> = (0..100).map(|n| n.to_string()).collect();
    // Writes that wait for the disk alternate with writes that need not.
    let request = |(n, value): (usize, &String)| ProduceRequest {
        acks: [-1, 1][n % 2],
        ..t.produce_request(batch(&[value]))
    };
    let answers: Vec<_> =
        values.iter().enumerate().map(|it| t.client.begin(&request(it))).collect();
    for (offset, answer) in (0..).zip(answers) {
        assert_eq!(answer().responses[0].partition_responses[0].base_offset, offset);
    }
    until("the last write to commit", || t.offset(LATEST) == 100);
    assert_eq!(t.read_all(), values);
}

#[test]
fn a_write_with_acks_0_gets_no_answer() {
    let (broker, t) = start_with_topic(&[]);
    let silent = ProduceRequest { acks: 0, ..t.produce_request(batch(&["a"])) };
    let requests = [encoded(1, 9, &silent), encoded(2, 9, &t.produce_request(batch(&["b"])))];
    let first = Socket::to(broker.host().kafka()).send(&requests.concat()).receive().unwrap();
    assert_eq!(first[..4], 2_i32.to_be_bytes());
    assert_eq!(t.read_all(), ["a", "b"]);
}

#[test]
fn a_failed_write_with_acks_0_closes_the_connection() {
    let (broker, t) = start_with_topic(&[]);
    let astray = ProduceRequest { acks: 0, ..t.sibling(1).produce_request(batch(&["a"])) };
    assert_eq!(Socket::to(broker.host().kafka()).send(&encoded(1, 9, &astray)).receive(), None);
}

#[test]
fn other_acks_are_refused() {
    let (_broker, t) = start_with_topic(&[]);
    let response = t.client.send(&ProduceRequest { acks: 2, ..t.produce_request(batch(&["a"])) });
    assert_eq!(
        response.responses[0].partition_responses[0].error_code,
        ErrorCode::INVALID_REQUIRED_ACKS
    );
    assert_eq!(t.offset(LATEST), 0);
}

#[test]
fn a_write_to_nowhere_gets_a_specific_code() {
    let (_broker, t) = start_with_topic(&[]);
    let missing = Partition { topic: "missing".into(), topic_id: Uuid([9; 16]), ..t.clone() };
    for (partition, code) in [
        (t.sibling(1), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (t.sibling(-1), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (missing.at(12), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (missing, ErrorCode::UNKNOWN_TOPIC_ID),
    ] {
        assert_eq!(partition.produce(batch(&["a"])), Err(code));
    }
}

#[test]
fn one_bad_partition_does_not_fail_the_others_of_its_request() {
    let (_broker, client) = start(&[]);
    let t = client.create("t", 2, &["max.message.bytes=200"]);
    let mut request = t.produce_request(sized(500));
    let mut second = t.sibling(1).produce_request(batch(&["a"]));
    request.topic_data[0].partition_data.append(&mut second.topic_data[0].partition_data);
    let results = client.send(&request).responses.remove(0).partition_responses;
    let mut codes: Vec<_> = results.iter().map(|it| (it.index, it.error_code)).collect();
    codes.sort();
    assert_eq!(codes, [(0, ErrorCode::MESSAGE_TOO_LARGE), (1, ErrorCode::NONE)]);
    assert_eq!(t.sibling(1).read_all(), ["a"]);
}

#[test]
fn a_malformed_batch_is_refused_and_leaves_no_trace() {
    let (_broker, t) = start_with_topic(&[]);
    let good = batch(&["a", "b"]);
    let mut flipped = good.to_vec();
    flipped[HEADER_BYTES + 6] ^= 1;
    assert_eq!(t.produce(flipped.into()), Err(ErrorCode::CORRUPT_MESSAGE));
    let invalid = [
        ("no bytes", good.slice(..0)),
        ("cut short", good.slice(..good.len() - 1)),
        ("two batches", [&good[..], &good].concat().into()),
        ("a base offset", tampered(&good, |header, _| header.base_offset = Offset(5))),
        ("a wrong count", tampered(&good, |header, _| header.record_count = i32::MAX)),
        ("trailing bytes", tampered(&good, |_, body| body.push(0))),
        ("a control batch", fill(BatchBuilder::new(Compression::None).control(), &["a"])),
    ];
    let codes = invalid.clone().map(|(fault, bytes)| (fault, t.produce(bytes)));
    assert_eq!(codes, invalid.map(|(fault, _)| (fault, Err(ErrorCode::INVALID_RECORD))));
    assert_eq!(t.produce(good), Ok(0));
}

#[test]
fn null_keys_null_values_and_repeated_headers_come_back_as_sent() {
    let (_broker, client) = start(&[]);
    let header = |key, value| Header { key, value };
    let headers = [header(b"z", Some(b"1")), header(b"a", None), header(b"z", Some(b""))];
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(1, None, Some(b""), &headers);
    builder.push(2, Some(b""), None, &[]);
    let sent = builder.finish().unwrap();
    for codec in ["producer", "zstd"] {
        let t = client.create(codec, 1, &[&format!("compression.type={codec}")]);
        t.produce(sent.clone()).unwrap();
        let found = t.fetch(0);
        let stored = Batch::parse(found.bytes()).unwrap().decompress(usize::MAX).unwrap();
        let records = stored
            .records()
            .map(|it| it.map(|it| (it.key, it.value, it.headers.collect())).unwrap());
        let empty = Some(&b""[..]);
        assert_eq!(
            records.collect::<Vec<_>>(),
            [(None, empty, headers.to_vec()), (empty, None, vec![])]
        );
    }
}

#[test]
fn a_compacted_topic_refuses_records_without_a_key_and_names_each() {
    let (_broker, t) = start_with_topic(&["cleanup.policy=compact"]);
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(now_ms(), Some(b"key"), None, &[]);
    let refused = t.produce_response(fill(builder.clone(), &["no key", "nor here"]));
    let named: Vec<_> = refused.record_errors.iter().map(|it| it.batch_index).collect();
    assert_eq!((refused.error_code, named), (ErrorCode::INVALID_RECORD, vec![1, 2]));
    assert_eq!(t.produce_response(batch(&[""; 10_001])).record_errors.len(), 10_000);
    assert_eq!(t.produce(builder.finish().unwrap()), Ok(0));
}

#[test]
fn a_timestamp_far_in_the_future_is_refused() {
    let (_broker, t) = start_with_topic(&[]);
    let tomorrow = timed(Compression::None, &[now_ms() + 86_400_000]);
    assert_eq!(t.produce(tomorrow), Err(ErrorCode::INVALID_TIMESTAMP));
}

#[test]
fn log_append_time_applies_from_the_moment_it_is_set() {
    let (_broker, t) = start_with_topic(&[]);
    let old = || timed(Compression::Gzip, &[5]);
    assert_eq!(t.produce_response(old()).log_append_time_ms, -1);
    t.client.set((TOPIC, "t"), &["message.timestamp.type=LogAppendTime"]);
    let before = now_ms();
    let stamp = t.produce_response(old()).log_append_time_ms;
    assert!((before..=now_ms()).contains(&stamp));
    let found = t.fetch(0);
    assert_eq!(found.values(), ["x", "x"]);
    let times: Vec<_> =
        found.headers().iter().map(|it| (it.timestamp_type(), it.max_timestamp)).collect();
    assert_eq!(times, [(TimestampType::Create, 5), (TimestampType::LogAppend, stamp)]);
}
