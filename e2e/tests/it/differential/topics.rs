//! Topics, their configs, and the cluster's description of them.

use millrace_wire::messages::*;

use super::peer::Peer;
use super::requests::*;

/// The last version whose answer does not list every config, of which Kafka has more.
const PLAIN_CREATION: i16 = 4;

pub(super) fn script(peer: &mut Peer) {
    provide(peer, "a.b", 2, &[]);
    for (step, request) in [
        ("new", creation("new", -1, -1, &[])),
        ("again", creation("a.b", 1, 1, &[])),
        ("colliding", creation("a_b", 1, 1, &[])),
        ("bad name", creation("a b", 1, 1, &[])),
        ("long name", creation(&"x".repeat(250), 1, 1, &[])),
        ("no partitions", creation("x", 0, 1, &[])),
        ("no replicas", creation("x", 1, 0, &[])),
        ("too many replicas", creation("x", 1, 2, &[])),
        ("unknown key", creation("x", 1, 1, &[("no.such.key", "1")])),
        ("bad value", creation("x", 1, 1, &[("cleanup.policy", "never")])),
        ("bad ratio", creation("x", 1, 1, &[("min.cleanable.dirty.ratio", "2")])),
        (
            "crossed lags",
            creation("x", 1, 1, &[("min.compaction.lag.ms", "9"), ("max.compaction.lag.ms", "1")]),
        ),
    ] {
        peer.ask_at(PLAIN_CREATION, step, &request);
    }
    for name in ["a.b", "missing", "a b", "__consumer_offsets"] {
        let topics =
            Some(vec![metadata::RequestTopic { name: Some(name.into()), ..Default::default() }]);
        let request = metadata::MetadataRequest {
            topics,
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        [4, 9, 13].into_iter().for_each(|version| _ = peer.ask_at(version, name, &request));
    }
    for (name, count) in [("a.b", 1), ("a.b", 2), ("missing", 2), ("a.b", 3)] {
        use create_partitions::*;
        let topics = vec![RequestTopic { name: name.into(), count, assignments: None }];
        peer.ask(
            &format!("{name} to {count}"),
            &CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: false },
        );
    }
    let name = "__consumer_offsets".into();
    let topics = vec![create_partitions::RequestTopic { name, count: 2, assignments: None }];
    let request = create_partitions::CreatePartitionsRequest {
        topics,
        timeout_ms: TIMEOUT_MS,
        validate_only: true,
    };
    peer.differs(&request, ["INVALID_TOPIC_EXCEPTION", "NONE"]);
    configs(peer);
    for name in ["new", "missing"] {
        use delete_topics::*;
        let request = DeleteTopicsRequest {
            topic_names: vec![name.into()],
            timeout_ms: TIMEOUT_MS,
            ..Default::default()
        };
        peer.ask_at(5, name, &request);
    }
    for (version, key_type) in [(0, 0), (3, 1), (6, 0), (6, 1)] {
        let request = find_coordinator::FindCoordinatorRequest {
            key: "k".into(),
            key_type,
            coordinator_keys: vec!["k".into(), "".into()],
        };
        peer.ask_at(version, &format!("type {key_type}"), &request);
    }
}

fn configs(peer: &mut Peer) {
    const TOPIC: i8 = 2;
    const GROUP: i8 = 32;
    for (resource_type, resource, key, config_operation, value) in [
        (TOPIC, "missing", "segment.ms", 0, "1"),
        (TOPIC, "a.b", "segment.ms", 0, "soon"),
        (TOPIC, "a.b", "segment.ms", 2, "1"),
        (TOPIC, "a.b", "no.such.key", 0, "1"),
        (TOPIC, "a.b", "cleanup.policy", 2, "compact"),
        (GROUP, "g", "no.such.key", 0, "1"),
        (GROUP, "g", "consumer.session.timeout.ms", 0, "1"),
        (GROUP, "", "consumer.session.timeout.ms", 0, "50000"),
        (GROUP, "g", "consumer.session.timeout.ms", 0, "50000"),
    ] {
        use incremental_alter_configs::*;
        let configs =
            vec![Config { name: key.into(), config_operation, value: Some(value.into()) }];
        let resources =
            vec![RequestResource { resource_type, resource_name: resource.into(), configs }];
        peer.ask(
            &format!("{resource}: {key}={value}"),
            &IncrementalAlterConfigsRequest { resources, validate_only: false },
        );
    }
    for (resource_type, resource, key, settled) in [
        (TOPIC, "a.b", "cleanup.policy", "delete,compact"),
        (TOPIC, "a.b", "delete.retention.ms", ""),
        (TOPIC, "missing", "cleanup.policy", ""),
        (GROUP, "g", "consumer.session.timeout.ms", "50000"),
        (GROUP, "other", "consumer.heartbeat.interval.ms", ""),
    ] {
        use describe_configs::*;
        let resources = vec![RequestResource {
            resource_type,
            resource_name: resource.into(),
            configuration_keys: Some(vec![key.into()]),
        }];
        let request = DescribeConfigsRequest { resources, ..Default::default() };
        peer.expect(&request, settled);
        peer.ask(&format!("{resource}: {key}"), &request);
    }
}
