//! Checks the structure of a batch's records in one pass, without keeping or copying them.

use super::varint::Source;
use super::{BatchError, BatchHeader, Compression, DecompressError};
use crate::compression::Decompressor;

/// What is left of a record once its contents are skipped.
pub(super) struct Outline {
    pub(super) timestamp_delta: i64,
    pub(super) offset_delta: i32,
    pub(super) has_key: bool,
}

/// Shows `visit` each record with its place in the batch, and returns their decompressed size.
#[inline]
pub(super) fn walk(
    header: &BatchHeader,
    body: &[u8],
    decompressed_bytes_max: usize,
    mut visit: impl FnMut(i32, Outline) -> Result<(), BatchError>,
) -> Result<usize, BatchError> {
    let (codec, count) = (header.compression(), header.record_count);
    let mut index = 0;
    if codec == Compression::None {
        let rest = walk_whole(body, &mut index, count, &mut visit)?;
        return match (index < count, rest) {
            (true, _) => Err(BatchError::malformed(index)),
            (false, 0) => Ok(body.len()),
            (false, _) => Err(BatchError::TrailingBytes),
        };
    }
    let mut stream = Decompressor::new(codec, body, decompressed_bytes_max)?;
    loop {
        let chunk = stream.fill()?;
        let len = chunk.len();
        let rest = walk_whole(chunk, &mut index, count, &mut visit)?;
        stream.consume(len - rest);
        if index >= count {
            let ended = stream.fill()?.is_empty();
            return if ended { Ok(stream.produced()) } else { Err(BatchError::TrailingBytes) };
        }
        if rest > 0 || len == 0 {
            visit(index, straddling(&mut stream)?.ok_or(BatchError::malformed(index))?)?;
            index += 1;
        }
    }
}

/// Visits the records that lie wholly in `bytes`, and returns how many bytes are left.
#[inline(always)]
fn walk_whole(
    mut bytes: &[u8],
    index: &mut i32,
    count: i32,
    visit: &mut impl FnMut(i32, Outline) -> Result<(), BatchError>,
) -> Result<usize, BatchError> {
    while *index < count {
        let mut rest = bytes;
        let Some(mut record) = rest.length().and_then(|len| rest.split_off(..len)) else { break };
        match outline(&mut record) {
            Some(outline) if record.is_empty() => visit(*index, outline)?,
            _ => return Err(BatchError::malformed(*index)),
        }
        *index += 1;
        bytes = rest;
    }
    Ok(bytes.len())
}

#[inline(always)]
fn outline(record: &mut impl Source) -> Option<Outline> {
    let _attributes = record.byte()?;
    let timestamp_delta = record.long()?;
    let offset_delta = record.int()?;
    let has_key = skip_nullable(record)?;
    skip_nullable(record)?;
    for _ in 0..record.length()? {
        let key = record.length()?;
        record.skip(key)?;
        skip_nullable(record)?;
    }
    Some(Outline { timestamp_delta, offset_delta, has_key })
}

/// Tells whether the field was there.
#[inline(always)]
fn skip_nullable(record: &mut impl Source) -> Option<bool> {
    let len = record.nullable_length()?;
    record.skip(len.unwrap_or(0))?;
    Some(len.is_some())
}

/// Reads a record that crosses from one decompressed chunk into later ones.
#[cold]
fn straddling(stream: &mut Decompressor<'_>) -> Result<Option<Outline>, DecompressError> {
    let mut source = Straddling { stream, left: usize::MAX, failure: None };
    let outline = source.length().and_then(|len| {
        source.left = len;
        outline(&mut source).filter(|_| source.left == 0)
    });
    source.failure.map_or(Ok(outline), Err)
}

struct Straddling<'s, 'a> {
    stream: &'s mut Decompressor<'a>,
    /// Of the record's declared length.
    left: usize,
    failure: Option<DecompressError>,
}

impl Straddling<'_, '_> {
    fn chunk(&mut self) -> Option<&[u8]> {
        let chunk = self.stream.fill().map_err(|error| self.failure = Some(error));
        chunk.ok().filter(|chunk| !chunk.is_empty())
    }
}

impl Source for Straddling<'_, '_> {
    fn byte(&mut self) -> Option<u8> {
        self.left = self.left.checked_sub(1)?;
        let byte = *self.chunk()?.first()?;
        self.stream.consume(1);
        Some(byte)
    }

    fn skip(&mut self, mut len: usize) -> Option<()> {
        self.left = self.left.checked_sub(len)?;
        while len > 0 {
            let step = self.chunk()?.len().min(len);
            self.stream.consume(step);
            len -= step;
        }
        Some(())
    }
}
