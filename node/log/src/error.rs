//! The failures that several operations share. Each names its file.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use millrace_wire::Offset;

/// The operating system refused an operation on a file.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct IoError {
    pub action: &'static str,
    pub path: PathBuf,
    pub cause: io::Error,
}

impl IoError {
    pub(crate) fn new(action: &'static str, path: &Path, cause: impl Into<io::Error>) -> Self {
        Self { action, path: path.to_owned(), cause: cause.into() }
    }
}

pub(crate) trait Attempt<T> {
    /// Says what was tried, and on which file.
    fn to(self, action: &'static str, path: &Path) -> Result<T, IoError>;
}

impl<T, E: Into<io::Error>> Attempt<T> for Result<T, E> {
    fn to(self, action: &'static str, path: &Path) -> Result<T, IoError> {
        self.map_err(|cause| IoError::new(action, path, cause))
    }
}

/// A log cannot be written or synced.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Io(#[from] IoError),
    #[error("{} takes no more writes, because an earlier write or sync failed", .0.display())]
    Poisoned(PathBuf),
    #[error("{} has been deleted", .0.display())]
    Deleted(PathBuf),
}

/// Stored batches cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] IoError),
    #[error(
        "{} is damaged at byte {position}, within offsets {} to {}: {cause}",
        path.display(), offsets.start, offsets.end.0 - 1
    )]
    Damaged { path: PathBuf, position: u64, offsets: Range<Offset>, cause: String },
    /// Nothing is wrong with the disk: ask the log again.
    #[error("{} was truncated during the read", .0.display())]
    Truncated(PathBuf),
}
