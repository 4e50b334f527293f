//! Building, reading and validating batches.

use bytes::Bytes;
use kafka_protocol::records::RecordBatchDecoder;
use millrace_wire::ErrorCode;
use millrace_wire::batch::*;

const HEADERS: [Header<'_>; 3] = [
    Header { key: b"b", value: Some(b"1") },
    Header { key: b"a", value: None },
    Header { key: b"b", value: Some(b"") },
];

fn sample(codec: Compression) -> BatchBuilder {
    let mut builder = BatchBuilder::new(codec);
    builder.push(1000, Some(b"key"), Some(&[b'v'; 300]), &HEADERS);
    builder.push(3000, Some(b""), None, &[]);
    builder.push(500, None, Some(b"last"), &[]);
    builder
}

/// A batch with the given header and body, and the size and CRC that fit them.
pub(crate) fn assemble(mut header: BatchHeader, body: &[u8]) -> Bytes {
    header.size = HEADER_BYTES + body.len();
    let mut checksum = Checksum::new(&header);
    checksum.update(body);
    header.crc = checksum.finish();
    [&header.to_bytes(), body].concat().into()
}

fn altered(change: impl FnOnce(&mut BatchHeader, &mut Vec<u8>)) -> Bytes {
    let batch = sample(Compression::None).finish_checked().unwrap();
    let (mut header, mut body) = (*batch.header(), batch.body().to_vec());
    change(&mut header, &mut body);
    assemble(header, &body)
}

fn stored(batch: &CheckedBatch) -> Vec<u8> {
    let bytes = [&batch.header().to_bytes(), batch.body()].concat();
    Batch::parse(&bytes).unwrap().verify().unwrap();
    bytes
}

#[test]
fn records_survive_every_pair_of_codecs() {
    for (from, to) in Compression::ALL.into_iter().flat_map(|a| Compression::ALL.map(|b| (a, b))) {
        let compression = Some(Recompression { codec: to, level: Some(5) });
        let rules = BatchRules { compression, ..Default::default() };
        let bytes = stored(&CheckedBatch::parse(sample(from).finish().unwrap(), &rules).unwrap());
        let batch = Batch::parse(&bytes).unwrap();
        assert_eq!(batch.header.compression(), to);
        let decompressed = batch.decompress(1000).unwrap();
        let records: Vec<_> = decompressed.records().map(Result::unwrap).collect();
        assert_eq!(Vec::from_iter(records[0].headers.clone()), HEADERS);
        let outline =
            records.iter().map(|r| (r.offset.0, r.timestamp, r.key, r.value.map(<[u8]>::len)));
        let expected = [
            (0, 1000, Some(&b"key"[..]), Some(300)),
            (1, 3000, Some(b""), None),
            (2, 500, None, Some(4)),
        ];
        assert_eq!(Vec::from_iter(outline), expected);
    }
}

#[test]
fn another_implementation_reads_our_batches() {
    let producer = Producer { id: 9, epoch: 2, base_sequence: 40 };
    let mut bytes = sample(Compression::None).producer(producer).transactional().finish().unwrap();
    let last = RecordBatchDecoder::decode(&mut bytes).unwrap().records.remove(2);
    assert_eq!((last.producer_id, last.producer_epoch, last.sequence), (9, 2, 42));
    assert_eq!((last.transactional, last.timestamp, last.value), (true, 500, Some("last".into())));
}

