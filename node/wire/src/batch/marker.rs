//! The control batch that ends a transaction on one partition.

use bytes::Buf;
use serde::{Deserialize, Serialize};

use super::{Batch, BatchBuilder, CheckedBatch, Compression, Header, Producer};
use crate::{LeaderEpoch, Offset};

/// Holds the offset of a marker's stamp. Kafka's value has room only for the epoch.
const OFFSET_HEADER: &[u8] = b"decided";
const ABORT: i16 = 0;
const COMMIT: i16 = 1;

/// Where a record is in a transaction coordinator's log. It orders all that was ever decided about
/// one producer, across coordinators.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub epoch: LeaderEpoch,
    pub offset: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub commit: bool,
    /// Of the decision. A copy that comes late is known by it, and kept from the next transaction.
    pub decided: Stamp,
}

impl Marker {
    pub fn to_batch(self, now_ms: i64) -> CheckedBatch {
        let producer =
            Producer { id: self.producer_id, epoch: self.producer_epoch, base_sequence: -1 };
        let mut batch =
            BatchBuilder::new(Compression::None).producer(producer).transactional().control();
        let version = 0_i16.to_be_bytes();
        let key = [version, if self.commit { COMMIT } else { ABORT }.to_be_bytes()].concat();
        let value = [&version[..], &self.decided.epoch.0.to_be_bytes()].concat();
        let offset = self.decided.offset.0.to_be_bytes();
        let header = Header { key: OFFSET_HEADER, value: Some(&offset) };
        batch.push(now_ms, Some(&key), Some(&value), &[header]);
        batch.finish_checked().expect("one small record makes a batch")
    }
}

impl Batch<'_> {
    /// `None` for any other batch, and for a marker that compaction has emptied.
    #[inline]
    pub fn marker(&self) -> Option<Marker> {
        if self.header.is_control() { self.read_marker() } else { None }
    }

    fn read_marker(&self) -> Option<Marker> {
        let records = self.decompress(0).ok()?;
        let mut record = records.records().next()?.ok()?;
        let commit = match record.key?.get(2..)?.try_get_i16().ok()? {
            ABORT => false,
            COMMIT => true,
            _ => return None,
        };
        let epoch = LeaderEpoch(record.value?.get(2..)?.try_get_i32().ok()?);
        let offset = record.headers.find(|header| header.key == OFFSET_HEADER);
        let offset = offset.and_then(|header| header.value?.try_get_i64().ok());
        Some(Marker {
            producer_id: self.header.producer_id,
            producer_epoch: self.header.producer_epoch,
            commit,
            decided: Stamp { epoch, offset: Offset(offset.unwrap_or_default()) },
        })
    }
}
