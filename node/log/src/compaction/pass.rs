//! One pass of compaction, in steps that need no lock.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use millrace_wire::Offset;
use millrace_wire::batch::Retained;

use super::filter::{DECOMPRESSED_BYTES_MAX, Filter};
use super::key_map::KeyMap;
use super::swap::Writer;
use super::{Rewritten, Survivors};
use crate::config::millis;
use crate::error::IoError;
use crate::folder::Folder;
use crate::scan::{Scanner, Stop};
use crate::segment::{RELATIVE_OFFSET_MAX, SEGMENT_BYTES_MAX, Segment};
use crate::{Config, Log, ReadError};

/// The files of all of them are open during the swap.
const MERGED_SEGMENTS_MAX: usize = 64;

/// A pass has failed. The log is as its last swap left it.
#[derive(Debug, thiserror::Error)]
pub enum PassError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] IoError),
    #[error("it was called off")]
    Cancelled,
}

impl From<Stop> for PassError {
    fn from(stop: Stop) -> Self {
        Self::Read(stop.into())
    }
}

pub enum Step {
    /// For [`Log::begin_swap`]. If it is not swapped in, the pass must be dropped.
    Swap(Box<Rewritten>),
    Done,
}

pub struct Pass {
    folder: Arc<Folder>,
    config: Config,
    pub(super) truncations: u64,
    /// Those that are yet to be rewritten.
    segments: VecDeque<Segment>,
    dirty_from: Offset,
    pub(super) end: Offset,
    keys: KeyMap,
    pub(super) filter: Filter,
}

impl Pass {
    pub(super) fn new(log: &Log, segments: Vec<Segment>, horizon: Offset) -> Self {
        let end = segments.last().map_or(log.start, |last| last.summary.next);
        let dirty_from = log.cleaned_offset().max(log.start).min(end);
        Self {
            folder: log.folder.clone(),
            config: log.config,
            truncations: log.truncations(),
            segments: segments.into(),
            dirty_from,
            end,
            keys: KeyMap::new(dirty_from, 0, 0),
            filter: Filter::new(horizon),
        }
    }

    /// The offsets that it may change.
    pub fn offsets(&self) -> Range<Offset> {
        self.segments.front().map_or(self.end, |first| first.summary.base)..self.end
    }

    /// The first step: reads keys until they fill `map_bytes`. It asks `go_on` at every batch.
    /// Blocks on the disk.
    pub fn map_keys(
        &mut self,
        survivors: Survivors,
        map_bytes: usize,
        go_on: &dyn Fn() -> bool,
    ) -> Result<(), PassError> {
        self.filter.survivors = survivors;
        let from = self.dirty_from;
        self.keys = KeyMap::new(from, (self.end - from) as usize, map_bytes);
        for segment in self.segments.iter().filter(|segment| segment.summary.next > from) {
            let mut scanner = Scanner::open(segment, 0)?;
            while let Some(header) = scanner.next()? {
                go_on().then_some(()).ok_or(PassError::Cancelled)?;
                if header.next_offset() <= from
                    || header.is_control()
                    || self.filter.survivors.is_aborted(&header)
                {
                    continue;
                }
                let batch = scanner.batch(&header)?;
                let Ok(records) = batch.decompress(DECOMPRESSED_BYTES_MAX) else { continue };
                let mut new = records.records().flatten().filter(|record| record.offset >= from);
                if let Some(left_out) =
                    new.find(|it| it.key.is_some_and(|key| !self.keys.put(key, it.offset)))
                {
                    self.end = left_out.offset;
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Rewrites the next segments that change. Blocks on the disk.
    pub fn step(&mut self, go_on: &dyn Fn() -> bool) -> Result<Step, PassError> {
        loop {
            let sources = self.next_group();
            let Some(last) = sources.last() else { return Ok(Step::Done) };
            let (next, forgotten) = (last.summary.next, self.filter.forgotten);
            let mut writer =
                Writer::create(&self.folder, &sources, self.config.index_interval_bytes)?;
            let mut changed = sources.len() > 1;
            for source in &sources {
                let mut scanner = Scanner::open(source, 0)?;
                while let Some(header) = scanner.next()? {
                    go_on().then_some(()).ok_or(PassError::Cancelled)?;
                    let batch = scanner.batch(&header)?;
                    let retained = match header.base_offset < self.end {
                        true => self.filter.apply(&batch, &self.keys, header.next_offset() == next),
                        false => Retained::All,
                    };
                    changed |= !matches!(retained, Retained::All);
                    match retained {
                        Retained::All => writer.add(&header, batch.body())?,
                        Retained::Some(header, body) => writer.add(&header, &body)?,
                        Retained::None => {}
                    }
                }
            }
            if changed {
                let forgets = self.filter.forgotten > forgotten;
                return Ok(Step::Swap(writer.finish(sources, forgets)?.into()));
            }
        }
    }

    /// Neighbours that make one segment even if nothing of them goes.
    fn next_group(&mut self) -> Vec<Segment> {
        let Some(first) = self.segments.front().map(|first| first.summary) else {
            return Vec::new();
        };
        // Retention goes by a segment's newest record, so one that kept growing would never expire.
        let span_ms = self
            .config
            .retention_age
            .map_or(i64::MAX, |age| millis(age.min(self.config.segment_age)));
        let (mut group, mut size) = (Vec::new(), 0);
        while let Some(segment) = self.segments.pop_front_if(|segment| {
            let it = segment.summary;
            size += it.size;
            let fits = size <= self.config.segment_bytes.min(SEGMENT_BYTES_MAX / 2)
                && it.next - first.base <= RELATIVE_OFFSET_MAX
                && it.last_append_ms.saturating_sub(first.first_append_ms) <= span_ms
                && group.len() < MERGED_SEGMENTS_MAX;
            it.base < self.end && (group.is_empty() || fits)
        }) {
            group.push(segment);
        }
        group
    }
}
