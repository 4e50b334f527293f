//! Keeps connectors and config providers inside `file.roots`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags, open, openat};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{} is outside the worker's file.roots", .0.display())]
    Outside(PathBuf),
    #[error("{} is not a regular file", .0.display())]
    Irregular(PathBuf),
    #[error("cannot open {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl FileError {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == ErrorKind::NotFound)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Makes the file if need be, but not its folder. It can be read as well.
    Append,
}

/// The folders that may be touched. A relative path starts at the working directory.
#[derive(Clone, Debug, Default)]
pub struct Roots(Arc<[PathBuf]>);

impl Roots {
    /// A folder need not exist yet.
    pub fn new(folders: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(folders.into_iter().collect())
    }

    /// Where a path leads through its symlinks, if that is inside. It need not exist yet.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, FileError> {
        // Why a path cannot be followed would tell of what lies outside.
        let inside = |real: &PathBuf| {
            self.0.iter().filter_map(|root| follow(root)).any(|root| real.starts_with(root))
        };
        follow(path).filter(inside).ok_or_else(|| FileError::Outside(path.into()))
    }

    pub fn open(&self, path: &Path, access: Access) -> Result<File, FileError> {
        let io = |cause: io::Error| FileError::Io { path: path.into(), cause };
        let flags = match access {
            Access::Read => OFlags::RDONLY,
            Access::Append => OFlags::RDWR | OFlags::APPEND | OFlags::CREATE,
        };
        let file = open_without_links(&self.resolve(path)?, flags).map_err(io)?;
        match file.metadata().map_err(io)?.is_file() {
            true => Ok(file),
            false => Err(FileError::Irregular(path.into())),
        }
    }
}

/// Resolves the part of a path that exists, and appends the rest.
fn follow(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let (real, rest) = path
        .ancestors()
        .find_map(|known| Some((known.canonicalize().ok()?, path.strip_prefix(known).ok()?)))?;
    let is_plain = rest.components().all(|it| matches!(it, std::path::Component::Normal(_)));
    is_plain.then(|| real.components().chain(rest.components()).collect())
}

/// Step by step, so that a link which has appeared since the path was resolved is not followed.
fn open_without_links(real: &Path, flags: OFlags) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    const PASS: OFlags = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    const PASS: OFlags = OFlags::RDONLY;
    let always = OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let through = always | OFlags::DIRECTORY | PASS;
    let mut folder = open("/", through, Mode::empty())?;
    for name in real.parent().into_iter().flat_map(|parent| parent.iter().skip(1)) {
        folder = openat(&folder, name, through, Mode::empty())?;
    }
    // Without NONBLOCK, opening a pipe would wait for its other end.
    let name = real.file_name().unwrap_or(".".as_ref());
    Ok(openat(&folder, name, flags | always | OFlags::NONBLOCK, Mode::from(0o666))?.into())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_path_leads_out_of_the_roots() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().join(name);
        for folder in ["in", "in/deep", "inner"] {
            fs::create_dir(at(folder)).unwrap();
        }
        for file in ["in/deep/a", "inner/b"] {
            fs::write(at(file), "").unwrap();
        }
        for (link, target) in [
            ("in/near", "deep/a"),
            ("in/far", "../inner/b"),
            ("in/door", "../inner"),
            ("in/dangling", "../inner/new"),
            ("alias", "in"),
        ] {
            symlink(target, at(link)).unwrap();
        }
        let roots = Roots::new([at("alias")]);
        for name in ["in/deep/a", "in/near", "alias/deep/../new"] {
            roots.open(&at(name), Access::Append).unwrap();
        }
        for name in ["inner/b", "in/far", "in/door/new", "in/../inner/b", "in/no/../../inner/b"] {
            let error = roots.open(&at(name), Access::Append).unwrap_err();
            assert!(matches!(error, FileError::Outside(_)), "{name}: {error}");
        }
        roots.open(&at("in/dangling"), Access::Append).unwrap_err();
        assert!(!at("inner/new").exists());
        assert!(roots.open(&at("in/no/such"), Access::Read).unwrap_err().is_absent());
        assert!(matches!(roots.open(&at("in/deep"), Access::Read), Err(FileError::Irregular(_))));
        Roots::default().open(&at("in/deep/a"), Access::Read).unwrap_err();
    }
}
