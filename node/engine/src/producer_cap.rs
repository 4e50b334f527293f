//! Bounds the producers that the partitions of this broker remember.
//!
//! Forgetting a producer that may still retry would let a duplicate in. So only those are forgotten
//! that have been idle for a while, and if that is not enough, leaders turn new ones away. Followers
//! and markers cannot be turned away: for them there is a second bound, at twice the cap.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::sleep;

use crate::engine::Shared;
use crate::tally::{Part, Tally};
use crate::{AppendError, unix_millis};

const PAUSE_MIN: Duration = Duration::from_millis(250);
/// The pause after a search is at least so many times as long as the search.
const PAUSE_FACTOR: u32 = 10;

pub(crate) struct ProducerCap {
    max: usize,
    /// A producer counts once for each replica that knows it.
    pub(crate) remembered: Tally,
    crowded: Notify,
}

impl ProducerCap {
    pub(crate) fn new(max: usize) -> Self {
        Self { max, remembered: Tally::default(), crowded: Notify::new() }
    }

    /// What a replica may hold however full the others are.
    fn own_share(&self) -> usize {
        (self.max / 2 / self.remembered.parts().max(1)).max(1)
    }

    fn is_crowded(&self) -> bool {
        self.remembered.sum() > self.max - self.max / 8
    }

    /// Decides on one more producer for a replica that has `own`.
    pub(crate) fn admit(&self, own: usize) -> Result<(), AppendError> {
        let fits = self.remembered.sum() < self.max || own < self.own_share();
        fits.then_some(()).ok_or(AppendError::TooManyProducers { limit: self.max })
    }

    pub(crate) fn count(&self, part: &mut Part, own: usize) {
        part.set(own);
        if self.is_crowded() {
            self.crowded.notify_one();
        }
    }
}

/// Makes room whenever it runs short.
pub(crate) async fn thin_out(shared: Arc<Shared>) {
    let cap = &shared.host.producers;
    loop {
        while !cap.is_crowded() {
            cap.crowded.notified().await;
        }
        let (began, owned) = (Instant::now(), shared.clone());
        shared.host.offload(move || forget(&owned)).await;
        sleep(PAUSE_MIN.max(began.elapsed() * PAUSE_FACTOR)).await;
    }
}

/// The longest idle go first, on whichever partition they are.
fn forget(shared: &Shared) {
    let (host, view) = (&shared.host, shared.view.load_full());
    let (cap, idle_min) = (&host.producers, host.settings.producer_idle_min);
    let mut idle = host.settings.producer_expiry;
    while idle > idle_min && cap.remembered.sum() > cap.max - cap.max / 4 {
        idle = (idle / 4).max(idle_min);
        let since_ms = unix_millis() - idle.as_millis() as i64;
        view.partitions.values().for_each(|partition| partition.expire_producers(since_ms));
    }
    if cap.remembered.sum() > 2 * cap.max {
        let share = cap.own_share();
        view.partitions.values().for_each(|partition| partition.halve_producers_above(share));
        host.complain(format_args!(
            "forgot producers that may still retry, since there were over twice max.producer.ids, \
             which is {}",
            cap.max
        ));
    }
}
