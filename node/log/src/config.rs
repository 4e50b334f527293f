//! The settings of one log.

use std::time::Duration;

use crate::Compaction;

pub(crate) const INDEX_INTERVAL_BYTES_DEFAULT: u32 = 4096;
const WEEK: Duration = Duration::from_hours(7 * 24);

/// When segments roll and expire. The default is Kafka's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    /// At most 2 GiB count. A larger batch gets a segment to itself.
    pub segment_bytes: u64,
    /// Counted from a segment's first append, by the broker's clock.
    pub segment_age: Duration,
    /// Each segment rolls up to this much earlier, so that partitions do not roll together.
    pub segment_jitter: Duration,
    pub index_interval_bytes: u32,
    pub index_bytes_max: u32,
    /// Counted from a segment's highest timestamp, or from its last append if it has none.
    pub retention_age: Option<Duration>,
    /// Segments are removed while at least this much remains.
    pub retention_bytes: Option<u64>,
    pub compaction: Option<Compaction>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            segment_bytes: 1 << 30,
            segment_age: WEEK,
            segment_jitter: Duration::ZERO,
            index_interval_bytes: INDEX_INTERVAL_BYTES_DEFAULT,
            index_bytes_max: 10 << 20,
            retention_age: Some(WEEK),
            retention_bytes: None,
            compaction: None,
        }
    }
}

pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
