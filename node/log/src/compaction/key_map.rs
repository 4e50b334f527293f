//! The latest offset of each key, in a fixed amount of memory.

use std::hash::{BuildHasher, RandomState};

use millrace_wire::Offset;

/// Two independent hashes of a key, and its offset from the map's base, plus one. Zero is free.
type Slot = [u32; 5];

const LOAD_PERCENT_MAX: usize = 85;
const SLOTS_MIN: usize = 16;

/// Keys are told apart by 128 bits of a hash whose seed no client can know.
pub(super) struct KeyMap {
    seeds: [RandomState; 2],
    base: Offset,
    /// Zeroed memory costs nothing until it is written to.
    slots: Vec<Slot>,
    room: usize,
}

impl KeyMap {
    pub(super) fn new(base: Offset, records: usize, bytes_max: usize) -> Self {
        let wanted = records.saturating_mul(100) / LOAD_PERCENT_MAX + SLOTS_MIN;
        let len = wanted.min(bytes_max / size_of::<Slot>()).max(SLOTS_MIN);
        let room = len * LOAD_PERCENT_MAX / 100;
        Self { seeds: Default::default(), base, slots: vec![[0; 5]; len], room }
    }

    /// The slot that has the key or would get it, and the key's hash.
    fn find(&self, key: &[u8]) -> (usize, [u32; 4]) {
        let [a, b] = self.seeds.each_ref().map(|seed| seed.hash_one(key));
        let hash = [a as u32, (a >> 32) as u32, b as u32, (b >> 32) as u32];
        let mut at = (a % self.slots.len() as u64) as usize;
        while self.slots[at][4] != 0 && self.slots[at][..4] != hash {
            at = (at + 1) % self.slots.len();
        }
        (at, hash)
    }

    /// Offsets must rise from the base. Returns false if there is no room.
    pub(super) fn put(&mut self, key: &[u8], offset: Offset) -> bool {
        let (at, [a, b, c, d]) = self.find(key);
        let is_new = self.slots[at][4] == 0;
        let Ok(relative) = u32::try_from(offset - self.base + 1) else { return false };
        let Some(room) = self.room.checked_sub(is_new.into()) else { return false };
        (self.slots[at], self.room) = ([a, b, c, d, relative], room);
        true
    }

    pub(super) fn has_later(&self, key: &[u8], offset: Offset) -> bool {
        let relative = self.slots[self.find(key).0][4];
        relative != 0 && self.base + (i64::from(relative) - 1) > offset
    }
}
