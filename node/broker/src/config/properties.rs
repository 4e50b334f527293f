//! Keys and values as the user wrote them, each with where it came from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use java_properties::{LineContent, PropertiesIter};
use millrace_metadata::config::BadSetting;

const FILE_BYTES_MAX: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{origin}: {cause}")]
    Syntax { origin: String, cause: String },
    #[error("{origin}: {cause}")]
    Setting { origin: String, cause: BadSetting },
    #[error("node.id is not set: give it in the properties file, or as --override node.id=0")]
    NoNodeId,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) value: String,
    /// Such as `server.properties, line 7`.
    pub(super) origin: String,
    /// Its place among all that were given.
    pub(super) order: usize,
}

/// Of two values for a key, the later wins.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    pub(super) entries: BTreeMap<String, Entry>,
    given: usize,
}

impl Properties {
    pub fn set(&mut self, key: &str, value: &str, origin: impl Into<String>) {
        self.given += 1;
        let entry =
            Entry { value: value.trim().to_owned(), origin: origin.into(), order: self.given };
        self.entries.insert(key.trim().to_owned(), entry);
    }

    /// Takes a `KEY=VALUE` from the command line.
    pub fn set_override(&mut self, pair: &str) -> Result<(), ConfigError> {
        let origin = "--override".to_owned();
        match pair.split_once('=') {
            Some((key, value)) => self.set(key, value, origin),
            None => {
                return Err(ConfigError::Syntax {
                    origin,
                    cause: format!("expected KEY=VALUE, not {pair:.100?}"),
                });
            }
        }
        Ok(())
    }

    /// Reads a Java properties file: UTF-8 or UTF-16 by its mark, else UTF-8 if it is, else Latin-1.
    pub fn read(&mut self, path: &Path) -> Result<(), ConfigError> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes));
        let checked = read.and_then(|size| match size as u64 {
            0..=FILE_BYTES_MAX => Ok(()),
            _ => Err(io::Error::other(format!("it is larger than {FILE_BYTES_MAX} bytes"))),
        });
        checked.map_err(|cause| ConfigError::Read { path: path.to_owned(), cause })?;
        let unmarked: &Encoding = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
        // Editors and web pages put these where a space was typed.
        let text = unmarked.decode(&bytes).0.replace(['\u{a0}', '\u{feff}'], " ");
        let origin = |line: usize| format!("{}, line {line}", path.display());
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
            let line = line.map_err(|error| ConfigError::Syntax {
                origin: origin(error.line_number().unwrap_or(0)),
                cause: error.to_string(),
            })?;
            if let LineContent::KVPair(key, value) = line.content() {
                self.set(key, value, origin(line.line_number()));
            }
        }
        Ok(())
    }
}