#[test]
fn faulty_batches_get_their_codes() {
    let good = altered(|_, _| {});
    let patched = |position: usize, byte: u8| {
        let mut bytes = good.to_vec();
        bytes[position] = byte;
        Bytes::from(bytes)
    };
    let invalid = ErrorCode::INVALID_RECORD;
    for (bytes, code, cause) in [
        (Bytes::new(), invalid, "cut short"),
        (good.slice(..100), invalid, "cut short"),
        (good.repeat(2).into(), invalid, "exactly one"),
        (patched(16, 1), invalid, "format version 1"),
        (patched(8, 0xff), ErrorCode::CORRUPT_MESSAGE, "length"),
        (patched(100, 0), ErrorCode::CORRUPT_MESSAGE, "CRC"),
        (
            altered(|header, _| header.attributes = 5),
            ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
            "codec",
        ),
        (altered(|header, _| header.base_offset.0 = 1), invalid, "must send 0"),
        (altered(|header, _| header.base_offset.0 = i64::MAX), invalid, "no valid range"),
        (altered(|header, _| header.record_count = 2), invalid, "counts 2"),
        (altered(|header, _| header.producer_id = 1), invalid, "identify a producer"),
        (altered(|h, _| (h.record_count, h.last_offset_delta) = (4, 3)), invalid, "record 3 is"),
        (altered(|_, body| body.push(0)), invalid, "bytes follow"),
        (altered(|_, body| body[4] = 2), invalid, "record 0 has offset delta 1"),
        (sample(Compression::None).control().finish().unwrap(), invalid, "control"),
        (sample(Compression::None).transactional().finish().unwrap(), invalid, "producer"),
    ] {
        let error = CheckedBatch::parse(bytes, &BatchRules::default()).unwrap_err();
        assert!(error.code() == code && error.to_string().contains(cause), "{cause}: {error}");
    }
}

#[test]
fn topic_rules_name_the_record_at_fault() {
    let check = |rules| {
        let error =
            CheckedBatch::parse(sample(Compression::Zstd).finish().unwrap(), &rules).unwrap_err();
        (error.code(), error.culprits().first().copied())
    };
    let any = BatchRules::default();
    let timestamps = Timestamps::Create { earliest: 0, latest: 2999 };
    assert_eq!(check(BatchRules { timestamps, ..any }), (ErrorCode::INVALID_TIMESTAMP, Some(1)));
    assert_eq!(
        check(BatchRules { require_keys: true, ..any }),
        (ErrorCode::INVALID_RECORD, Some(2))
    );
    let too_large = (ErrorCode::MESSAGE_TOO_LARGE, None);
    assert_eq!(check(BatchRules { batch_bytes_max: 70, ..any }), too_large);
    let compression = Some(Compression::None.into());
    assert_eq!(check(BatchRules { batch_bytes_max: 200, compression, ..any }), too_large);
}

#[test]
fn timestamps_are_corrected_without_copying_the_body() {
    let sent = altered(|header, _| header.max_timestamp = -1);
    let create = BatchRules::default();
    let append = BatchRules { timestamps: Timestamps::LogAppend { now: 77 }, ..create };
    for (rules, max, each) in [(create, 3000, [1000, 3000, 500]), (append, 77, [77; 3])] {
        let batch = CheckedBatch::parse(sent.clone(), &rules).unwrap();
        assert_eq!(batch.body().as_ptr(), sent[HEADER_BYTES..].as_ptr());
        let mut seen = Vec::new();
        Batch::parse(&stored(&batch)).unwrap().for_each_timestamp(|_, own| seen.push(own)).unwrap();
        assert_eq!((batch.header().max_timestamp, seen), (max, each.into()));
    }
}

#[test]
fn sequences_wrap_to_zero() {
    let producer = Producer { id: 1, epoch: 0, base_sequence: i32::MAX };
    let batch = sample(Compression::None).producer(producer).finish_checked().unwrap();
    assert_eq!(batch.header().last_sequence(), 1);
}

#[test]
fn iteration_stops_before_a_cut_batch() {
    let bytes = altered(|_, _| {}).repeat(3);
    let mut whole = batches(&bytes[..bytes.len() - 1]);
    assert_eq!(whole.by_ref().map(Result::unwrap).count(), 2);
    assert_eq!(whole.rest().len(), bytes.len() / 3 - 1);
}

#[test]
fn garbled_batch_that_passes_validation_can_be_read() {
    let mut rng = fastrand::Rng::with_seed(1);
    for codec in Compression::ALL {
        let batch = sample(codec).finish_checked().unwrap();
        for _ in 0..2000 {
            let mut body = batch.body().to_vec();
            let position = rng.usize(..body.len());
            if rng.bool() {
                body[position] = rng.u8(..)
            } else {
                body.truncate(position)
            }
            let bytes = assemble(*batch.header(), &body);
            let decompressed = Batch::parse(&bytes).unwrap().decompress(1 << 20);
            let readable = decompressed.is_ok_and(|all| all.records().all(|record| record.is_ok()));
            assert!(readable || CheckedBatch::parse(bytes, &BatchRules::default()).is_err());
        }
    }
}
