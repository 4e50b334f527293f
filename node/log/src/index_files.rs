//! A segment's `.index` and `.timeindex`, in Kafka's formats.
//!
//! The first holds pairs of relative offset and position, the second pairs of timestamp and
//! relative offset, all big-endian. Neither has room for a checksum, so checkpoints keep those.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Buf, BufMut};
use crc_fast::{CrcAlgorithm, Digest};
use millrace_wire::batch::NO_TIMESTAMP;
use serde::{Deserialize, Serialize};

use crate::error::{Attempt, IoError};
use crate::folder::Kind;
use crate::index::Entry;
use crate::segment::Handle;

const OFFSET_ENTRY_BYTES: usize = 8;
pub(crate) const TIME_ENTRY_BYTES: usize = 12;
const READ_BYTES: usize = 64 * 1024;

/// What the two files should hold. It is stored in checkpoints, so its fields are a file format.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stored {
    /// How much of the segment the entries are about.
    pub(crate) covered_bytes: u64,
    offsets: Prefix,
    times: Prefix,
    last_timestamp: Option<i64>,
}

/// The part of a file that counts. A crash may leave more behind it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Prefix {
    len: u64,
    crc: u32,
}

impl Prefix {
    fn extended(self, bytes: &[u8]) -> Self {
        let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!self.crc).into());
        digest.update(bytes);
        Self { len: self.len + bytes.len() as u64, crc: digest.finalize() as u32 }
    }

    fn append(self, path: &Path, bytes: &[u8]) -> Result<Self, IoError> {
        // An empty file is written once, for the sake of Kafka's tools.
        if bytes.is_empty() && self.len > 0 {
            return Ok(self);
        }
        let extended = self.extended(bytes);
        let file = File::options().write(true).create(true).truncate(false).open(path);
        let file = file.to("open", path)?;
        file.write_all_at(bytes, self.len).to("write", path)?;
        file.set_len(extended.len).to("write", path)?;
        Ok(extended)
    }
}

impl Stored {
    pub(crate) fn is_empty(&self) -> bool {
        self.offsets.len == 0
    }

    pub(crate) fn append(
        mut self,
        segment: &Handle,
        entries: &[Entry],
        covered_bytes: u64,
    ) -> Result<Self, IoError> {
        let (mut offsets, mut times) = (Vec::new(), Vec::new());
        for entry in entries {
            offsets.put_i32(entry.offset);
            offsets.put_u32(entry.position);
            if entry.max_timestamp > self.last_timestamp.unwrap_or(NO_TIMESTAMP) {
                self.last_timestamp = Some(entry.max_timestamp);
                times.put_i64(entry.max_timestamp);
                times.put_i32(entry.max_timestamp_offset);
            }
        }
        self.offsets = self.offsets.append(&segment.path(Kind::OffsetIndex), &offsets)?;
        self.times = self.times.append(&segment.path(Kind::TimeIndex), &times)?;
        Ok(Self { covered_bytes, ..self })
    }

    /// Shows `each` the entries. On `false` a file was missing or damaged, and they are worthless.
    pub(crate) fn read(
        &self,
        segment: &Handle,
        mut each: impl FnMut(Entry),
    ) -> Result<bool, IoError> {
        if self.is_empty() {
            return Ok(true);
        }
        let mut merge = || {
            let mut offsets = Entries::open(&segment.path(Kind::OffsetIndex), self.offsets)?;
            let mut times = Entries::open(&segment.path(Kind::TimeIndex), self.times)?;
            let mut next_time = || -> io::Result<_> {
                let bytes = times.next::<TIME_ENTRY_BYTES>()?;
                Ok(bytes.as_ref().map(|bytes| &bytes[..]).map(|mut b| (b.get_i64(), b.get_i32())))
            };
            let (mut max, mut upcoming) = ((NO_TIMESTAMP, 0), next_time()?);
            while let Some(bytes) = offsets.next::<OFFSET_ENTRY_BYTES>()? {
                let mut bytes = &bytes[..];
                let (offset, position) = (bytes.get_i32(), bytes.get_u32());
                while let Some(time) = upcoming.filter(|(_, reached_at)| *reached_at <= offset) {
                    (max, upcoming) = (time, next_time()?);
                }
                each(Entry { offset, position, max_timestamp: max.0, max_timestamp_offset: max.1 });
            }
            io::Result::Ok((offsets.summed(), times.summed()) == (self.offsets, self.times))
        };
        match merge() {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) =>
            {
                Ok(false)
            }
            intact => intact.to("read the indexes of", &segment.path(Kind::Batches)),
        }
    }
}

/// Reads the entries in a file's prefix.
struct Entries {
    reader: BufReader<Summing>,
    left: u64,
}

impl Entries {
    fn open(path: &Path, expected: Prefix) -> io::Result<Self> {
        let file = Summing { file: File::open(path)?.take(expected.len), sum: Prefix::default() };
        Ok(Self { reader: BufReader::with_capacity(READ_BYTES, file), left: expected.len })
    }

    fn next<const N: usize>(&mut self) -> io::Result<Option<[u8; N]>> {
        let Some(left) = self.left.checked_sub(N as u64) else { return Ok(None) };
        self.left = left;
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes)?;
        Ok(Some(bytes))
    }

    fn summed(&self) -> Prefix {
        self.reader.get_ref().sum
    }
}

struct Summing {
    file: io::Take<File>,
    sum: Prefix,
}

impl Read for Summing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(buffer)?;
        self.sum = self.sum.extended(&buffer[..len]);
        Ok(len)
    }
}
