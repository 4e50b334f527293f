//! Compacted topics on a real broker.

use crate::fixture::*;

const EAGER: [&str; 3] = ["cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0"];

fn start_compacted(configs: &[&str]) -> (Broker, Partition) {
    let (broker, client) =
        start(&[&QUICK_COORDINATORS[..], &["log.cleaner.backoff.ms=10"]].concat());
    let t = client.create("t", 1, &EAGER);
    client.set((TOPIC, "t"), configs);
    (broker, t)
}

fn put(t: &Partition, key: &str, value: Option<&str>) -> i64 {
    t.produce(keyed(key, value)).unwrap()
}

/// Writes on under another key, which rolls segments, until only `expected` is left beside it.
#[track_caller]
fn await_values(t: &Partition, expected: &[&str]) {
    until("compaction", || {
        put(t, "filler", Some("filler"));
        t.read_committed().iter().filter(|value| *value != "filler").eq(expected)
    });
}

#[test]
fn the_last_value_of_each_key_is_kept_through_a_crash() {
    let (mut broker, t) = start_compacted(&[]);
    for (key, value) in [("a", "a1"), ("b", "b1"), ("a", "a2"), ("c", "c1"), ("a", "a3")] {
        put(&t, key, Some(value));
    }
    await_values(&t, &["b1", "c1", "a3"]);
    let end = t.offset(LATEST);
    broker.kill();
    broker.start();
    let t = t.via(&broker);
    assert_eq!(put(&t, "b", Some("b2")), end);
    await_values(&t, &["c1", "a3", "b2"]);
}

#[test]
fn a_tombstone_stays_until_its_retention_has_passed() {
    let (_broker, t) = start_compacted(&[]);
    put(&t, "a", Some("a1"));
    put(&t, "a", None);
    await_values(&t, &["NULL"]);
    t.client.set((TOPIC, "t"), &["delete.retention.ms=1"]);
    await_values(&t, &[]);
}

#[test]
fn the_maximum_lag_compacts_a_topic_that_nobody_writes_to() {
    let (_broker, t) = start_compacted(&[
        "segment.ms",
        "min.cleanable.dirty.ratio=1",
        "max.compaction.lag.ms=100",
    ]);
    put(&t, "a", Some("a1"));
    put(&t, "a", Some("a2"));
    until("compaction", || t.read_committed() == ["a2"]);
}

#[test]
fn an_aborted_value_replaces_nothing_and_is_removed() {
    let (_broker, t) = start_compacted(&[]);
    let mut producer = Transactor::new(&t.client, "x", Protocol::Kip890);
    for (value, commits) in [("old", true), ("kept", true), ("aborted", false)] {
        producer.send(&t, value).unwrap();
        producer.end(commits).unwrap();
    }
    until("the aborted record to go", || {
        put(&t, "filler", Some("filler"));
        let stored = |offset| t.fetch(offset).bytes().windows(7).any(|it| it == b"aborted");
        !(0..6).any(stored)
    });
    await_values(&t, &["kept"]);
}

#[test]
fn a_retry_is_recognised_after_its_batch_was_compacted_away() {
    use millrace_wire::batch::{BatchBuilder, Compression, Producer};
    let (mut broker, t) = start_compacted(&[]);
    put(&t, "first", Some("first"));
    let producer = Producer { id: t.client.producer_id(), epoch: 0, base_sequence: 0 };
    let mut builder = BatchBuilder::new(Compression::None).producer(producer);
    builder.push(now_ms(), Some(b"a"), Some(b"a1"), &[]);
    let batch = builder.finish().unwrap();
    assert_eq!(t.produce(batch.clone()), Ok(1));
    put(&t, "a", Some("a2"));
    await_values(&t, &["first", "a2"]);
    broker.kill();
    broker.start();
    assert_eq!(t.via(&broker).produce(batch), Ok(1));
}

#[test]
fn compact_and_delete_also_drops_old_keys() {
    let (_broker, client) =
        start(&["log.cleaner.backoff.ms=10", "log.retention.check.interval.ms=10"]);
    let t = client.create("t", 1, &EAGER);
    put(&t, "a", Some("a1"));
    client.set((TOPIC, "t"), &["cleanup.policy=compact,delete", "retention.ms=1"]);
    until("retention", || t.offset(EARLIEST) == 1);
}
