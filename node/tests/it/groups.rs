//! Groups on one real broker: what needs its log, its clock or its connections.

use millrace_wire::messages::create_topics::RequestTopic;

use crate::fixture::*;
use crate::topics;

const NONE: ErrorCode = ErrorCode::NONE;
const OFFSETS: &str = "__consumer_offsets";

fn start_with_group(overrides: &[&str]) -> (Broker, Group) {
    let (broker, client) = start(&[&QUICK_COORDINATORS[..], overrides].concat());
    client.create("t", 2, &[]);
    (broker, client.group("g"))
}

#[test]
fn members_and_offsets_with_their_epoch_and_metadata_outlive_a_crash() {
    let (mut broker, group) = start_with_group(&[]);
    let member = group.settle();
    assert_eq!(group.commit(&member, 5), NONE);
    broker.kill();
    broker.start();

    let group = group.via(Client::of(&broker));
    assert_eq!(group.offset(), 5);
    let found = group.fetch().unwrap();
    assert_eq!((found.committed_leader_epoch, found.metadata), (7, Some("5".into())));
    assert_eq!([group.heartbeat(&member), group.commit(&member, 6)], [NONE; 2]);
}

#[test]
fn a_silent_member_is_removed_and_can_commit_no_more() {
    let (_broker, group) = start_with_group(&[
        "group.consumer.min.session.timeout.ms=100",
        "group.consumer.min.heartbeat.interval.ms=10",
    ]);
    group.client.set(
        (GROUP, "g"),
        &["consumer.session.timeout.ms=200", "consumer.heartbeat.interval.ms=50"],
    );
    let joined = group.beat(&Member("m".into(), 0));
    assert_eq!(joined.heartbeat_interval_ms, 50);
    let member = Member("m".into(), joined.member_epoch);
    until("the session to end", || group.commit(&member, 5) == ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_groups_configs_are_bounded_and_name_their_source() {
    let (_broker, group) = start_with_group(&[]);
    let (client, g, key) = (&group.client, (GROUP, "g"), "consumer.session.timeout.ms");
    let described = || (client.value(g, key), client.config(g, key).config_source);
    assert_eq!(described(), ("45000".into(), 5));
    assert_eq!(client.try_set(g, &[&format!("{key}=1000")]), ErrorCode::INVALID_CONFIG);
    client.set(g, &[&format!("{key}=50000")]);
    assert_eq!(described(), ("50000".into(), 8));
}

#[test]
fn a_join_that_waits_for_others_does_not_hold_up_the_stop() {
    let (mut broker, group) = start_with_group(&[]);
    let first = group.settle();
    let other = group.via(Client::of(&broker));
    let _waiting = other.client.begin(&other.join_request());
    until("the rebalance", || group.heartbeat(&first) == ErrorCode::REBALANCE_IN_PROGRESS);
    broker.stop();
}

#[test]
fn a_deleted_topic_takes_its_offsets_along() {
    let (_broker, group) = start_with_group(&[]);
    assert_eq!(group.commit(&OUTSIDER, 5), NONE);
    assert_eq!(group.client.delete("t"), NONE);
    group.client.create("t", 1, &[]);
    assert_eq!(group.offset(), -1);
}

#[test]
fn the_offsets_topic_is_compacted_and_the_last_commit_is_kept() {
    let (mut broker, group) = start_with_group(&["log.cleaner.backoff.ms=10"]);
    group.client.set((TOPIC, OFFSETS), &["segment.ms=1"]);
    (0..100).for_each(|offset| assert_eq!(group.commit(&OUTSIDER, offset), NONE));
    let log = group.client.partition(OFFSETS);
    until("compaction", || {
        (0..3).map(|index| log.sibling(index).read_committed().len()).sum::<usize>() < 10
    });
    broker.restart();
    assert_eq!(group.via(Client::of(&broker)).offset(), 99);
}

#[test]
fn users_cannot_create_write_grow_or_delete_the_internal_topics() {
    let (_broker, group) = start_with_group(&[]);
    let (client, invalid) = (&group.client, ErrorCode::INVALID_TOPIC_EXCEPTION);
    let create = |topic: RequestTopic| client.try_create(topic).error_code;
    assert_eq!(create(new_topic("__transaction_state", 1, &[])), invalid);
    assert_eq!(create(new_topic(OFFSETS, 1, &[])), ErrorCode::TOPIC_ALREADY_EXISTS);
    assert_eq!(client.partition(OFFSETS).produce(keyed("k", None)), Err(invalid));
    assert_eq!([topics::grow(client, OFFSETS, 9), client.delete(OFFSETS)], [invalid; 2]);
}
