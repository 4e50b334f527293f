//! Kafka's four codecs, in the framings that its clients use.

pub(crate) mod allowance;
mod compressor;
mod decompressor;
mod lz4;
mod snappy;

use std::fmt;
use std::str::FromStr;

pub(crate) use compressor::compress;
pub(crate) use decompressor::Decompressor;

/// How a batch's records are compressed. The numbers are those in its attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    #[inline]
    pub(crate) fn from_code(code: i16) -> Option<Self> {
        Self::ALL.get(usize::try_from(code).ok()?).copied()
    }

    /// The name in a producer's `compression.type`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The text names no codec.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected none, uncompressed, gzip, snappy, lz4 or zstd")]
pub struct ParseCompressionError;

impl FromStr for Compression {
    type Err = ParseCompressionError;

    fn from_str(text: &str) -> Result<Self, ParseCompressionError> {
        // Topics and producers have different words for no compression.
        let text = if text == "uncompressed" { "none" } else { text };
        Self::ALL.into_iter().find(|codec| codec.name() == text).ok_or(ParseCompressionError)
    }
}

/// Compressed records cannot be read, or not at an acceptable cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecompressError {
    #[error("the records are not valid {codec} data: {cause}")]
    Corrupt { codec: Compression, cause: &'static str },
    #[error("the records decompress to more than the limit of {limit} bytes")]
    TooLarge { limit: usize },
    #[error("the records need too large a {0} window: use a lower level or smaller batches")]
    Window(Compression),
}

/// The first `len` bytes of a scratch buffer, whatever they hold.
fn room(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        // Unlike `resize`, this neither copies the old bytes nor touches the new pages.
        *buffer = vec![0; len];
    }
    &mut buffer[..len]
}
