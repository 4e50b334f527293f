//! Keeps the disk from filling up, since a write that fails stops the broker.
//!
//! The last bytes are a reserve. Clients' records stop at it, followers' copies half way through it,
//! and compaction at its last quarter. The metadata log and the coordinators are never refused.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use crate::engine::Shared;

/// Others may write to the same file system, and nothing tells when space has been freed.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// While the disk is full, retention runs at every so many looks, whatever its own interval.
const LOOKS_PER_RETENTION: u32 = 5;
/// The most that is written between two looks.
const CREDIT_BYTES_MAX: u64 = 64 << 20;
/// What a write may take beside its bytes, if it makes a folder and files.
const WRITE_OVERHEAD_BYTES: u64 = 32 << 10;
const DEFAULT_RESERVE_BYTES: [u64; 2] = [32 << 20, 1 << 30];
/// With fewer inodes left than this, the disk counts as having no space.
const FILES_MIN: u64 = 256;
const UNSET: u64 = u64::MAX;

/// The file system that holds the logs.
#[derive(Clone, Debug)]
pub struct Disk {
    pub path: PathBuf,
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    pub reserve_bytes: u64,
    /// Whether clients' records are refused.
    pub is_full: bool,
}

/// Who wants to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    Client,
    Follower,
    Compaction,
    Broker,
}

pub(crate) struct Space {
    path: PathBuf,
    configured_reserve: AtomicU64,
    /// What may be written until the next look.
    credit: AtomicI64,
    /// For each claim that can be refused, whether it is.
    barred: [AtomicBool; 3],
    looking: Mutex<()>,
    /// Apart from `looking`, so that a disk that hangs does not hang those who only ask.
    seen: Mutex<Disk>,
}

impl Space {
    pub(crate) fn new(path: PathBuf) -> Self {
        let path = std::path::absolute(&path).unwrap_or(path);
        let (total_bytes, free_bytes, reserve_bytes, is_full) = Default::default();
        Self {
            seen: Disk { path: path.clone(), total_bytes, free_bytes, reserve_bytes, is_full }
                .into(),
            path,
            configured_reserve: UNSET.into(),
            credit: 0.into(),
            barred: Default::default(),
            looking: Mutex::new(()),
        }
    }

    /// It holds from the next write on.
    pub(crate) fn configure(&self, reserve_bytes: Option<u64>) {
        let bytes = reserve_bytes.unwrap_or(UNSET);
        if self.configured_reserve.swap(bytes, Relaxed) != bytes {
            let _turn = self.looking.lock();
            self.credit.store(0, Relaxed);
        }
    }

    /// As of the last look.
    pub(crate) fn seen(&self) -> Disk {
        self.seen.lock().clone()
    }

    pub(crate) fn allows(&self, claim: Claim) -> bool {
        self.barred.get(claim as usize).is_none_or(|barred| !barred.load(Relaxed))
    }

    /// Says whether `bytes` may be written. The nearer the next bar is, the more often it looks.
    pub(crate) fn take(&self, claim: Claim, bytes: usize) -> bool {
        let cost = bytes as u64 + WRITE_OVERHEAD_BYTES;
        if self.credit.fetch_sub(cost as i64, Relaxed) < cost as i64 {
            // A batch can be larger than the whole reserve.
            if self.look().free_bytes.is_some_and(|free| cost > free / 2) {
                return claim == Claim::Broker;
            }
            self.credit.fetch_sub(cost as i64, Relaxed);
        }
        self.allows(claim)
    }

    /// A file system that does not tell its size is taken to have room.
    pub(crate) fn look(&self) -> Disk {
        let _turn = self.looking.lock();
        let found = rustix::fs::statvfs(&self.path).ok().filter(|it| it.f_blocks > 0);
        let total_bytes = found.as_ref().map(|it| it.f_blocks * it.f_frsize);
        let free_bytes = found.map(|it| match it.f_files > 0 && it.f_favail < FILES_MIN {
            true => 0,
            false => it.f_bavail * it.f_frsize,
        });
        let reserve_bytes = match self.configured_reserve.load(Relaxed) {
            UNSET => default_reserve(total_bytes.unwrap_or(0)),
            bytes => bytes,
        };
        let (free, mut credit) = (free_bytes.unwrap_or(u64::MAX), CREDIT_BYTES_MAX);
        for (barred, divisor) in self.barred.iter().zip([1, 2, 4]) {
            // A little more lifts a bar than sets it, so that it does not flap.
            let floor = reserve_bytes / divisor;
            let above = free.checked_sub(floor + if barred.load(Relaxed) { floor / 8 } else { 0 });
            barred.store(above.is_none(), Relaxed);
            credit = above.map_or(credit, |above| credit.min(above / 2));
        }
        self.credit.store(credit as i64, Relaxed);
        let is_full = !self.allows(Claim::Client);
        let disk =
            Disk { path: self.path.clone(), total_bytes, free_bytes, reserve_bytes, is_full };
        if std::mem::replace(&mut *self.seen.lock(), disk.clone()).is_full != is_full {
            report(&disk);
        }
        disk
    }
}

fn default_reserve(total_bytes: u64) -> u64 {
    let [least, most] = DEFAULT_RESERVE_BYTES;
    (total_bytes / 20).clamp(least, most).min(total_bytes / 4)
}

fn report(Disk { path, free_bytes, reserve_bytes, is_full, .. }: &Disk) {
    let directory = path.display();
    if *is_full {
        tracing::warn!(
            %directory, free_bytes, reserve_bytes,
            "the disk is nearly full: refusing records until more than log.dir.min.free.bytes is free"
        );
    } else {
        tracing::info!(%directory, free_bytes, "the disk has room again: accepting records");
    }
}

pub(crate) async fn watch(shared: Arc<Shared>) {
    let mut full_looks = 0;
    loop {
        let host = shared.host.clone();
        let is_full = shared.host.offload(move || host.space.look().is_full).await;
        full_looks = if is_full { full_looks + 1 } else { 0 };
        if full_looks % LOOKS_PER_RETENTION == 1 {
            shared.host.retention_due.notify_one();
        }
        sleep(LOOK_INTERVAL).await;
    }
}
