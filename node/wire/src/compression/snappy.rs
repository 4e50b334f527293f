//! Snappy in both of its forms: Java's xerial framing, and librdkafka's single raw block.

use std::io::{self, Read, Write};
use std::ops::Range;

use bytes::Buf;

use super::{Compression, DecompressError, room};

/// Eight bytes of magic, the format's version, and the oldest version that can read it.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 * 1024;
/// A block that is longer than this, plus its compressed size, is read through a window of that
/// length. Most encoders refer back 64 KiB at most.
const WINDOW_BYTES: usize = 4 << 20;
const STEP_BYTES: usize = 1 << 20;

const DAMAGED: DecompressError =
    DecompressError::Corrupt { codec: Compression::Snappy, cause: "a block is damaged or cut" };

pub(super) struct Decoder<'a> {
    framed: bool,
    long: Option<LongBlock<'a>>,
}

impl<'a> Decoder<'a> {
    /// Takes the xerial header, if there is one, off `input`.
    pub(super) fn new(input: &mut &'a [u8]) -> Self {
        let framed = input.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES])
            && input.split_off(..XERIAL_HEADER.len()).is_some();
        Self { framed, long: None }
    }

    pub(super) fn next_chunk(
        &mut self,
        input: &mut &'a [u8],
        buffer: &mut Vec<u8>,
    ) -> Result<Option<Range<usize>>, DecompressError> {
        if let Some(long) = self.long.as_mut().filter(|long| long.missing > 0) {
            return long.step(buffer).map(Some);
        }
        if input.is_empty() {
            return Ok(None);
        }
        let size = if self.framed {
            input.try_get_u32().map_err(|_| DAMAGED)? as usize
        } else {
            input.len()
        };
        let block = input.split_off(..size).ok_or(DAMAGED)?;
        let len = snap::raw::decompress_len(block).map_err(|_| DAMAGED)?;
        let window = WINDOW_BYTES + size;
        if len <= window {
            let written = snap::raw::Decoder::new().decompress(block, room(buffer, len));
            return written.map(|len| Some(0..len)).map_err(|_| DAMAGED);
        }
        let length_end = block.iter().position(|byte| *byte < 0x80).ok_or(DAMAGED)?;
        self.long = Some(LongBlock { rest: &block[length_end + 1..], missing: len, window });
        buffer.clear();
        Ok(Some(0..0))
    }
}

/// A raw block that is too long to decompress at once.
struct LongBlock<'a> {
    rest: &'a [u8],
    missing: usize,
    window: usize,
}

impl LongBlock<'_> {
    fn step(&mut self, history: &mut Vec<u8>) -> Result<Range<usize>, DecompressError> {
        history.drain(..history.len().saturating_sub(self.window));
        let start = history.len();
        while !self.rest.is_empty() && history.len() - start < STEP_BYTES {
            self.element(history)?;
        }
        self.missing = self.missing.checked_sub(history.len() - start).ok_or(DAMAGED)?;
        if self.rest.is_empty() != (self.missing == 0) {
            return Err(DAMAGED);
        }
        Ok(start..history.len())
    }

    fn number(&mut self, bytes: usize) -> Result<usize, DecompressError> {
        self.rest.try_get_uint_le(bytes).map(|number| number as usize).map_err(|_| DAMAGED)
    }

    /// Expands one literal or one copy. The low two bits of its tag tell which.
    fn element(&mut self, history: &mut Vec<u8>) -> Result<(), DecompressError> {
        let tag = self.number(1)?;
        let upper = tag >> 2;
        let (mut len, distance) = match tag & 3 {
            0 => {
                let last = if upper < 60 { upper } else { self.number(upper - 59)? };
                history.extend_from_slice(self.rest.split_off(..=last).ok_or(DAMAGED)?);
                return Ok(());
            }
            1 => (4 + (upper & 7), (tag >> 5) << 8 | self.number(1)?),
            2 => (1 + upper, self.number(2)?),
            _ => (1 + upper, self.number(4)?),
        };
        if distance > self.window {
            return Err(DecompressError::Window(Compression::Snappy));
        }
        let from = history.len().checked_sub(distance).filter(|_| distance > 0).ok_or(DAMAGED)?;
        while len > 0 {
            let step = len.min(history.len() - from);
            history.extend_from_within(from..from + step);
            len -= step;
        }
        Ok(())
    }
}

/// Writes the xerial framing, which every client reads.
pub(super) fn compress(input: &mut dyn Read, output: &mut dyn Write) -> io::Result<()> {
    output.write_all(XERIAL_HEADER)?;
    let mut encoder = snap::raw::Encoder::new();
    let (mut block, mut packed) = (Vec::with_capacity(XERIAL_BLOCK_BYTES), Vec::new());
    while input.take(XERIAL_BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
        let packed = room(&mut packed, snap::raw::max_compress_len(block.len()));
        let len = encoder.compress(&block, packed)?;
        output.write_all(&(len as u32).to_be_bytes())?;
        output.write_all(&packed[..len])?;
        block.clear();
    }
    Ok(())
}
