//! The broker's settings for groups.

use std::ops::RangeInclusive;
use std::time::Duration;

use millrace_metadata::Image;
use millrace_metadata::config::{Layers, split_list};

use super::Assignor;
use crate::Cap;

/// How often the `lag` assignor looks at the partitions within one of its windows.
const SAMPLES_PER_WINDOW: u32 = 10;

#[derive(Clone, Debug)]
pub struct Settings {
    pub classic_session: RangeInclusive<Duration>,
    pub classic_initial_delay: Duration,
    pub classic_members_max: usize,
    pub consumer_session: Duration,
    pub consumer_heartbeat: Duration,
    pub consumer_members_max: usize,
    /// The first is the default.
    pub assignors: Vec<Assignor>,
    /// Whether a group with members may change from the classic protocol, and back to it.
    pub upgrades: bool,
    pub downgrades: bool,
    pub lag_window: Duration,
    pub metadata_bytes_max: usize,
    pub retention_ms: i64,
    pub retention_interval: Duration,
    pub cap: Cap,
}

impl Settings {
    pub fn resolve(layers: Layers<'_>) -> Self {
        let number = |name| layers.number(name).expect("the key has a default");
        let millis = |name| Duration::from_millis(number(name) as u64);
        let text = |name| layers.text(name).expect("the key has a default");
        let policy = text("group.consumer.migration.policy").to_ascii_lowercase();
        let assignors = split_list(text("group.consumer.assignors")).filter_map(Assignor::named);
        Self {
            classic_session: millis("group.min.session.timeout.ms")
                ..=millis("group.max.session.timeout.ms"),
            classic_initial_delay: millis("group.initial.rebalance.delay.ms"),
            classic_members_max: number("group.max.size") as usize,
            consumer_session: millis("group.consumer.session.timeout.ms"),
            consumer_heartbeat: millis("group.consumer.heartbeat.interval.ms"),
            consumer_members_max: number("group.consumer.max.size") as usize,
            assignors: assignors.collect(),
            upgrades: matches!(&*policy, "bidirectional" | "upgrade"),
            downgrades: matches!(&*policy, "bidirectional" | "downgrade"),
            lag_window: millis("group.consumer.lag.window.ms"),
            metadata_bytes_max: number("offset.metadata.max.bytes") as usize,
            retention_ms: number("offsets.retention.minutes") * 60_000,
            retention_interval: millis("offsets.retention.check.interval.ms"),
            cap: Cap::resolve(layers, ["max.groups", "group.coordinator.max.bytes"]),
        }
    }

    pub fn pace_interval(&self) -> Duration {
        self.lag_window / SAMPLES_PER_WINDOW
    }

    pub(super) fn session_of(&self, image: &Image, group: &str) -> Duration {
        own(image, group, "consumer.session.timeout.ms").unwrap_or(self.consumer_session)
    }

    pub(super) fn heartbeat_of(&self, image: &Image, group: &str) -> Duration {
        own(image, group, "consumer.heartbeat.interval.ms").unwrap_or(self.consumer_heartbeat)
    }
}

fn own(image: &Image, group: &str, name: &str) -> Option<Duration> {
    image.group_configs(group).get(name)?.parse().ok().map(Duration::from_millis)
}
