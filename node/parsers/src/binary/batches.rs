//! Record batches, in the framing of each codec.

use bytes::Bytes;
use millrace_wire::batch::{
    Batch, BatchBuilder, BatchRules, CheckedBatch, Compression, HEADER_BYTES, Marker, Producer,
    Retained, Stamp, batches, crc32c,
};

use crate::{Parser, choose, chosen};

const DECOMPRESSED_BYTES_MAX: usize = 1 << 20;

/// The topic's codec, and a batch. One that a broker accepts can be read, searched and compacted.
pub(super) const PRODUCED: Parser = Parser {
    name: "produced-batches",
    samples: || (0..5).flat_map(|codec| plain().map(move |batch| chosen(codec, batch))).collect(),
    check: |input| {
        let Some((&codec, batch)) = choose(&Compression::ALL, input) else { return false };
        let batch = sealed(batch);
        let rules = BatchRules {
            decompressed_bytes_max: DECOMPRESSED_BYTES_MAX,
            compression: Some(codec.into()),
            ..BatchRules::default()
        };
        let Ok(checked) = CheckedBatch::parse(batch.clone(), &rules) else { return false };
        let stored = whole(&checked);
        let (sent, stored) = (Batch::parse(&batch).unwrap(), Batch::parse(&stored).unwrap());
        stored.verify().unwrap();
        let values = values(&stored);
        assert_eq!(values.len(), stored.header.record_count as usize);
        assert_eq!(values, self::values(&sent));
        stored.for_each_timestamp(|_, _| {}).unwrap();
        let records = stored.decompress(DECOMPRESSED_BYTES_MAX).unwrap();
        if let Retained::Some(header, body) = records.retain(|it| it.offset.0 > 0).unwrap() {
            let compacted = [&header.to_bytes()[..], &body].concat();
            assert_eq!(self::values(&Batch::parse(&compacted).unwrap()), values[1..]);
        }
        true
    },
};

/// Batches as a consumer gets them, from a broker that may not have checked them.
pub(super) const FETCHED: Parser = Parser {
    name: "fetched-batches",
    samples: || {
        let decided = Stamp::default();
        let marker = Marker { producer_id: 7, producer_epoch: 1, commit: true, decided };
        let marker = whole(&marker.to_batch(5));
        plain().map(|batch| [&batch[..], &marker].concat()).collect()
    },
    check: |input| {
        batches(input).all(|batch| {
            let Ok(batch) = batch else { return false };
            _ = (batch.header.next_offset(), batch.header.last_sequence(), batch.marker());
            let records = batch.decompress(DECOMPRESSED_BYTES_MAX);
            records.is_ok_and(|records| records.records().all(|record| record.is_ok()))
        })
    },
};

fn plain() -> impl Iterator<Item = Bytes> {
    Compression::ALL.into_iter().map(|codec| {
        let producer = Producer { id: 7, epoch: 1, base_sequence: 3 };
        let mut builder = BatchBuilder::new(codec).producer(producer);
        let header = millrace_wire::batch::Header { key: b"h", value: Some(b"1") };
        builder.push(1000, Some(b"key"), Some(&[b'v'; 70]), &[header]);
        builder.push(999, None, None, &[]);
        builder.finish().unwrap()
    })
}

fn whole(batch: &CheckedBatch) -> Vec<u8> {
    [&batch.header().to_bytes()[..], batch.body()].concat()
}

/// With the right length and CRC, so that damage gets past them.
fn sealed(batch: &[u8]) -> Bytes {
    let mut bytes = batch.to_vec();
    if bytes.len() >= HEADER_BYTES {
        bytes[8..12].copy_from_slice(&(batch.len() as u32 - 12).to_be_bytes());
        bytes[17..21].copy_from_slice(&crc32c(&batch[21..]).to_be_bytes());
    }
    bytes.into()
}

fn values(batch: &Batch<'_>) -> Vec<Option<Vec<u8>>> {
    let records = batch.decompress(DECOMPRESSED_BYTES_MAX).unwrap();
    records.records().map(|record| record.unwrap().value.map(Vec::from)).collect()
}
