//! Opens a stored log: trusts what its last checkpoint lists, and checks whatever came after.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, fs, io};

use millrace_wire::Offset;

use crate::config::millis;
use crate::durable::{self, STAGED_SUFFIX, Sealed};
use crate::error::{Attempt, IoError};
use crate::folder::{Folder, Kind, names_in};
use crate::index::Index;
use crate::log::Progress;
use crate::manifest::{MANIFEST_FILE, Manifest};
use crate::scan::Scanner;
use crate::segment::{Segment, Summary};
use crate::{Config, Log, ReadError, WriteError, states};

/// What opening a log found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovered {
    /// Intact batches whose CRCs were checked.
    pub scanned_bytes: u64,
    /// From the first torn batch on.
    pub dropped_bytes: u64,
    /// Data that had been on disk is gone from one end of the log.
    pub lost_synced_data: Option<Loss>,
    /// The checkpoint was damaged. Everything was scanned, and the start offset may have gone back.
    pub lost_checkpoint: bool,
}

/// Offsets that a file no longer holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub path: PathBuf,
    /// Empty if only their start is known.
    pub offsets: Range<Offset>,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Range { start, end } = self.offsets;
        write!(f, "{} has lost synced records, from offset {start}", self.path.display())?;
        if start < end { write!(f, " to {}", end.0 - 1) } else { Ok(()) }
    }
}

