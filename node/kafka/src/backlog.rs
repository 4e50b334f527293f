//! The memory of connections that wait for long: for their client to read, or for a request's turn.
//!
//! It is taken before it can be counted, so nobody queues for it. When there is too much, those who
//! have waited longest must give theirs up.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// So much is part of what any connection costs.
const FREE_BYTES_MAX: usize = 8 << 10;

#[derive(Debug)]
pub(crate) struct Backlog {
    bytes_max: usize,
    held: Mutex<Held>,
}

#[derive(Debug, Default)]
struct Held {
    bytes: usize,
    next_turn: u64,
    /// Dropping a sender evicts its holder.
    by_turn: BTreeMap<u64, (usize, oneshot::Sender<()>)>,
}

struct Holding<'a>(&'a Backlog, u64);

impl Backlog {
    pub(crate) fn new(bytes_max: usize) -> Self {
        Self { bytes_max, held: Mutex::default() }
    }

    /// Counts `bytes` until it is dropped, and resolves if they are needed for others.
    pub(crate) async fn hold(&self, bytes: usize) {
        if bytes <= FREE_BYTES_MAX {
            return std::future::pending().await;
        }
        let (sender, evicted) = oneshot::channel();
        let _holding = {
            let held = &mut *self.held.lock();
            held.bytes += bytes;
            while held.bytes > self.bytes_max
                && let Some((_, (freed, _))) = held.by_turn.pop_first()
            {
                held.bytes -= freed;
            }
            held.next_turn += 1;
            held.by_turn.insert(held.next_turn, (bytes, sender));
            Holding(self, held.next_turn)
        };
        _ = evicted.await;
    }
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        let held = &mut *self.0.held.lock();
        held.bytes -= held.by_turn.remove(&self.1).map_or(0, |(bytes, _)| bytes);
    }
}
