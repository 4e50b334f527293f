//! Limits the rate at which replicas outside the ISR catch up.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Holds the time by which all bytes so far are paid for.
#[derive(Default)]
pub(super) struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    /// A debt from a very low rate is not carried further than this, so a new rate takes hold.
    const DEBT_MAX: Duration = Duration::from_secs(30);

    /// Returns when `bytes` are paid for, at `rate` bytes a second.
    pub(super) fn charge(&self, bytes: usize, rate: u64) -> Instant {
        let (mut paid_until, now) = (self.0.lock(), Instant::now());
        let cost = Duration::from_secs_f64(bytes as f64 / rate as f64);
        let from = paid_until.map_or(now, |until| until.max(now));
        *paid_until.insert((from + cost).min(now + Self::DEBT_MAX))
    }
}
