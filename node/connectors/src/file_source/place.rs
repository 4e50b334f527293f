//! A place in a file, and its form as an offset, which Kafka's connector reads and writes too.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use millrace_connect::connector::{Failure, Fields};

pub(super) const FILENAME: &str = "filename";
const POSITION: &str = "position";
const FINGERPRINT: &str = "fingerprint";

/// Fewer would not tell one file from another.
pub(super) const FINGERPRINT_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    /// In bytes.
    pub(super) position: u64,
    /// Of the file's start, once that has been read. Kafka's connector ignores it.
    pub(super) fingerprint: Option<u32>,
}

impl Place {
    pub(super) fn parse(offset: &Fields) -> Result<Self, Failure> {
        let position = offset.get(POSITION).and_then(|it| u64::try_from(it.as_i64()?).ok());
        Ok(Self {
            position: position.ok_or_else(|| {
                Failure::fatal(format!(
                    "an offset needs the key '{POSITION}', a whole number from 0"
                ))
            })?,
            fingerprint: offset.get(FINGERPRINT).and_then(|it| it.as_u64()?.try_into().ok()),
        })
    }

    pub(super) fn offset(self) -> Fields {
        let fingerprint = self.fingerprint.map(|it| (FINGERPRINT.into(), it.into()));
        [(POSITION.into(), self.position.into())].into_iter().chain(fingerprint).collect()
    }

    /// Whether the file begins as it did.
    pub(super) fn is_of(self, file: &File) -> io::Result<bool> {
        Ok(self.fingerprint.is_none() || self.fingerprint == fingerprint(file)?)
    }

    /// Whether a line of the file ends here.
    pub(super) fn is_between_lines(self, file: &File) -> io::Result<bool> {
        let Some(last) = self.position.checked_sub(1) else { return Ok(true) };
        Ok(matches!(read(file, last, 1)?[..], [b'\n' | b'\r']))
    }
}

pub(super) fn fingerprint(file: &File) -> io::Result<Option<u32>> {
    let start = read(file, 0, FINGERPRINT_BYTES)?;
    Ok((start.len() == FINGERPRINT_BYTES).then(|| crc_fast::crc32_iscsi(&start)))
}

/// Gives less only at the end of the file.
pub(super) fn read(file: &File, from: u64, most: usize) -> io::Result<Vec<u8>> {
    let there = file.metadata()?.len().saturating_sub(from);
    let (mut bytes, mut filled) = (vec![0; there.min(most as u64) as usize], 0);
    while filled < bytes.len() {
        match file.read_at(&mut bytes[filled..], from + filled as u64)? {
            0 => bytes.truncate(filled),
            count => filled += count,
        }
    }
    Ok(bytes)
}
