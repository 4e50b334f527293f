//! Every codec, stored as it was sent or in the topic's own.

use std::io::Write;

use millrace_wire::batch::{BatchBuilder, Compression, HEADER_BYTES};

use crate::fixture::*;

#[test]
fn batches_are_stored_as_the_producer_compressed_them() {
    let (_broker, t) = start_with_topic(&[]);
    for codec in Compression::ALL {
        let sent = fill(BatchBuilder::new(codec), &["a", "b"]);
        let found = t.fetch(t.produce(sent.clone()).unwrap());
        assert_eq!(found.headers()[0].compression(), codec);
        assert_eq!(found.bytes()[HEADER_BYTES..], sent[HEADER_BYTES..]);
    }
}

#[test]
fn a_topic_with_a_codec_recompresses_from_every_other() {
    let (_broker, client) = start(&[]);
    let long = "several blocks of every codec ".repeat(5000);
    for stored in Compression::ALL {
        let name = if stored == Compression::None { "uncompressed" } else { stored.name() };
        let t = client.create(name, 1, &[&format!("compression.type={name}")]);
        for sent in Compression::ALL {
            let found = t.fetch(t.produce(fill(BatchBuilder::new(sent), &["a", &long])).unwrap());
            assert_eq!(found.headers()[0].compression(), stored);
            assert!(found.values() == ["a", &long], "{sent} to {stored}");
        }
    }
}

#[test]
fn lz4_is_written_in_independent_blocks() {
    const INDEPENDENT: u8 = 0x20;
    let (_broker, t) = start_with_topic(&["compression.type=lz4"]);
    t.produce(sized(200_000)).unwrap();
    let flags = t.fetch(0).bytes()[HEADER_BYTES + 4];
    assert_eq!(flags & INDEPENDENT, INDEPENDENT);
}

#[test]
fn raw_snappy_and_zstd_without_a_size_are_read() {
    let (_broker, t) = start_with_topic(&["compression.type=uncompressed"]);
    let snappy = tampered(&batch(&["raw"]), |header, body| {
        header.attributes = Compression::Snappy as i16;
        *body = snap::raw::Encoder::new().compress_vec(body).unwrap();
    });
    let zstd = tampered(&batch(&["streamed"]), |header, body| {
        header.attributes = Compression::Zstd as i16;
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.write_all(body).unwrap();
        encoder.flush().unwrap();
        *body = encoder.finish().unwrap();
    });
    assert_eq!([t.produce(snappy), t.produce(zstd)], [Ok(0), Ok(1)]);
    assert_eq!(t.read_all(), ["raw", "streamed"]);
}

#[test]
fn zstd_is_kept_from_versions_that_do_not_know_it() {
    let (_broker, t) = start_with_topic(&[]);
    let zstd = fill(BatchBuilder::new(Compression::Zstd), &["a"]);
    assert_eq!(t.at(6).produce(zstd.clone()), Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE));
    assert_eq!(t.at(7).produce(zstd), Ok(0));
    assert_eq!(t.at(9).fetch(0).error_code, ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
    assert_eq!(t.at(10).fetch(0).values(), ["a"]);
}
