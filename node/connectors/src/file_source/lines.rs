//! Cuts bytes into lines, which end with LF, CRLF or CR, and makes records of them.

use std::time::SystemTime;

use bytes::{Buf, Bytes};
use millrace_data::converter::lossy;
use millrace_data::{Data, Record, Str};

pub(super) const LINE_BYTES_MAX: usize = 8 << 20;
pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A batch ends with the line that passes this.
const BATCH_BYTES_MAX: usize = 1 << 20;

/// The length of the first line, without and with its end. A last CR may be half of a CRLF.
pub(super) fn first(bytes: &[u8]) -> Option<(usize, usize)> {
    let length = memchr::memchr2(b'\n', b'\r', bytes)?;
    match bytes[length..] {
        [b'\r'] => None,
        [b'\r', b'\n', ..] => Some((length, length + 2)),
        _ => Some((length, length + 1)),
    }
}

/// Whether the first line is over the limit, be it whole or not.
pub(super) fn is_too_long(bytes: &[u8]) -> bool {
    bytes.get(..=LINE_BYTES_MAX).is_some_and(|it| memchr::memchr2(b'\n', b'\r', it).is_none())
}

pub(super) struct Batching {
    pub(super) topic: Str,
    pub(super) lines_max: usize,
}

impl Batching {
    /// Takes whole lines from the front. The records share the bytes.
    pub(super) fn take(&self, bytes: &mut Bytes, is_start: bool) -> Vec<Record> {
        if is_start && bytes.starts_with(BYTE_ORDER_MARK) && first(bytes).is_some() {
            bytes.advance(BYTE_ORDER_MARK.len());
        }
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().ok().map(|it| it.as_millis() as i64);
        let (mut records, before) = (Vec::new(), bytes.len());
        while records.len() < self.lines_max
            && before - bytes.len() < BATCH_BYTES_MAX
            && let Some((length @ ..=LINE_BYTES_MAX, whole)) = first(bytes)
        {
            let value = Data::string(lossy(bytes.slice(..length)));
            records.push(Record {
                topic: self.topic.clone(),
                timestamp,
                value,
                ..Record::default()
            });
            bytes.advance(whole);
        }
        records
    }
}
