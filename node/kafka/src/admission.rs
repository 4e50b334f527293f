//! Counts client connections, and turns away those over the limits.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

/// Clients that are turned away come straight back, so not every refusal is logged.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// One for all listeners.
pub(crate) struct Admission {
    total_max: usize,
    per_address_max: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
    warned_at: Option<Instant>,
}

/// Counts a connection for as long as it lives.
pub(crate) struct Seat {
    admission: Arc<Admission>,
    address: IpAddr,
}

impl Admission {
    pub(crate) fn new(total_max: usize, per_address_max: usize) -> Self {
        Self { total_max, per_address_max, open: Mutex::default() }
    }

    pub(crate) fn admit(self: &Arc<Self>, address: IpAddr) -> Option<Seat> {
        let address = address.to_canonical();
        let mut open = self.open.lock();
        let (key, limit) = if open.total >= self.total_max {
            ("max.connections", self.total_max)
        } else if open.by_address.get(&address).is_some_and(|&n| n >= self.per_address_max) {
            ("max.connections.per.ip", self.per_address_max)
        } else {
            open.total += 1;
            *open.by_address.entry(address).or_default() += 1;
            return Some(Seat { admission: self.clone(), address });
        };
        if open.warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            open.warned_at = Some(Instant::now());
            tracing::warn!(%address, "turning connections away: {key} is {limit}");
        }
        None
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut open = self.admission.open.lock();
        open.total -= 1;
        match open.by_address.get_mut(&self.address) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = open.by_address.remove(&self.address),
        }
    }
}
