//! A record to send, and the partition that its key belongs to.

use crate::Header;

/// It borrows all its parts, which are copied once, into their batch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    pub topic: &'a str,
    /// By default that of the key. Records without one fill a batch for one partition at a time.
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header<'a>],
    /// Milliseconds since 1970. By default the time of the send.
    pub timestamp: Option<i64>,
}

impl<'a> Record<'a> {
    pub fn to(topic: &'a str) -> Self {
        Self { topic, partition: None, key: None, value: None, headers: &[], timestamp: None }
    }

    #[must_use]
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: Some(key.as_ref()), ..self }
    }

    #[must_use]
    pub fn value(self, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { value: Some(value.as_ref()), ..self }
    }

    #[must_use]
    pub fn headers(self, headers: &'a [Header<'a>]) -> Self {
        Self { headers, ..self }
    }

    #[must_use]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    #[must_use]
    pub fn timestamp(self, unix_millis: i64) -> Self {
        Self { timestamp: Some(unix_millis), ..self }
    }

    /// The most that it can take in a batch.
    pub(super) fn bytes_max(&self) -> usize {
        const LENGTH: usize = 5;
        const FIXED: usize = 3 * LENGTH + 11;
        let field = |bytes: Option<&[u8]>| LENGTH + bytes.map_or(0, <[u8]>::len);
        let headers = self.headers.iter().map(|it| field(Some(it.key)) + field(it.value));
        FIXED + field(self.key) + field(self.value) + headers.sum::<usize>()
    }
}

/// Where Java's producer puts a key: by MurmurHash2, with Kafka's seed.
///
/// # Panics
///
/// If there are no partitions.
pub fn partition_for(key: &[u8], partitions: usize) -> i32 {
    const SEED: u32 = 0x9747_b28c;
    const FACTOR: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        hash.wrapping_mul(FACTOR) ^ (word ^ word >> 24).wrapping_mul(FACTOR)
    });
    if !tail.is_empty() {
        let word = tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(FACTOR);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(FACTOR);
    (((hash ^ hash >> 15) & 0x7fff_ffff) as usize % partitions) as i32
}
