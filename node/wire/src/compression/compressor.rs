//! Compresses records into the framings that every client reads.

use std::cell::Cell;
use std::io::{self, BufRead, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use zstd::zstd_safe::{CCtx, CParameter, ResetDirective};

use super::{Compression, snappy};

const GZIP_LEVEL_MAX: u32 = 9;
/// Higher levels differ mostly in windows that would take hundreds of megabytes.
const ZSTD_LEVEL_MAX: i32 = 19;
const ZSTD_RETAINED_BYTES_MAX: usize = 4 << 20;

thread_local! {
    static ZSTD: Cell<Option<CCtx<'static>>> = const { Cell::new(None) };
}

/// Appends `input`, which has `len` bytes, to `output`. Fails once that is longer than `limit`.
pub(crate) fn compress(
    codec: Compression,
    level: Option<i32>,
    len: usize,
    input: &mut dyn BufRead,
    output: &mut Vec<u8>,
    limit: usize,
) -> io::Result<()> {
    let mut output = Bounded { output, limit };
    match codec {
        Compression::None => pour(input, &mut output),
        Compression::Gzip => {
            // Kafka's -1 stands for the default.
            let level = level.and_then(|level| u32::try_from(level).ok());
            let level = level.map(|level| flate2::Compression::new(level.min(GZIP_LEVEL_MAX)));
            let mut encoder = flate2::write::GzEncoder::new(output, level.unwrap_or_default());
            pour(input, &mut encoder)?;
            encoder.try_finish()
        }
        Compression::Snappy => snappy::compress(input, &mut output),
        Compression::Lz4 => {
            let frame =
                FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
            let mut encoder = FrameEncoder::with_frame_info(frame, output);
            pour(input, &mut encoder)?;
            Ok(encoder.try_finish()?)
        }
        Compression::Zstd => {
            let mut context = ZSTD.take().unwrap_or_default();
            let level = level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL).min(ZSTD_LEVEL_MAX);
            let mut encoder = zstd::Encoder::with_context(output, &mut context);
            encoder.set_parameter(CParameter::CompressionLevel(level))?;
            // With a known size, both ends use a window no larger than the input.
            encoder.set_pledged_src_size(Some(len as u64))?;
            pour(input, &mut encoder)?;
            encoder.finish()?;
            if context.sizeof() <= ZSTD_RETAINED_BYTES_MAX
                && context.reset(ResetDirective::SessionOnly).is_ok()
            {
                ZSTD.set(Some(context));
            }
            Ok(())
        }
    }
}

fn pour(input: &mut dyn BufRead, output: &mut dyn Write) -> io::Result<()> {
    loop {
        let chunk = input.fill_buf()?;
        let len = chunk.len();
        if len == 0 {
            return Ok(());
        }
        output.write_all(chunk)?;
        input.consume(len);
    }
}

struct Bounded<'a> {
    output: &'a mut Vec<u8>,
    limit: usize,
}

impl Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.extend_from_slice(bytes);
        if self.output.len() > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
