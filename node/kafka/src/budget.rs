//! The memory that all connections share for reading large requests.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Above what producers send by default.
const ORDINARY_BYTES_MAX: usize = 2 << 20;
/// What one array element may cost, decoded and answered.
const ELEMENT_BYTES: usize = 1024;

/// Two pools, so that clients who claim huge frames cannot keep ordinary ones waiting.
#[derive(Debug)]
pub(crate) struct Budget {
    ordinary: Semaphore,
    huge: Semaphore,
    huge_bytes: usize,
}

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        let half = (bytes / 2).clamp(ORDINARY_BYTES_MAX, i32::MAX as usize);
        Self { ordinary: Semaphore::new(half), huge: Semaphore::new(half), huge_bytes: half }
    }

    /// The largest frame that there can ever be room for.
    pub(crate) fn frame_bytes_max(&self) -> usize {
        self.huge_bytes
    }

    /// The most array elements in one request.
    pub(crate) fn elements_max(&self) -> usize {
        (2 * self.huge_bytes / ELEMENT_BYTES).clamp(25_000, 500_000)
    }

    /// Waits for room. Meanwhile the connection is not read, which slows its client down.
    pub(crate) async fn reserve(&self, bytes: usize) -> SemaphorePermit<'_> {
        let pool = if bytes <= ORDINARY_BYTES_MAX { &self.ordinary } else { &self.huge };
        pool.acquire_many(bytes as u32).await.expect("the pools are never closed")
    }
}
