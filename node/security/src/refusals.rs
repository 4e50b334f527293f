//! Logs who was refused, at a pace that a flood of refusals cannot raise.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::{Meter, Rate};

const LINES: Rate = Rate { per_second: 10, burst: Duration::from_secs(50) };

#[derive(Debug)]
pub struct Refusals {
    lines: Meter,
    unlogged: AtomicU64,
}

impl Default for Refusals {
    fn default() -> Self {
        Self { lines: Meter::new(LINES), unlogged: AtomicU64::new(0) }
    }
}

impl Refusals {
    /// The next line that is written counts those that were left out.
    pub fn log(&self, user: Option<&str>, address: SocketAddr, what: fmt::Arguments<'_>) {
        let now = Instant::now();
        if !self.lines.debt(now).is_zero() {
            self.unlogged.fetch_add(1, Ordering::Relaxed);
            return;
        }
        self.lines.charge(1, now);
        let unlogged = Some(self.unlogged.swap(0, Ordering::Relaxed)).filter(|&count| count > 0);
        let principal = user.map(|user| format!("User:{user:.200}"));
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        tracing::warn!(principal, %address, unlogged, "{what}");
    }
}
