//! Reads LZ4 frames as Kafka's Java client accepts them: one frame of independent blocks.

use std::hash::Hasher;

use twox_hash::XxHash32;

use super::{Compression, DecompressError, room};

const MAGIC: u32 = 0x184d_2204;
const VERSION_1: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const OPTIONAL_FLAGS: u8 = BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM;
const STORED_BLOCK: u32 = 1 << 31;
/// No byte of a block stands for more than this many.
const EXPANSION_MAX: usize = 255;

pub(super) struct Decoder {
    block_bytes_max: usize,
    block_checksums: bool,
    content_checksum: Option<XxHash32>,
    content_size: Option<u64>,
    produced: u64,
    ended: bool,
}

impl Decoder {
    /// Takes the frame's header off `input`.
    pub(super) fn new(input: &mut &[u8]) -> Result<Self, DecompressError> {
        require(word(input)? == MAGIC, "the magic number is wrong")?;
        let descriptor = *input;
        let [flags, block_size] = fixed(input)?;
        require(flags & INDEPENDENT_BLOCKS != 0, "its blocks depend on each other")?;
        require(
            flags & !OPTIONAL_FLAGS == VERSION_1 | INDEPENDENT_BLOCKS
                && matches!(block_size, 0x40 | 0x50 | 0x60 | 0x70),
            "the frame has unsupported flags",
        )?;
        let content_size = (flags & CONTENT_SIZE != 0).then(|| fixed(input)).transpose()?;
        let hash = XxHash32::oneshot(0, &descriptor[..descriptor.len() - input.len()]);
        require(fixed(input)? == [(hash >> 8) as u8], "the header's checksum is wrong")?;
        Ok(Self {
            block_bytes_max: 1 << (8 + 2 * (block_size >> 4)),
            block_checksums: flags & BLOCK_CHECKSUMS != 0,
            content_checksum: (flags & CONTENT_CHECKSUM != 0).then(|| XxHash32::with_seed(0)),
            content_size: content_size.map(u64::from_le_bytes),
            produced: 0,
            ended: false,
        })
    }

    /// Decompresses a block to the start of `buffer`, and returns its length.
    pub(super) fn next_block(
        &mut self,
        input: &mut &[u8],
        buffer: &mut Vec<u8>,
    ) -> Result<Option<usize>, DecompressError> {
        if self.ended {
            return Ok(None);
        }
        let prefix = word(input)?;
        let size = (prefix & !STORED_BLOCK) as usize;
        if size == 0 {
            return self.end(input).map(|()| None);
        }
        require(size <= self.block_bytes_max, "a block is larger than the frame allows")?;
        let block = input.split_off(..size).ok_or(CUT_SHORT)?;
        if self.block_checksums {
            require(word(input)? == XxHash32::oneshot(0, block), "a block's checksum is wrong")?;
        }
        let len = if prefix & STORED_BLOCK != 0 {
            room(buffer, size).copy_from_slice(block);
            size
        } else {
            let output = room(buffer, self.block_bytes_max.min(size * EXPANSION_MAX));
            lz4_flex::block::decompress_into(block, output)
                .map_err(|_| corrupt("a block is damaged"))?
        };
        if let Some(checksum) = &mut self.content_checksum {
            checksum.write(&buffer[..len]);
        }
        self.produced += len as u64;
        Ok(Some(len))
    }

    fn end(&mut self, input: &mut &[u8]) -> Result<(), DecompressError> {
        self.ended = true;
        if let Some(checksum) = &self.content_checksum {
            require(word(input)? == checksum.finish_32(), "the content's checksum is wrong")?;
        }
        // The reference decoder takes a size of zero for an unknown one.
        let size_fits = self.content_size.is_none_or(|size| size == 0 || size == self.produced);
        require(size_fits, "the content's size is wrong")?;
        require(input.is_empty(), "bytes follow the frame")
    }
}

const CUT_SHORT: DecompressError = corrupt("the frame is cut short");

const fn corrupt(cause: &'static str) -> DecompressError {
    DecompressError::Corrupt { codec: Compression::Lz4, cause }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), DecompressError> {
    if holds { Ok(()) } else { Err(corrupt(otherwise)) }
}

fn fixed<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], DecompressError> {
    let (bytes, rest) = input.split_first_chunk().ok_or(CUT_SHORT)?;
    *input = rest;
    Ok(*bytes)
}

fn word(input: &mut &[u8]) -> Result<u32, DecompressError> {
    fixed(input).map(u32::from_le_bytes)
}
