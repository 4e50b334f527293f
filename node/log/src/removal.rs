//! Removes a log's oldest segments, or all of it.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use millrace_wire::Offset;

use crate::Log;
use crate::config::millis;
use crate::durable::Sealed;
use crate::error::IoError;
use crate::folder::{self, Folder};
use crate::manifest::Manifest;
use crate::recent::Recent;
use crate::segment::{Segment, Summary};

/// Unlinks segments that the log has already let go.
#[must_use]
pub struct RemovalJob {
    folder: Arc<Folder>,
    segments: Vec<Segment>,
    /// Where the last of them ends.
    next: Offset,
    start: Offset,
}

/// Removes the folder of a log that has already stopped working.
#[must_use]
pub struct DeleteJob {
    folder: Option<Arc<Folder>>,
    segments: Vec<Segment>,
}

impl Log {
    /// Hides the records below `offset`, or below the end if that is less. The next checkpoint
    /// makes it durable, and the next retention frees the space.
    pub fn advance_start(&mut self, offset: Offset) {
        self.start = offset.clamp(self.start, self.end_offset());
    }

    /// Lets go of the leading segments that end by `below` and are too old, too many bytes, or
    /// wholly under the start offset. The start offset moves at once.
    ///
    /// No state is lost, but batches that no checkpoint covers can no longer be replayed.
    pub fn begin_retention(&mut self, now_ms: i64, below: Offset) -> Option<RemovalJob> {
        self.release_if_idle(now_ms);
        let mut segments = Vec::new();
        while let Some(oldest) = self.segments.front().map(|segment| segment.summary)
            && oldest.next <= below
            && self.has_expired(&oldest, now_ms)
        {
            self.size_bytes -= oldest.size;
            segments.extend(self.segments.pop_front());
        }
        let next = segments.last()?.summary.next;
        if self.segments.is_empty() {
            self.recent = Recent::default();
        }
        self.start = self.start.max(next);
        self.synced.offset = self.synced.offset.max(next);
        Some(RemovalJob { folder: self.folder.clone(), segments, next, start: self.start })
    }

    fn has_expired(&self, oldest: &Summary, now_ms: i64) -> bool {
        let newest_ms =
            if oldest.max_timestamp >= 0 { oldest.max_timestamp } else { oldest.last_append_ms };
        let age_ms = now_ms.saturating_sub(newest_ms);
        oldest.next <= self.start
            || self.config.retention_age.is_some_and(|most| age_ms > millis(most))
            || self.config.retention_bytes.is_some_and(|kept| self.size_bytes - oldest.size >= kept)
    }

    /// Empties the log for good: later writes fail, and reads under way finish.
    pub fn begin_delete(&mut self) -> DeleteJob {
        self.folder.deleted.store(true, SeqCst);
        (self.start, self.synced) = (self.end_offset(), self.written);
        (self.size_bytes, self.recent) = (0, Recent::default());
        DeleteJob {
            folder: std::mem::take(&mut self.on_disk).then(|| self.folder.clone()),
            segments: std::mem::take(&mut self.segments).into(),
        }
    }

    /// `begin_delete` and its job in one. Blocks on the disk.
    pub fn delete(&mut self) -> Result<(), IoError> {
        self.begin_delete().run()
    }
}

impl RemovalJob {
    pub fn size_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.summary.size).sum()
    }

    /// Blocks on the disk. A failure poisons the log, but a poisoned log can still free space.
    pub fn run(mut self) -> Result<(), IoError> {
        self.remove().inspect_err(|_| self.folder.poisoned.store(true, SeqCst))
    }

    fn remove(&mut self) -> Result<(), IoError> {
        let mut manifest = match Manifest::read(&self.folder)? {
            Sealed::Intact(manifest) => manifest,
            _ => Manifest::default(),
        };
        manifest.start = self.start;
        manifest.recovery_point = manifest.recovery_point.max(self.next);
        manifest.segments.retain(|(summary, _)| summary.base >= self.next);
        // The manifest goes first, so that recovery does not miss the segments, unless only their
        // removal can make room for it.
        let recorded = match manifest.write(&self.folder) {
            Err(error)
                if matches!(
                    error.cause.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                ) =>
            {
                false
            }
            written => written.map(|()| true)?,
        };
        self.segments.drain(..).try_for_each(Segment::unlink)?;
        if recorded { Ok(()) } else { manifest.write(&self.folder) }
    }
}

impl DeleteJob {
    /// Blocks on the disk. Afterwards the name is free for another log.
    pub fn run(self) -> Result<(), IoError> {
        self.segments.into_iter().for_each(|segment| segment.retire());
        self.folder.map_or(Ok(()), |doomed| folder::delete(&doomed.root, &doomed.path))
    }
}
