//! Quotas of clients, and rates of topics and brokers. The rates are so low that the waits which
//! they cause outlast any test.

use millrace_client::access::{QuotaEntity, QuotaKey, QuotaName};
use millrace_wire::messages::fetch::FetchRequest;

use crate::fixture::*;

const BYTES: usize = 100_000;

fn set_quota(
    broker: &Broker,
    key: QuotaKey,
    (user, client_id): (QuotaName, QuotaName),
    rate: Option<u64>,
) {
    block_on(admin(broker, &[""; 0]).alter_quota(&QuotaEntity { user, client_id }, &[(key, rate)]))
        .unwrap();
}

fn named(name: &str) -> QuotaName {
    QuotaName::Named(name.into())
}

fn client(broker: &Broker, id: &str) -> Client {
    Client::with(broker, &[format!("client.id={id}")]).unwrap()
}

/// Writes over a new connection, and returns the throttle time in hundreds of seconds.
#[track_caller]
fn write(broker: &Broker, id: &str, t: &Partition, batch: bytes::Bytes) -> i32 {
    let response = client(broker, id).send(&t.produce_request(batch));
    assert_eq!(response.responses[0].partition_responses[0].error_code, ErrorCode::NONE);
    (response.throttle_time_ms as f64 / 100_000.0).round() as i32
}

/// Reads over a new connection: the number of records, and whether it is throttled.
fn read(broker: &Broker, id: &str, t: &Partition) -> (usize, bool) {
    let response = client(broker, id).send(&t.fetch_request(0));
    (fetched(response.clone())[0].values().len(), response.throttle_time_ms > 0)
}

#[test]
fn a_producer_is_told_how_long_to_wait_by_its_most_specific_quota() {
    let (broker, t) = start_with_topic(&[]);
    let write = |id| write(&broker, id, &t, sized(BYTES));
    assert_eq!(write("a"), 0);
    set_quota(&broker, QuotaKey::Produce, (QuotaName::Absent, QuotaName::Default), Some(100));
    set_quota(&broker, QuotaKey::Produce, (QuotaName::Absent, named("c")), Some(200));
    assert_eq!(["a", "a", "b", "c"].map(write), [10, 20, 10, 5]);
    // All the ids of a user share its quota.
    set_quota(&broker, QuotaKey::Produce, (named("ANONYMOUS"), QuotaName::Absent), Some(500));
    assert_eq!(["a", "b", "c"].map(write), [2, 4, 6]);
    set_quota(&broker, QuotaKey::Produce, (named("ANONYMOUS"), QuotaName::Absent), Some(1 << 30));
    assert_eq!(write("a"), 0);
}

#[test]
fn a_client_that_ignores_its_throttle_time_is_not_read() {
    let (mut broker, t) = start_with_topic(&[]);
    set_quota(&broker, QuotaKey::Produce, (QuotaName::Absent, named("a")), Some(100));
    let (greedy, request) = (client(&broker, "a"), t.produce_request(sized(BYTES)));
    let (first, _second) = (greedy.begin(&request), greedy.begin(&t.produce_request(sized(1))));
    assert!(first().throttle_time_ms > 0);
    assert_eq!(t.write(&["other"]), 1);
    assert_eq!(broker.metric("millrace_kafka_throttled_requests_total"), 1.0);
    broker.restart();
    assert_eq!(t.via(&broker).offset(LATEST), 2);
}

#[test]
fn our_client_waits_out_a_throttle_that_is_longer_than_its_timeout() {
    let (broker, t) = start_with_topic(&["publish.rate.messages=1"]);
    let hasty = Client {
        connection: t.client.connection.with_timeout(std::time::Duration::from_secs(5)),
        ..t.client.clone()
    };
    assert!(hasty.send(&t.produce_request(batch(&["a"; 7]))).throttle_time_ms > 5000);
    assert_eq!(hasty.topics().len(), 1);
    drop(broker);
}

#[test]
fn a_consumer_in_debt_gets_no_records() {
    let (broker, t) = start_with_topic(&[]);
    (0..3).for_each(|_| _ = t.produce(sized(BYTES)));
    set_quota(&broker, QuotaKey::Fetch, (QuotaName::Default, named("a")), Some(100));
    assert_eq!(["a", "a", "b"].map(|id| read(&broker, id, &t)), [(1, true), (0, true), (3, false)]);
    set_quota(&broker, QuotaKey::Fetch, (QuotaName::Default, named("a")), None);
    assert_eq!(read(&broker, "a", &t), (3, false));
}

#[test]
fn publish_rates_hold_for_all_clients_together() {
    let (broker, t) = start_with_topic(&["publish.rate.bytes=100"]);
    let (counted, free) =
        (t.client.create("u", 1, &["publish.rate.messages=1"]), t.client.create("v", 1, &[]));
    assert_eq!(["a", "b"].map(|id| write(&broker, id, &t, sized(BYTES))), [10, 20]);
    assert_eq!(write(&broker, "a", &counted, batch(&["x"; 500])), 5);
    assert_eq!(write(&broker, "a", &free, sized(BYTES)), 0);
    t.client.set(CLUSTER, &["broker.publish.rate.messages=2"]);
    assert_eq!(["a", "b"].map(|id| write(&broker, id, &free, batch(&["x"; 600]))), [3, 6]);
    assert!(t.client.describe((TOPIC, "v")).configs.iter().all(|it| !it.name.contains(".rate.")));
    assert_eq!(t.client.value((TOPIC, "t"), "publish.rate.bytes"), "100");
}

#[test]
fn a_topics_dispatch_rate_holds_back_no_other_topic() {
    let (broker, t) = start_with_topic(&["dispatch.rate.bytes=100"]);
    let free = t.client.create("u", 1, &[]);
    [&t, &t, &free].iter().for_each(|it| _ = it.produce(sized(BYTES)));
    assert_eq!(["a", "b"].map(|id| read(&broker, id, &t)), [(1, false), (0, false)]);
    let both =
        FetchRequest { topics: vec![t.fetch_topic(0), free.fetch_topic(0)], ..Default::default() };
    assert_eq!(
        Vec::from_iter(fetched(t.client.send(&both)).iter().map(|it| it.values().len())),
        [0, 1]
    );
    t.client.set((BROKER, "0"), &["broker.dispatch.rate.bytes=100"]);
    assert_eq!(["a", "b"].map(|id| read(&broker, id, &free)), [(1, true), (0, true)]);
}

#[test]
fn records_come_in_portions_of_the_rate_and_a_waiting_fetch_gets_the_next() {
    let (_broker, t) = start_with_topic(&["dispatch.rate.messages=20"]);
    (0..10).for_each(|_| _ = t.write(&["x"; 10]));
    for offset in [0, 20, 40] {
        let request =
            FetchRequest { max_wait_ms: 10 * TIMEOUT_MS, min_bytes: 1, ..t.fetch_request(offset) };
        assert_eq!(fetched(t.client.send(&request))[0].values().len(), 20);
    }
}
