//! Small files that survive a crash whole or not at all, and show any later damage.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use millrace_wire::batch::crc32c;

use crate::error::{Attempt, IoError};

pub(crate) const STAGED_SUFFIX: &str = ".tmp";
const VERSION: u16 = 1;

/// Says what a file is for.
pub(crate) type Magic = [u8; 4];

/// What became of a sealed file.
pub(crate) enum Sealed<T> {
    Missing,
    Damaged,
    Newer(u16),
    Intact(T),
}

/// Magic, version, payload, and the CRC-32C of the three.
pub(crate) fn seal(magic: Magic, payload: &[u8]) -> Vec<u8> {
    let mut bytes = [&magic, &VERSION.to_be_bytes()[..], payload].concat();
    bytes.extend(crc32c(&bytes).to_be_bytes());
    bytes
}

pub(crate) fn read_sealed<T>(
    path: &Path,
    magic: Magic,
    parse: impl FnOnce(&[u8]) -> Option<T>,
) -> Result<Sealed<T>, IoError> {
    let Some(bytes) = read(path)? else { return Ok(Sealed::Missing) };
    let opened = bytes.split_last_chunk().and_then(|(sealed, crc)| {
        let (version, payload) = sealed.strip_prefix(&magic)?.split_first_chunk()?;
        (crc32c(sealed) == u32::from_be_bytes(*crc))
            .then(|| (u16::from_be_bytes(*version), payload))
    });
    Ok(match opened {
        Some((VERSION, payload)) => parse(payload).map_or(Sealed::Damaged, Sealed::Intact),
        Some((version, _)) => Sealed::Newer(version),
        None => Sealed::Damaged,
    })
}

/// Gives `None` for a missing file.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>, IoError> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).to("read", path),
    }
}

/// A missing file counts as removed.
pub(crate) fn remove(path: &Path) -> Result<(), IoError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.to("remove", path),
    }
}

/// Syncs a file, or the entries of a directory.
pub(crate) fn sync(path: &Path) -> Result<(), IoError> {
    File::open(path).and_then(|file| file.sync_all()).to("sync", path)
}

/// Durably replaces a file in `directory`.
pub(crate) fn replace(directory: &Path, name: &str, bytes: &[u8]) -> Result<(), IoError> {
    Staged::write(directory.join(name), bytes, Flush::Now)?.publish()?;
    sync(directory)
}

/// Who syncs a staged file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flush {
    Now,
    /// The caller does, with the whole file system, before it publishes.
    Later,
}

/// The next contents of a file, written beside it.
pub(crate) struct Staged {
    staged: PathBuf,
    target: PathBuf,
}

impl Staged {
    pub(crate) fn write(target: PathBuf, bytes: &[u8], flush: Flush) -> Result<Self, IoError> {
        let mut staged = target.clone();
        staged.as_mut_os_string().push(STAGED_SUFFIX);
        let mut file = File::create(&staged).to("create", &staged)?;
        file.write_all(bytes).to("write", &staged)?;
        if flush == Flush::Now {
            file.sync_data().to("sync", &staged)?;
        }
        Ok(Self { staged, target })
    }

    /// Durable once the directory is synced.
    pub(crate) fn publish(self) -> Result<(), IoError> {
        fs::rename(&self.staged, &self.target).to("replace", &self.target)
    }
}
