//! Measures use against a rate, and says how long the user must then wait.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Clients choose their ids, and so how many meters there are. Beyond this, new ones share.
const METERS_MAX: usize = 50_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    /// Above 0.
    pub per_second: u64,
    /// So many seconds' worth can be saved up.
    pub burst: Duration,
}

#[derive(Debug)]
pub struct Meter {
    rate: Rate,
    /// When all use so far would have ended at the rate, in nanoseconds from `ORIGIN`.
    paid_at: AtomicU64,
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Meter {
    pub fn new(rate: Rate) -> Self {
        LazyLock::force(&ORIGIN);
        Self { rate, paid_at: AtomicU64::new(0) }
    }

    /// What a user who has been idle may take at once.
    pub fn burst(&self) -> u64 {
        (self.rate.per_second as f64 * self.rate.burst.as_secs_f64()) as u64
    }

    /// Notes the use of `amount`, and returns the [`Self::debt`].
    pub fn charge(&self, amount: u64, now: Instant) -> Duration {
        let cost = u128::from(amount) * 1_000_000_000 / u128::from(self.rate.per_second);
        let (cost, begun) = (cost.try_into().unwrap_or(u64::MAX), nanos(now - *ORIGIN));
        let pay = |paid_at: u64| paid_at.max(begun).saturating_add(cost);
        self.paid_at.update(Ordering::Relaxed, Ordering::Relaxed, pay);
        self.debt(now)
    }

    /// How long it takes until the use so far is within the rate again.
    pub fn debt(&self, now: Instant) -> Duration {
        self.unpaid(now).saturating_sub(self.rate.burst)
    }

    fn unpaid(&self, now: Instant) -> Duration {
        Duration::from_nanos(self.paid_at.load(Ordering::Relaxed)).saturating_sub(now - *ORIGIN)
    }
}

/// The meters of one broker. Each lasts while somebody holds it, or it has something to remember.
#[derive(Debug, Default)]
pub struct Meters {
    hasher: RandomState,
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    /// By the hash of their keys, which may be long.
    meters: HashMap<(u64, Rate), Arc<Meter>>,
    swept_at: Option<Instant>,
}

impl Meters {
    /// A changed rate gets a new meter, so that debts at the old one are forgiven.
    pub fn get(&self, key: impl Hash, rate: Rate, now: Instant) -> Arc<Meter> {
        let (mut key, mut known) = ((self.hasher.hash_one(key), rate), self.known.lock());
        if known.swept_at.is_none_or(|at| now - at >= SWEEP_INTERVAL) {
            known.swept_at = Some(now);
            known.meters.retain(|_, it| Arc::strong_count(it) > 1 || !it.unpaid(now).is_zero());
        }
        if known.meters.len() >= METERS_MAX && !known.meters.contains_key(&key) {
            key.0 = 0;
        }
        known.meters.entry(key).or_insert_with(|| Meter::new(rate).into()).clone()
    }
}
