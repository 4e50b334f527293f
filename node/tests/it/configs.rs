//! Describing and changing configs, and their taking effect without a restart.

use millrace_wire::messages::alter_configs::{AlterConfigsRequest, Config, RequestResource};

use crate::fixture::*;

const T: Resource<'_> = (TOPIC, "t");
const FROM_TOPIC: i8 = 1;
const FROM_BROKER: i8 = 2;
const FROM_CLUSTER: i8 = 3;
const FROM_FILE: i8 = 4;
const FROM_DEFAULT: i8 = 5;

/// Sets one key of `t` with AlterConfigs, which resets all the others.
pub(crate) fn replace(client: &Client, key: &str, value: &str, validate_only: bool) -> ErrorCode {
    let configs = vec![Config { name: key.into(), value: Some(value.into()) }];
    let resources =
        vec![RequestResource { resource_type: TOPIC, resource_name: "t".into(), configs }];
    client.send(&AlterConfigsRequest { resources, validate_only }).responses[0].error_code
}

#[test]
fn creation_and_description_list_every_topic_config_with_its_source() {
    let (_broker, client) = start(&["log.retention.hours=2"]);
    let created = client.try_create(new_topic("t", 1, &["segment.ms=5"])).configs.unwrap();
    let mut created: Vec<_> =
        created.into_iter().map(|it| (it.name, it.value, it.config_source)).collect();
    let described = client.describe(T).configs;
    let mut described: Vec<_> =
        described.into_iter().map(|it| (it.name, it.value, it.config_source)).collect();
    created.sort();
    described.sort();
    assert_eq!(created, described);
    assert_eq!(described.len(), millrace_metadata::config::shown_keys(&Default::default()).count());
    for (key, value, source) in [
        ("segment.ms", "5", FROM_TOPIC),
        ("retention.ms", "7200000", FROM_FILE),
        ("cleanup.policy", "delete", FROM_DEFAULT),
    ] {
        assert!(described.contains(&(key.into(), Some(value.into()), source)), "{key}");
    }
}

#[test]
fn the_most_specific_limit_applies_at_once_and_the_others_show_as_synonyms() {
    let (broker, client) = start(&["message.max.bytes=1000"]);
    let (t, node) = (client.create("t", 1, &[]), broker.status()["nodeId"].to_string());
    let assert_limit = |bytes: usize| {
        assert_eq!(t.produce(sized(bytes)), Err(ErrorCode::MESSAGE_TOO_LARGE));
        t.produce(sized(bytes - 100)).unwrap();
    };
    assert_limit(1000);
    client.set(CLUSTER, &["message.max.bytes=2000"]);
    assert_limit(2000);
    client.set((BROKER, &node), &["message.max.bytes=3000"]);
    assert_limit(3000);
    client.set(T, &["max.message.bytes=4000"]);
    assert_limit(4000);
    let synonyms = client.config(T, "max.message.bytes").synonyms;
    let sources: Vec<_> = synonyms.iter().map(|synonym| synonym.source).collect();
    assert_eq!(sources, [FROM_TOPIC, FROM_BROKER, FROM_CLUSTER, FROM_FILE, FROM_DEFAULT]);
    client.set(T, &["max.message.bytes"]);
    assert_limit(3000);
}

#[test]
fn a_broker_tells_fixed_keys_from_dynamic_ones() {
    let (broker, client) = start(&[]);
    let node = broker.status()["nodeId"].to_string();
    let read_only = |key| client.config((BROKER, &node), key).read_only;
    assert_eq!(["node.id", "log.retention.ms"].map(read_only), [true, false]);
    assert_eq!(client.value((BROKER, &node), "node.id"), node);
    client.set(CLUSTER, &["log.roll.ms=5000"]);
    assert_eq!(client.config(CLUSTER, "log.roll.ms").config_source, FROM_CLUSTER);
}

#[test]
fn lists_are_appended_to_and_subtracted_from() {
    let (_broker, t) = start_with_topic(&[]);
    t.client.set(T, &["cleanup.policy+=compact"]);
    assert_eq!(t.client.value(T, "cleanup.policy"), "delete,compact");
    t.client.set(T, &["cleanup.policy-=delete"]);
    assert_eq!(t.client.value(T, "cleanup.policy"), "compact");
}

#[test]
fn the_old_api_resets_what_it_does_not_name_unless_it_only_validates() {
    let (_broker, t) = start_with_topic(&["segment.ms=5"]);
    let values = || ["segment.ms", "retention.ms"].map(|key| t.client.value(T, key));
    assert_eq!(replace(&t.client, "retention.ms", "7", true), ErrorCode::NONE);
    assert_eq!(values(), ["5", "604800000"]);
    assert_eq!(replace(&t.client, "retention.ms", "7", false), ErrorCode::NONE);
    assert_eq!(values(), ["604800000", "7"]);
}

#[test]
fn a_bad_change_is_refused_whole() {
    let (_broker, t) = start_with_topic(&[]);
    let missing = (TOPIC, "missing");
    for (resource, edits, code) in [
        (T, &["segment.ms=5", "retention.ms=soon"][..], ErrorCode::INVALID_CONFIG),
        (T, &["segment.ms=5", "retension.ms=1"], ErrorCode::INVALID_CONFIG),
        (T, &["segment.ms+=5"], ErrorCode::INVALID_CONFIG),
        (T, &["segment.ms=5", "segment.ms=6"], ErrorCode::INVALID_REQUEST),
        (missing, &["segment.ms=5"], ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (CLUSTER, &["node.id=5"], ErrorCode::INVALID_REQUEST),
    ] {
        assert_eq!(t.client.try_set(resource, edits), code, "{edits:?}");
    }
    assert_eq!(t.client.config(T, "segment.ms").config_source, FROM_DEFAULT);
    assert_eq!(t.client.describe(missing).error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}
