//! Limits the rate at which replicas outside the ISR catch up.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::View;
use crate::engine::Shared;

/// Holds the rate, and the time by which all bytes so far are paid for at that rate.
#[derive(Default)]
pub(super) struct Throttle(Mutex<Option<(u64, Instant)>>);

impl Throttle {
    /// Waits until `bytes` are paid for, at the bytes a second that `rate` gives. A change of the
    /// rate forgives the debt, so that a throttle that was set too low can be lifted at once.
    pub(super) async fn pay(
        &self,
        shared: &Shared,
        bytes: usize,
        rate: impl Fn(&View) -> Option<u64>,
    ) {
        let mut revisions = shared.revision.subscribe();
        let Some(charged_at) = rate(&shared.view.load()) else { return };
        let changed = revisions.wait_for(|_| rate(&shared.view.load()) != Some(charged_at));
        if timeout_at(self.charge(bytes, charged_at), changed).await.is_ok() {
            self.0.lock().take();
        }
    }

    fn charge(&self, bytes: usize, rate: u64) -> Instant {
        let (mut debt, now) = (self.0.lock(), Instant::now());
        let from =
            debt.filter(|&(owed_at, _)| owed_at == rate).map_or(now, |(_, until)| until.max(now));
        debt.insert((rate, from + Duration::from_secs_f64(bytes as f64 / rate as f64))).1
    }
}
