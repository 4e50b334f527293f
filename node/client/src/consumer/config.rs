//! The settings of a consumer.

use std::time::Duration;

use crate::group::GroupConfig;
use crate::properties::{Property, check_durations};
use crate::{ConfigError, Isolation, Options, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupProtocol {
    /// The members assign, with `range` or `roundrobin`, and all stop for each rebalance.
    Classic,
    /// KIP-848: the broker assigns, and only the partitions that move are stopped.
    Consumer,
}

/// Each field names its key for [`Config::set`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    pub options: Options,
    /// `group.id`, `group.instance.id`, `session.timeout.ms`, `heartbeat.interval.ms` and
    /// `max.poll.interval.ms`. With an empty id there is no group, and nothing is committed.
    pub group: GroupConfig,
    /// `group.protocol`
    pub protocol: GroupProtocol,
    /// `group.remote.assignor`
    pub remote_assignor: Option<String>,
    /// `enable.auto.commit`: a record is committed once the next has been asked for.
    pub auto_commit: bool,
    /// `auto.commit.interval.ms`
    pub auto_commit_interval: Duration,
    /// `auto.offset.reset`: where to go without a valid position. `None` makes that an error.
    pub reset: Option<Place>,
    /// `isolation.level`
    pub isolation: Isolation,
    /// `enable.partition.eof`: whether to report each arrival at a partition's end.
    pub reports_ends: bool,
    /// `fetch.min.bytes`
    pub fetch_bytes_min: usize,
    /// `fetch.max.bytes`: also how much may wait to be read before no more is fetched.
    pub fetch_bytes_max: usize,
    /// `max.partition.fetch.bytes`
    pub partition_bytes_max: usize,
    /// `fetch.max.wait.ms`
    pub fetch_wait: Duration,
    /// `max.decompressed.bytes`, of one batch
    pub decompressed_bytes_max: usize,
    /// `client.rack`
    pub rack: Option<String>,
    /// `retry.backoff.ms`
    pub retry_backoff: Duration,
    /// `metadata.max.age.ms`: how soon a classic group notices new partitions, and a consumer
    /// that its leader is cut off.
    pub metadata_age_max: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            options: Options::default(),
            group: GroupConfig::new(""),
            protocol: GroupProtocol::Classic,
            remote_assignor: None,
            auto_commit: true,
            auto_commit_interval: Duration::from_secs(5),
            reset: Some(Place::End),
            isolation: Isolation::ReadUncommitted,
            reports_ends: false,
            fetch_bytes_min: 1,
            fetch_bytes_max: 16 << 20,
            partition_bytes_max: 1 << 20,
            fetch_wait: Duration::from_millis(500),
            decompressed_bytes_max: 256 << 20,
            rack: None,
            retry_backoff: Duration::from_millis(100),
            metadata_age_max: Duration::from_secs(30),
        }
    }
}

impl Config {
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), ConfigError> {
        use {GroupProtocol::*, Isolation::*};
        let it = Property::new(key, value);
        match it.key {
            "group.id" => self.group.id = it.value.into(),
            "group.instance.id" => self.group.instance_id = it.name(),
            "session.timeout.ms" => self.group.session_timeout = it.millis()?,
            "heartbeat.interval.ms" => self.group.heartbeat_interval = it.millis()?,
            "max.poll.interval.ms" => self.group.rebalance_timeout = it.millis()?,
            "group.protocol" => {
                self.protocol = it.one_of(&[("classic", Classic), ("consumer", Consumer)])?
            }
            "group.remote.assignor" => self.remote_assignor = it.name(),
            "enable.auto.commit" => self.auto_commit = it.flag()?,
            "auto.commit.interval.ms" => self.auto_commit_interval = it.millis()?,
            "auto.offset.reset" => {
                self.reset = it.one_of(&[
                    ("earliest", Some(Place::Start)),
                    ("latest", Some(Place::End)),
                    ("none", None),
                ])?
            }
            "isolation.level" => {
                self.isolation = it.one_of(&[
                    ("read_uncommitted", ReadUncommitted),
                    ("read_committed", ReadCommitted),
                ])?
            }
            "enable.partition.eof" => self.reports_ends = it.flag()?,
            "fetch.min.bytes" => self.fetch_bytes_min = it.bytes()?,
            "fetch.max.bytes" => self.fetch_bytes_max = it.bytes()?,
            "max.partition.fetch.bytes" => self.partition_bytes_max = it.bytes()?,
            "fetch.max.wait.ms" => self.fetch_wait = it.millis()?,
            "max.decompressed.bytes" => self.decompressed_bytes_max = it.bytes()?,
            "client.rack" => self.rack = it.name(),
            "retry.backoff.ms" => self.retry_backoff = it.millis()?,
            "metadata.max.age.ms" => self.metadata_age_max = it.millis()?,
            _ => self.options.set(key, value)?,
        }
        Ok(())
    }

    /// Whether the settings agree with each other.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.options.check()?;
        let group = &self.group;
        let periods = [
            ("session.timeout.ms", group.session_timeout),
            ("heartbeat.interval.ms", group.heartbeat_interval),
            ("max.poll.interval.ms", group.rebalance_timeout),
            ("auto.commit.interval.ms", self.auto_commit_interval),
            ("metadata.max.age.ms", self.metadata_age_max),
        ];
        check_durations(&periods)?;
        check_durations(&[
            ("fetch.max.wait.ms", self.fetch_wait),
            ("retry.backoff.ms", self.retry_backoff),
        ])?;
        let faults = [
            (
                group.heartbeat_interval * 2 > group.session_timeout,
                "heartbeat.interval.ms",
                "the most is half of session.timeout.ms",
            ),
            (
                self.fetch_bytes_max > self.options.frame_bytes_max / 10 * 9,
                "fetch.max.bytes",
                "the most is 90% of the limit of a response, which is 100 MiB by default",
            ),
            (
                matches!(self.reset, Some(Place::Offset(_))),
                "auto.offset.reset",
                "an offset may itself be out of range",
            ),
        ];
        let zeros = periods.map(|(key, period)| (period.is_zero(), key, "it cannot be 0"));
        let fault = faults.into_iter().chain(zeros).find(|&(is_at_fault, ..)| is_at_fault);
        fault.map_or(Ok(()), |(_, key, problem)| Err(ConfigError::new(key, problem)))
    }
}
