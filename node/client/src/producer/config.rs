//! The settings of a producer.

use std::time::Duration;

use crate::properties::{Property, check_durations};
use crate::{Compression, ConfigError, Options};

/// Brokers recognise a retry of this many of a producer's last batches.
pub(super) const IN_FLIGHT_MAX: usize = 5;

/// Who must have a record before it counts as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    None = 0,
    Leader = 1,
    All = -1,
}

/// Each field names its key for [`Config::set`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    pub options: Options,
    /// `acks`
    pub acks: Acks,
    /// `enable.idempotence`: by default, whenever `acks` is `all`. Without it a retry can repeat
    /// records, and each partition has only one batch in flight.
    pub idempotent: Option<bool>,
    /// `compression.type`
    pub compression: Compression,
    /// `batch.size`: the bytes, before compression, at which a batch is full.
    pub batch_bytes: usize,
    /// `linger.ms`: how long a batch waits to fill.
    pub linger: Duration,
    /// `buffer.memory`: the most bytes of records that are not yet acknowledged.
    pub buffer_bytes: usize,
    /// `max.block.ms`: how long a call waits for memory, metadata or a coordinator.
    pub block_timeout: Duration,
    /// `delivery.timeout.ms`: how long a batch is tried.
    pub delivery_timeout: Duration,
    /// `max.request.size`: also the limit of one record.
    pub request_bytes_max: usize,
    /// `max.in.flight.requests.per.connection`
    pub in_flight_max: usize,
    /// `retry.backoff.ms`
    pub retry_backoff: Duration,
    /// `metadata.max.age.ms`: how soon new partitions are noticed.
    pub metadata_age_max: Duration,
    /// `allow.auto.create.topics`
    pub create_topics: bool,
    /// `transactional.id`
    pub transactional_id: Option<String>,
    /// `transaction.timeout.ms`
    pub transaction_timeout: Duration,
    /// `transaction.version`: 2 is KIP-890's protocol, which is used if the cluster has it.
    pub transaction_version_max: i16,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            options: Options::default(),
            acks: Acks::All,
            idempotent: None,
            compression: Compression::None,
            batch_bytes: 128 << 10,
            linger: Duration::from_millis(5),
            buffer_bytes: 32 << 20,
            block_timeout: Duration::from_secs(60),
            delivery_timeout: Duration::from_secs(120),
            request_bytes_max: 1 << 20,
            in_flight_max: IN_FLIGHT_MAX,
            retry_backoff: Duration::from_millis(100),
            metadata_age_max: Duration::from_secs(300),
            create_topics: true,
            transactional_id: None,
            transaction_timeout: Duration::from_secs(60),
            transaction_version_max: 2,
        }
    }
}

impl Config {
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), ConfigError> {
        let it = Property::new(key, value);
        match it.key {
            "acks" => {
                self.acks = it.one_of(&[
                    ("all", Acks::All),
                    ("-1", Acks::All),
                    ("1", Acks::Leader),
                    ("0", Acks::None),
                ])?
            }
            "enable.idempotence" => self.idempotent = Some(it.flag()?),
            "compression.type" => {
                self.compression =
                    it.one_of(&Compression::ALL.map(|codec| (codec.name(), codec)))?
            }
            "batch.size" => self.batch_bytes = it.bytes()?,
            "linger.ms" => self.linger = it.millis()?,
            "buffer.memory" => self.buffer_bytes = it.within(1..=usize::MAX >> 1)?,
            "max.block.ms" => self.block_timeout = it.millis()?,
            "delivery.timeout.ms" => self.delivery_timeout = it.millis()?,
            "max.request.size" => self.request_bytes_max = it.bytes()?,
            "max.in.flight.requests.per.connection" => {
                self.in_flight_max = it.within(1..=IN_FLIGHT_MAX)?
            }
            "retry.backoff.ms" => self.retry_backoff = it.millis()?,
            "metadata.max.age.ms" => self.metadata_age_max = it.millis()?,
            "allow.auto.create.topics" => self.create_topics = it.flag()?,
            "transactional.id" => self.transactional_id = it.name(),
            "transaction.timeout.ms" => self.transaction_timeout = it.millis()?,
            "transaction.version" => self.transaction_version_max = it.within(0..=2)? as i16,
            _ => self.options.set(key, value)?,
        }
        Ok(())
    }

    pub(super) fn is_idempotent(&self) -> bool {
        self.idempotent.unwrap_or(self.acks == Acks::All)
    }

    /// Whether the settings agree with each other.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.options.check()?;
        check_durations(&[
            ("linger.ms", self.linger),
            ("max.block.ms", self.block_timeout),
            ("delivery.timeout.ms", self.delivery_timeout),
            ("retry.backoff.ms", self.retry_backoff),
            ("metadata.max.age.ms", self.metadata_age_max),
        ])?;
        let faults = [
            (
                self.is_idempotent() && self.acks != Acks::All,
                "enable.idempotence",
                "it needs acks=all",
            ),
            (
                self.transactional_id.is_some() && !self.is_idempotent(),
                "transactional.id",
                "it needs idempotence, and acks=all",
            ),
            (
                self.delivery_timeout <= self.linger,
                "delivery.timeout.ms",
                "it must be above linger.ms",
            ),
            (
                !(1..=IN_FLIGHT_MAX).contains(&self.in_flight_max),
                "max.in.flight.requests.per.connection",
                "it must be from 1 to 5",
            ),
            (self.request_bytes_max > 1 << 30, "max.request.size", "the most is 1 GiB"),
        ];
        let fault = faults.into_iter().find(|&(is_at_fault, ..)| is_at_fault);
        fault.map_or(Ok(()), |(_, key, problem)| Err(ConfigError::new(key, problem)))
    }
}
