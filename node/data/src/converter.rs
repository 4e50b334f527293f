//! Turns data into the bytes of a key, a value or a header, and back.

mod binary;
mod header;
mod json;
mod string;

use bytes::Bytes;
pub(crate) use header::infer;
pub use json::JsonConverter;
pub use string::lossy;

use crate::config::{Class, Problems, Settings};
use crate::{Data, DataError};

/// Each task has its own, so it may keep caches.
pub trait Converter: Send {
    /// Returns `None` for a null. The bytes are the data's own where they can be, and else in
    /// `buffer`, whose old contents are discarded.
    fn encode<'a>(
        &mut self,
        data: &'a Data,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, DataError>;

    fn decode(&mut self, bytes: Option<Bytes>) -> Result<Data, DataError>;
}

pub type ConverterClass = Class<fn(&Settings) -> Result<Box<dyn Converter>, Problems>>;

static CLASSES: [ConverterClass; 9] = [
    json::CLASS,
    string::CLASS,
    binary::BYTE_ARRAY,
    binary::BOOLEAN,
    binary::SHORT,
    binary::INTEGER,
    binary::LONG,
    binary::FLOAT,
    binary::DOUBLE,
];

/// For keys and values.
pub fn converters() -> impl Iterator<Item = &'static ConverterClass> {
    CLASSES.iter()
}

pub fn header_converters() -> impl Iterator<Item = &'static ConverterClass> {
    [&header::CLASS].into_iter().chain(converters())
}
