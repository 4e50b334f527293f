//! The broker keys of groups, offsets and transactions, and the keys of a single group.

use super::Kind::{self, Int, ListOf, Long, OneOf};
use super::broker_keys::{POSITIVE, Row};

/// A key that a group can have a value of its own for.
#[derive(Debug)]
pub struct GroupKey {
    pub name: &'static str,
    /// The broker keys of its default, and of its bounds.
    pub default: &'static str,
    pub bounds: [&'static str; 2],
    pub doc: &'static str,
}

pub static GROUP_KEYS: &[GroupKey] = &[
    GroupKey {
        name: "consumer.heartbeat.interval.ms",
        default: "group.consumer.heartbeat.interval.ms",
        bounds: [
            "group.consumer.min.heartbeat.interval.ms",
            "group.consumer.max.heartbeat.interval.ms",
        ],
        doc: "How often the members of a consumer group send heartbeats.",
    },
    GroupKey {
        name: "consumer.session.timeout.ms",
        default: "group.consumer.session.timeout.ms",
        bounds: ["group.consumer.min.session.timeout.ms", "group.consumer.max.session.timeout.ms"],
        doc: "How long a member of a consumer group may be silent.",
    },
];

const ASSIGNORS: &[&str] = &[
    "uniform",
    "range",
    "lag",
    "org.apache.kafka.coordinator.group.assignor.UniformAssignor",
    "org.apache.kafka.coordinator.group.assignor.RangeAssignor",
];
const POLICIES: &[&str] = &["bidirectional", "upgrade", "downgrade", "disabled"];
const PARTITIONS: Kind = Int(1, 1000);
const REPLICAS: Kind = Int(1, i16::MAX as i64);
const SEGMENT: Kind = Kind::int_from(1 << 20);

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    ("group.consumer.assignors", ListOf(ASSIGNORS), Some("uniform,range,lag"), "The assignors that consumers may ask for with `group.remote.assignor`. The first is the default."),
    ("group.consumer.heartbeat.interval.ms", POSITIVE, Some("5000"), "How often the members of a consumer group send heartbeats."),
    ("group.consumer.lag.window.ms", Kind::int_from(100), Some("10000"), "The time over which the `lag` assignor measures a member."),
    ("group.consumer.max.heartbeat.interval.ms", POSITIVE, Some("15000"), "The most that a group's `consumer.heartbeat.interval.ms` can be."),
    ("group.consumer.max.session.timeout.ms", POSITIVE, Some("60000"), "The most that a group's `consumer.session.timeout.ms` can be."),
    ("group.consumer.max.size", POSITIVE, Some("10000"), "The most members of a consumer group."),
    ("group.consumer.migration.policy", OneOf(POLICIES), Some("bidirectional"), "Which ways a group with members may change between the classic and the consumer protocol."),
    ("group.consumer.min.heartbeat.interval.ms", POSITIVE, Some("5000"), "The least that a group's `consumer.heartbeat.interval.ms` can be."),
    ("group.consumer.min.session.timeout.ms", POSITIVE, Some("45000"), "The least that a group's `consumer.session.timeout.ms` can be."),
    ("group.consumer.session.timeout.ms", POSITIVE, Some("45000"), "How long a member of a consumer group may be silent."),
    ("group.coordinator.max.bytes", Long(1), None, "The memory for the groups that a broker coordinates, with their members and offsets. Defaults to an eighth of the memory limit, up to 2 GiB."),
    ("group.initial.rebalance.delay.ms", Kind::int_from(0), Some("3000"), "How long an empty classic group waits for more members after each that joins."),
    ("group.max.session.timeout.ms", POSITIVE, Some("1800000"), "The longest session that a member of a classic group may ask for."),
    ("group.max.size", POSITIVE, Some("10000"), "The most members of a classic group."),
    ("group.min.session.timeout.ms", Kind::int_from(0), Some("6000"), "The shortest session that a member of a classic group may ask for."),
    ("max.groups", POSITIVE, Some("500000"), "The most groups that a broker coordinates."),
    ("max.transactional.ids", POSITIVE, Some("2000000"), "The most transactional ids that a broker coordinates."),
    ("offset.metadata.max.bytes", Kind::int_from(0), Some("4096"), "The most metadata with one committed offset."),
    ("offsets.commit.timeout.ms", POSITIVE, Some("5000"), "How long a coordinator waits for its records to commit."),
    ("offsets.retention.check.interval.ms", Long(1), Some("600000"), "How often expired offsets are deleted."),
    ("offsets.retention.minutes", POSITIVE, Some("10080"), "How long offsets are kept once no member subscribes to their topic."),
    ("offsets.topic.num.partitions", PARTITIONS, Some("50"), "The partitions of `__consumer_offsets`, when it is created."),
    ("offsets.topic.replication.factor", REPLICAS, None, "The replicas of `__consumer_offsets`. By default it has up to three, and follows the cluster's size."),
    ("offsets.topic.segment.bytes", SEGMENT, Some("16777216"), "The `segment.bytes` of `__consumer_offsets`. A new coordinator reads about this much."),
    ("transaction.coordinator.max.bytes", Long(1), None, "The memory for the transactional ids that a broker coordinates. Defaults to a sixteenth of the memory limit, up to 1 GiB."),
    ("transaction.max.timeout.ms", POSITIVE, Some("900000"), "The longest `transaction.timeout.ms` that a producer may ask for."),
    ("transaction.remove.expired.transaction.cleanup.interval.ms", POSITIVE, Some("3600000"), "How often idle transactional ids are forgotten."),
    ("transaction.state.log.min.isr", POSITIVE, Some("2"), "The `min.insync.replicas` of `__transaction_state`."),
    ("transaction.state.log.num.partitions", PARTITIONS, Some("50"), "The partitions of `__transaction_state`, when it is created."),
    ("transaction.state.log.replication.factor", REPLICAS, None, "The replicas of `__transaction_state`. By default it has up to three, and follows the cluster's size."),
    ("transaction.state.log.segment.bytes", SEGMENT, Some("16777216"), "The `segment.bytes` of `__transaction_state`."),
    ("transactional.id.expiration.ms", POSITIVE, Some("604800000"), "How long a transactional id without a transaction is remembered."),
];
