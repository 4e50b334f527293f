//! Decompresses a chunk at a time, so that memory does not grow with the output.

use std::cell::Cell;
use std::io;
use std::ops::Range;

use flate2::{FlushDecompress, Status};
use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer, ResetDirective};

use super::{Compression, DecompressError, allowance, lz4, room, snappy};

/// Small enough to be read again while it is still in the processor's cache.
const CHUNK_BYTES: usize = 64 * 1024;
/// A thread gives its scratch memory back after a batch that decompressed to more than this.
const RETAINED_BYTES_MAX: usize = 2 << 20;
/// The window of zstd's levels up to 19. Higher ones declare up to 128 MiB whatever the input's
/// size, but only what is written becomes resident, so they pass while their output is smaller.
const ZSTD_WINDOW_BYTES_MAX: usize = 8 << 20;
const ZSTD_CONTEXT_BYTES_MAX: usize = ZSTD_WINDOW_BYTES_MAX + (1 << 20);
const GZIP_WINDOW_BITS: u8 = 15;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static ZSTD: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

enum Decoder<'a> {
    Plain,
    /// Holds the member being read.
    Gzip(Option<flate2::Decompress>),
    Snappy(snappy::Decoder<'a>),
    Lz4(lz4::Decoder),
    Zstd {
        context: DCtx<'static>,
        inside_frame: bool,
    },
}

/// The decompressed form of some bytes, as a stream.
pub(crate) struct Decompressor<'a> {
    decoder: Decoder<'a>,
    input: &'a [u8],
    buffer: Vec<u8>,
    unread: Range<usize>,
    produced: usize,
    limit: usize,
}

impl<'a> Decompressor<'a> {
    pub(crate) fn new(
        codec: Compression,
        mut input: &'a [u8],
        limit: usize,
    ) -> Result<Self, DecompressError> {
        let decoder = match codec {
            Compression::None => Decoder::Plain,
            Compression::Gzip => Decoder::Gzip(None),
            Compression::Snappy => Decoder::Snappy(snappy::Decoder::new(&mut input)),
            Compression::Lz4 => Decoder::Lz4(lz4::Decoder::new(&mut input)?),
            Compression::Zstd => {
                let context = ZSTD.take().unwrap_or_default();
                Decoder::Zstd { context, inside_frame: false }
            }
        };
        Ok(Self { decoder, input, buffer: BUFFER.take(), unread: 0..0, produced: 0, limit })
    }

    /// The next bytes, which are empty only at the end.
    #[inline]
    pub(crate) fn fill(&mut self) -> Result<&[u8], DecompressError> {
        while self.unread.is_empty() {
            let Some(chunk) = self.next_chunk()? else { return Ok(&[]) };
            self.produced = self.produced.saturating_add(chunk.len());
            if self.produced > self.limit {
                return Err(DecompressError::TooLarge { limit: self.limit });
            }
            self.unread = chunk;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    #[inline]
    pub(crate) fn consume(&mut self, len: usize) {
        self.unread.start += len;
    }

    pub(crate) fn produced(&self) -> usize {
        self.produced
    }

    pub(crate) fn into_vec(mut self) -> Result<Vec<u8>, DecompressError> {
        let mut output = Vec::new();
        loop {
            let chunk = self.fill()?;
            if chunk.is_empty() {
                return Ok(output);
            }
            output.extend_from_slice(chunk);
            self.unread = 0..0;
        }
    }

    /// Where in the buffer the next bytes are. A call that gives none has consumed input.
    fn next_chunk(&mut self) -> Result<Option<Range<usize>>, DecompressError> {
        let Self { input, buffer, .. } = self;
        let len = match &mut self.decoder {
            Decoder::Snappy(decoder) => return decoder.next_chunk(input, buffer),
            Decoder::Lz4(decoder) => return Ok(decoder.next_block(input, buffer)?.map(|n| 0..n)),
            Decoder::Plain | Decoder::Gzip(None) | Decoder::Zstd { inside_frame: false, .. }
                if input.is_empty() =>
            {
                return Ok(None);
            }
            Decoder::Plain => {
                let chunk;
                (chunk, *input) = input.split_at(input.len().min(CHUNK_BYTES));
                room(buffer, chunk.len()).copy_from_slice(chunk);
                chunk.len()
            }
            Decoder::Gzip(member) => inflate(member, input, room(buffer, CHUNK_BYTES))?,
            Decoder::Zstd { context, inside_frame } => {
                if self.produced > ZSTD_WINDOW_BYTES_MAX
                    && context.sizeof() > ZSTD_CONTEXT_BYTES_MAX
                {
                    return Err(DecompressError::Window(Compression::Zstd));
                }
                unzstd(context, inside_frame, input, room(buffer, CHUNK_BYTES))?
            }
        };
        Ok(Some(0..len))
    }
}

fn inflate(
    member: &mut Option<flate2::Decompress>,
    input: &mut &[u8],
    output: &mut [u8],
) -> Result<usize, DecompressError> {
    let corrupt = |cause| DecompressError::Corrupt { codec: Compression::Gzip, cause };
    let state = member.get_or_insert_with(|| flate2::Decompress::new_gzip(GZIP_WINDOW_BITS));
    let before = (state.total_in(), state.total_out());
    let status = state
        .decompress(input, output, FlushDecompress::None)
        .map_err(|_| corrupt("the stream or its checksum is damaged"))?;
    let (read, written) = (state.total_in() - before.0, state.total_out() - before.1);
    *input = &input[read as usize..];
    if status == Status::StreamEnd {
        *member = None;
    } else if (read, written) == (0, 0) {
        return Err(corrupt("the stream is cut short"));
    }
    Ok(written as usize)
}

fn unzstd(
    context: &mut DCtx<'static>,
    inside_frame: &mut bool,
    input: &mut &[u8],
    output: &mut [u8],
) -> Result<usize, DecompressError> {
    let corrupt = |cause| DecompressError::Corrupt { codec: Compression::Zstd, cause };
    let (mut from, mut to) = (InBuffer::around(input), OutBuffer::around(output));
    let wanted = context
        .decompress_stream(&mut to, &mut from)
        .map_err(|code| corrupt(zstd_safe::get_error_name(code)))?;
    *inside_frame = wanted > 0;
    let (read, written) = (from.pos(), to.pos());
    *input = &input[read..];
    if *inside_frame && (read, written) == (0, 0) {
        return Err(corrupt("the frame is cut short"));
    }
    Ok(written)
}

impl io::Read for Decompressor<'_> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let len = self.fill().map_err(io::Error::other)?.read(output)?;
        self.consume(len);
        Ok(len)
    }
}

impl io::BufRead for Decompressor<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.fill().map_err(io::Error::other)
    }

    fn consume(&mut self, len: usize) {
        Decompressor::consume(self, len);
    }
}

impl Drop for Decompressor<'_> {
    fn drop(&mut self) {
        allowance::spend(self.produced);
        if self.produced > RETAINED_BYTES_MAX {
            return;
        }
        BUFFER.set(std::mem::take(&mut self.buffer));
        if let Decoder::Zstd { mut context, .. } =
            std::mem::replace(&mut self.decoder, Decoder::Plain)
            && context.sizeof() <= ZSTD_CONTEXT_BYTES_MAX
            && context.reset(ResetDirective::SessionOnly).is_ok()
        {
            ZSTD.set(Some(context));
        }
    }
}
