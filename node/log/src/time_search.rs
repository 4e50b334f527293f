//! Finds records by their timestamps.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use millrace_wire::batch::NO_TIMESTAMP;
use millrace_wire::{LeaderEpoch, Offset};

use crate::folder::Folder;
use crate::scan::{Scanner, Stop, Wait};
use crate::segment::Segment;
use crate::{Log, ReadError};

/// A record that a search found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: Offset,
    pub timestamp: i64,
    pub leader_epoch: LeaderEpoch,
}

/// A search that needs no lock.
pub struct TimeSearch {
    folder: Arc<Folder>,
    truncations: u64,
    segments: Vec<Segment>,
    offsets: Range<Offset>,
    /// `None` stands for the highest.
    timestamp: Option<i64>,
}

impl Log {
    /// Looks below `below` for the first record whose timestamp is at least `timestamp`.
    pub fn search_time(&self, timestamp: i64, below: Offset) -> TimeSearch {
        self.search(Some(timestamp), below)
    }

    /// Looks below `below` for the first record with the highest timestamp.
    pub fn search_max_timestamp(&self, below: Offset) -> TimeSearch {
        self.search(None, below)
    }

    fn search(&self, timestamp: Option<i64>, below: Offset) -> TimeSearch {
        let offsets = self.start..below.clamp(self.start, self.end_offset());
        let segments = self.overlapping(offsets.clone());
        let segments = segments.filter(|segment| Some(segment.summary.max_timestamp) >= timestamp);
        TimeSearch {
            folder: self.folder.clone(),
            truncations: self.truncations(),
            segments: segments.cloned().collect(),
            offsets,
            timestamp,
        }
    }
}

impl TimeSearch {
    /// Blocks on the disk.
    pub fn run(self) -> Result<Option<Found>, ReadError> {
        let found = self.find();
        if self.folder.truncations.load(SeqCst) != self.truncations {
            return Err(ReadError::Truncated(self.folder.path.clone()));
        }
        Ok(found?)
    }

    fn find(&self) -> Result<Option<Found>, Stop> {
        let timestamp = match self.timestamp {
            Some(timestamp) => timestamp,
            None => match self.highest()? {
                NO_TIMESTAMP => return Ok(None),
                highest => highest,
            },
        };
        for segment in &self.segments {
            if segment.summary.max_timestamp >= timestamp
                && let Some(found) = self.first_in(segment, timestamp)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn first_in(&self, segment: &Segment, timestamp: i64) -> Result<Option<Found>, Stop> {
        let skipped = segment.floor(Wait::Allowed, |entry| {
            entry.max_timestamp < timestamp
                || entry.is_below(segment.summary.base, self.offsets.start)
        })?;
        let mut scanner = Scanner::open(segment, skipped.map_or(0, |entry| entry.position.into()))?;
        let mut found = None;
        while found.is_none()
            && let Some(batch) = scanner.next()?
            && batch.base_offset < self.offsets.end
        {
            if batch.max_timestamp >= timestamp && batch.next_offset() > self.offsets.start {
                scanner.timestamps(&batch, |offset, own| {
                    if found.is_none() && own >= timestamp && self.offsets.contains(&offset) {
                        let leader_epoch = batch.leader_epoch;
                        found = Some(Found { offset, timestamp: own, leader_epoch });
                    }
                })?;
            }
        }
        Ok(found)
    }

    fn highest(&self) -> Result<i64, Stop> {
        let mut highest = NO_TIMESTAMP;
        // Later segments tend to have later timestamps, which lets the earlier ones be skipped.
        for segment in self.segments.iter().rev() {
            if segment.summary.max_timestamp > highest {
                highest = highest.max(self.highest_in(segment)?);
            }
        }
        Ok(highest)
    }

    fn highest_in(&self, segment: &Segment) -> Result<i64, Stop> {
        let (summary, Range { start, end }) = (&segment.summary, self.offsets.clone());
        // Summary and index know the highest timestamp from the segment's base only.
        let (mut highest, position) = if summary.base < start {
            (NO_TIMESTAMP, segment.position_before(start, Wait::Allowed)?)
        } else if summary.max_timestamp_offset < end {
            return Ok(summary.max_timestamp);
        } else {
            let known = segment.floor(Wait::Allowed, |entry| entry.is_below(summary.base, end))?;
            known.map_or((NO_TIMESTAMP, 0), |entry| (entry.max_timestamp, entry.position.into()))
        };
        let mut scanner = Scanner::open(segment, position)?;
        while let Some(batch) = scanner.next()?
            && batch.base_offset < end
        {
            if batch.base_offset >= start && batch.next_offset() <= end {
                highest = highest.max(batch.max_timestamp);
            } else if batch.next_offset() > start {
                scanner.timestamps(&batch, |offset, timestamp| {
                    if self.offsets.contains(&offset) {
                        highest = highest.max(timestamp);
                    }
                })?;
            }
        }
        Ok(highest)
    }
}
