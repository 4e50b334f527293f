//! Wall-clock time, and moments that threads share without a lock.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

pub fn unix_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// When something last happened, to the millisecond.
#[derive(Debug, Default)]
pub(crate) struct Moment(AtomicU64);

impl Moment {
    const NEVER: u64 = 0;

    fn millis(at: Instant) -> u64 {
        at.saturating_duration_since(*ORIGIN).as_millis() as u64 + 1
    }

    pub(crate) fn set(&self, at: Instant) {
        self.0.store(Self::millis(at), Relaxed);
    }

    pub(crate) fn clear(&self) {
        self.0.store(Self::NEVER, Relaxed);
    }

    pub(crate) fn age(&self, now: Instant) -> Option<Duration> {
        let at = self.0.load(Relaxed);
        (at != Self::NEVER).then(|| Duration::from_millis(Self::millis(now).saturating_sub(at)))
    }

    pub(crate) fn is_within(&self, span: Duration, now: Instant) -> bool {
        self.age(now).is_some_and(|age| age <= span)
    }
}