/// A stored log cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum RecoverError {
    #[error(transparent)]
    Io(#[from] IoError),
    #[error(transparent)]
    Write(#[from] WriteError),
    /// Going on would mean dropping the intact segments behind the hole, so nothing was changed.
    #[error("{0}, and later ones remain: restore the file, or remove the partition's folder")]
    Hole(Loss),
    #[error("{} has format version {version}, which is newer than this release", path.display())]
    Newer { path: PathBuf, version: u16 },
}

/// A segment file that is not yet part of the log.
struct Candidate {
    len: u64,
    created_ms: i64,
    modified_ms: i64,
}

struct Recovery {
    log: Log,
    files: BTreeMap<Offset, Candidate>,
    report: Recovered,
    /// The file in which the log ends, or should have gone on.
    last_file: Offset,
}

pub(crate) fn recover(
    folder: Arc<Folder>,
    config: Config,
    clean: bool,
) -> Result<(Log, Recovered), RecoverError> {
    let stored = Manifest::read(&folder)?;
    if let Sealed::Intact(Manifest { pending: Some(pending), .. }) = &stored {
        pending.publish(&folder)?;
    }
    let names = names_in(&folder.path)?;
    let files = candidates(&folder, &names)?;
    let first = files.keys().next().copied().unwrap_or_default();
    let unlisted = Manifest { start: first, recovery_point: first, ..Manifest::default() };
    let newest_state = Kind::State.among(&names).last().copied();
    let mut report = Recovered::default();
    let manifest = match stored {
        Sealed::Intact(manifest) => {
            folder.anchored.store(true, SeqCst);
            manifest
        }
        // Only retention and resets move a log off offset 0, and both write a checkpoint.
        Sealed::Missing if first > Offset(0) && newest_state.is_none() => {
            let path = folder.file(Offset(0), Kind::Batches);
            return Err(RecoverError::Hole(Loss { path, offsets: Offset(0)..first }));
        }
        Sealed::Missing => unlisted,
        Sealed::Damaged => {
            report.lost_checkpoint = true;
            unlisted
        }
        Sealed::Newer(version) => {
            return Err(RecoverError::Newer { path: folder.path.join(MANIFEST_FILE), version });
        }
    };
    // A state is written only once the batches below it are synced.
    let synced_end = manifest.recovery_point.max(newest_state.unwrap_or_default());

    let mut recovery = Recovery { log: Log::new(folder, config), files, report, last_file: first };
    let unscanned = recovery.adopt(&manifest)?;
    recovery.log.cleaned = manifest.cleaned;
    recovery.scan(unscanned)?;
    recovery.sweep(&names)?;

    let Recovery { mut log, mut report, last_file, .. } = recovery;
    let end = log.end_offset();
    log.cleaned.truncate(end);
    if end < synced_end || (clean && report.dropped_bytes > 0) {
        let path = log.folder.file(last_file, Kind::Batches);
        report.lost_synced_data = Some(Loss { path, offsets: end..synced_end.max(end) });
    }
    if newest_state > Some(end) {
        states::remove_above(&log.folder, Some(end))?;
    }
    log.folder.checkpoint_due.store(newest_state != Some(end), SeqCst);
    if end < log.start {
        restart_at_start(&mut log)?;
    } else if report.lost_synced_data.is_some() || report.lost_checkpoint {
        let checkpointed = log.checkpoint_job(None).run();
        log.finish_checkpoint(checkpointed)?;
    }
    Ok((log, report))
}

/// All that survived had already been deleted. Unlike a reset, this keeps the states.
fn restart_at_start(log: &mut Log) -> Result<(), RecoverError> {
    let doomed = std::mem::take(&mut log.segments);
    (log.written.offset, log.size_bytes) = (log.start, 0);
    let checkpointed = log.checkpoint_job(None).run();
    log.finish_checkpoint(checkpointed)?;
    Ok(doomed.into_iter().try_for_each(Segment::unlink)?)
}

fn candidates(folder: &Folder, names: &[String]) -> Result<BTreeMap<Offset, Candidate>, IoError> {
    let unix_ms =
        |time: io::Result<SystemTime>| Some(millis(time.ok()?.duration_since(UNIX_EPOCH).ok()?));
    let describe = |base| {
        let path = folder.file(base, Kind::Batches);
        let metadata = fs::metadata(&path).to("inspect", &path)?;
        let modified_ms = unix_ms(metadata.modified()).unwrap_or_default();
        let created_ms = unix_ms(metadata.created()).unwrap_or(modified_ms);
        Ok((base, Candidate { len: metadata.len(), created_ms, modified_ms }))
    };
    Kind::Batches.among(names).into_iter().map(describe).collect()
}

impl Recovery {
    /// Takes over the listed segments that are whole, and returns the file of the last one.
    fn adopt(&mut self, manifest: &Manifest) -> Result<Option<Candidate>, RecoverError> {
        let log = &mut self.log;
        (log.on_disk, log.start, log.checkpointed_start) = (true, manifest.start, manifest.start);
        let first_listed = manifest.segments.first().map(|(summary, _)| summary.base);
        let mut end = first_listed.unwrap_or(manifest.recovery_point);
        let mut last = None;
        for (summary, stored) in &manifest.segments {
            self.last_file = summary.base;
            let len = self.files.get(&summary.base).map(|file| file.len);
            if len >= Some(summary.size) {
                last = self.files.remove(&summary.base);
                let index = Index::new(*stored, Vec::new());
                log.segments.push_back(Segment::new(&log.folder, *summary, index));
            } else if self.files.range(summary.next..).all(|(_, later)| later.len == 0) {
                // The log's own tail is missing. A scan saves what is left of this segment.
                last = None;
                break;
            } else {
                let path = log.folder.file(summary.base, Kind::Batches);
                let loss = Loss { path, offsets: summary.base..summary.next };
                if len.is_some() || !log.segments.is_empty() {
                    return Err(RecoverError::Hole(loss));
                }
                // Somebody removed the oldest files, as one does when a disk is full.
                self.report.lost_synced_data.get_or_insert(loss).offsets.end = summary.next;
                log.start = log.start.max(summary.next);
            }
            end = summary.next;
        }
        log.written = Progress { offset: end, bytes: 0 };
        (log.synced, log.checkpointed) = (log.written, log.written);
        Ok(last)
    }

    /// Extends the log over the rest of its last file and over those that continue it.
    fn scan(&mut self, last: Option<Candidate>) -> Result<(), RecoverError> {
        let mut whole = true;
        if let Some(file) = last
            && let Some(segment) = self.log.segments.pop_back()
        {
            whole = self.extend(segment, &file)?;
        }
        while whole && let Some(file) = self.files.remove(&self.log.end_offset()) {
            let summary = Summary::empty(self.log.end_offset(), file.created_ms);
            whole = self.extend(Segment::new(&self.log.folder, summary, Index::empty()), &file)?;
        }
        self.log.size_bytes = self.log.segments.iter().map(|segment| segment.summary.size).sum();
        self.log.written.bytes = self.report.scanned_bytes;
        Ok(())
    }

    /// Adds a segment with the intact batches of its file, and tells whether those were all.
    fn extend(&mut self, mut segment: Segment, file: &Candidate) -> Result<bool, RecoverError> {
        let known = segment.summary;
        self.last_file = known.base;
        if file.len > known.size {
            segment.summary.last_append_ms = file.modified_ms;
            match self.add_intact(&mut segment, file.len) {
                Err(ReadError::Io(error)) => return Err(error.into()),
                Ok(()) | Err(ReadError::Damaged { .. } | ReadError::Truncated(_)) => {}
            }
        }
        let size = segment.summary.size;
        self.report.scanned_bytes += size - known.size;
        self.report.dropped_bytes += file.len - size;
        if size == 0 {
            segment.unlink()?;
            self.log.folder.sync()?;
            return Ok(false);
        }
        if size < file.len {
            segment.cut_file()?;
        }
        self.log.written.offset = segment.summary.next;
        self.log.segments.push_back(segment);
        Ok(size == file.len)
    }

    fn add_intact(&mut self, segment: &mut Segment, len: u64) -> Result<(), ReadError> {
        let known = segment.summary;
        let file =
            Segment { summary: Summary { size: len, ..known }, handle: segment.handle.clone() };
        let mut scanner = Scanner::open(&file, known.size)?.expecting(known.next);
        while let Some(batch) = scanner.next()? {
            scanner.verify(&batch)?;
            self.log.cleaned.observe(segment.summary.next, &batch);
            segment.add(&batch, self.log.config.index_interval_bytes);
        }
        Ok(())
    }

    /// Removes the files that belong to no segment of the log.
    fn sweep(&mut self, names: &[String]) -> Result<(), IoError> {
        let Log { folder, segments, .. } = &self.log;
        for (base, file) in &self.files {
            // Those before the end are what an interrupted removal left.
            if *base >= self.log.end_offset() {
                self.report.dropped_bytes += file.len;
            }
            durable::remove(&folder.file(*base, Kind::Batches))?;
        }
        for kind in [Kind::OffsetIndex, Kind::TimeIndex] {
            for base in kind.among(names) {
                if segments.binary_search_by_key(&base, |segment| segment.summary.base).is_err() {
                    durable::remove(&folder.file(base, kind))?;
                }
            }
        }
        let mut staged = names.iter().filter(|name| name.ends_with(STAGED_SUFFIX));
        staged.try_for_each(|name| durable::remove(&folder.path.join(name)))?;
        // A dropped segment that came back after another crash could pass for a new one.
        if self.files.is_empty() { Ok(()) } else { folder.sync() }
    }
}
