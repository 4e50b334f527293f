//! Keys and values as the user wrote them, each with where it came from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use java_properties::{LineContent, PropertiesIter};

const FILE_BYTES_MAX: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{origin}: {cause}")]
    Syntax { origin: String, cause: String },
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub value: String,
    /// Such as `server.properties, line 7`.
    pub origin: String,
    /// Its place among all that were given.
    pub order: usize,
}

/// Of two values for a key, the later wins.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    pub entries: BTreeMap<String, Entry>,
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
    pub fn set_override(&mut self, pair: &str) -> Result<(), ReadError> {
        let origin = "--override".to_owned();
        match pair.split_once('=') {
            Some((key, value)) => self.set(key, value, origin),
            None => {
                return Err(ReadError::Syntax {
                    origin,
                    cause: format!("expected KEY=VALUE, not {pair:.100?}"),
                });
            }
        }
        Ok(())
    }

    /// Reads a Java properties file.
    pub fn read(&mut self, path: &Path) -> Result<(), ReadError> {
        self.parse(&read_text(path)?, path)
    }

    /// Takes the text of a Java properties file. `path` is for the origins.
    pub fn parse(&mut self, text: &str, path: &Path) -> Result<(), ReadError> {
        // Editors and web pages put these where a space was typed.
        let text = text.replace(['\u{a0}', '\u{feff}'], " ");
        let origin = |line: usize| format!("{}, line {line}", path.display());
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
            let line = line.map_err(|error| ReadError::Syntax {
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

pub fn read_text(path: &Path) -> Result<String, ReadError> {
    File::open(path).and_then(text_of).map_err(|cause| ReadError::Read { path: path.into(), cause })
}

/// Up to 1 MiB: UTF-8 or UTF-16 by its mark, else UTF-8 if it is, else Latin-1.
pub fn text_of(file: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 > FILE_BYTES_MAX {
        return Err(io::Error::other(format!("it is larger than {FILE_BYTES_MAX} bytes")));
    }
    let unmarked: &Encoding = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    Ok(unmarked.decode(&bytes).0.into_owned())
}
