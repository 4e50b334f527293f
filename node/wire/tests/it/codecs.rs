//! The framings that clients write, and batches that expand too far.

use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use millrace_wire::batch::*;

use crate::batches::assemble;

/// Records of mixed sizes, so that every kind of field falls across chunks somewhere.
fn records(bytes: usize) -> CheckedBatch {
    let mut rng = fastrand::Rng::with_seed(2);
    let text: Vec<u8> = (0..1 << 16).map(|n| if n % 64 < 8 { rng.u8(..) } else { b'x' }).collect();
    let mut builder = BatchBuilder::new(Compression::None);
    while builder.size_bytes() < bytes {
        let len = if rng.u8(..) == 0 { rng.usize(..text.len()) } else { rng.usize(..20) };
        let headers = [Header { key: b"header", value: Some(&text[..len % 5]) }];
        builder.push(rng.i64(0..1 << 40), Some(b"key"), Some(&text[..len]), &headers);
    }
    builder.finish_checked().unwrap()
}

/// Validates `packed` as the compressed form of `plain`.
fn check(plain: &CheckedBatch, codec: Compression, packed: &[u8]) -> Result<(), BatchError> {
    let bytes = assemble(BatchHeader { attributes: codec as i16, ..*plain.header() }, packed);
    let rules = BatchRules { compression: Some(Compression::None.into()), ..Default::default() };
    let checked = CheckedBatch::parse(bytes, &rules)?;
    assert!(checked.header() == plain.header() && checked.body() == plain.body());
    Ok(())
}

fn lz4(frame: FrameInfo, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd_without_size(window_log: u32, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn batches_of_many_chunks_pass_until_they_exceed_the_cap() {
    let plain = records(600_000);
    for codec in &Compression::ALL[1..] {
        let rules = BatchRules { compression: Some((*codec).into()), ..Default::default() };
        let packed = CheckedBatch::parse(assemble(*plain.header(), plain.body()), &rules).unwrap();
        check(&plain, *codec, packed.body()).unwrap();
        let limit = plain.body().len() - 1;
        let rules = BatchRules { decompressed_bytes_max: limit, ..rules };
        let refused = CheckedBatch::parse(assemble(*packed.header(), packed.body()), &rules);
        assert_eq!(refused.unwrap_err(), DecompressError::TooLarge { limit }.into());
    }
}

#[test]
fn raw_snappy_is_read_whatever_its_length() {
    for plain in [records(1000), records(9 << 20)] {
        let packed = snap::raw::Encoder::new().compress_vec(plain.body()).unwrap();
        check(&plain, Compression::Snappy, &packed).unwrap();
        check(&plain, Compression::Snappy, &packed[..packed.len() - 1]).unwrap_err();
    }
    let claims_4_gib = b"\xff\xff\xff\xff\x0f\x00x";
    check(&records(100), Compression::Snappy, claims_4_gib).unwrap_err();
}

#[test]
fn lz4_may_have_checksums_and_large_blocks_but_not_linked_ones() {
    let plain = records(200_000);
    let frame = FrameInfo::new()
        .block_size(BlockSize::Max4MB)
        .block_checksums(true)
        .content_checksum(true)
        .content_size(Some(plain.body().len() as u64));
    let mut packed = lz4(frame, plain.body());
    check(&plain, Compression::Lz4, &packed).unwrap();
    *packed.last_mut().unwrap() ^= 1;
    check(&plain, Compression::Lz4, &packed).unwrap_err();
    let linked = lz4(FrameInfo::new().block_mode(BlockMode::Linked), plain.body());
    check(&plain, Compression::Lz4, &linked).unwrap_err();
}

#[test]
fn zstd_may_omit_its_size_and_declare_a_large_window_that_it_does_not_fill() {
    let (short, long) = (records(1000), records(9 << 20));
    check(&short, Compression::Zstd, &zstd_without_size(27, short.body())).unwrap();
    check(&long, Compression::Zstd, &zstd_without_size(23, long.body())).unwrap();
    let refused = check(&long, Compression::Zstd, &zstd_without_size(24, long.body()));
    assert_eq!(refused, Err(DecompressError::Window(Compression::Zstd).into()));
}
