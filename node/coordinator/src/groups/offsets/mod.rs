//! A group's offsets: those that have committed, and those that wait for their transaction.

mod commit;
mod fetch;

use std::collections::{BTreeMap, BTreeSet};

pub use commit::Commit;
use millrace_wire::Str;
use millrace_wire::stored::OffsetValue;

use super::{Change, Turn};
use crate::Connection;

/// A topic's name and a partition.
pub(super) type Place = (Str, i32);

/// A checksum of the member or producer that wrote an offset, and the connection that it used.
/// What a coordinator has loaded may be from any writer, and from just before it took over.
type Origin = (Option<u32>, Connection);

/// An entry of a map, whose nodes may be half empty.
const OFFSET_BYTES: usize = 2 * size_of::<(Place, Stored)>();
/// The first node of a transaction's map.
const TRANSACTION_BYTES: usize = 6 * OFFSET_BYTES;

fn size_bytes((topic, _): &Place, value: &OffsetValue) -> usize {
    OFFSET_BYTES + topic.len() + value.metadata.len()
}

struct Stored {
    value: OffsetValue,
    /// Of two offsets the later in the log counts, even if the other's transaction ends after it.
    order: u64,
    origin: Option<Origin>,
}

#[derive(Default)]
pub(super) struct Offsets {
    committed: BTreeMap<Place, Stored>,
    /// By producer.
    pending: BTreeMap<i64, BTreeMap<Place, Stored>>,
    written: u64,
    /// Of the offsets in all the maps.
    bytes: usize,
}

impl Offsets {
    pub(super) fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.bytes + self.pending.len() * TRANSACTION_BYTES
    }

    /// By how much the group grows for good if it takes this offset. One that waits for its
    /// transaction is about to replace the committed one, unless another is too.
    fn growth_bytes(&self, place: &Place, value: &OffsetValue, producer: Option<i64>) -> usize {
        let is_awaited = || self.pending.values().any(|set| set.contains_key(place));
        let replaced = match producer {
            Some(id) if is_awaited() => self.pending.get(&id).and_then(|set| set.get(place)),
            _ => self.committed.get(place),
        };
        let freed = replaced.map_or(0, |stored| size_bytes(place, &stored.value));
        size_bytes(place, value).saturating_sub(freed)
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(super) fn get(&self, place: &Place) -> Option<&OffsetValue> {
        self.committed.get(place).map(|stored| &stored.value)
    }

    fn sets(&self) -> impl Iterator<Item = &BTreeMap<Place, Stored>> {
        [&self.committed].into_iter().chain(self.pending.values())
    }

    pub(super) fn put(
        &mut self,
        place: Place,
        value: Option<OffsetValue>,
        producer: Option<i64>,
        origin: Option<Origin>,
    ) {
        let freed = |old: Option<Stored>| old.map_or(0, |old| size_bytes(&place, &old.value));
        let Some(value) = value else {
            self.bytes -= freed(self.committed.remove(&place));
            return self.pending.retain(|_, offsets| {
                self.bytes -= freed(offsets.remove(&place));
                !offsets.is_empty()
            });
        };
        self.written += 1;
        let set = producer.map_or(&mut self.committed, |id| self.pending.entry(id).or_default());
        self.bytes += size_bytes(&place, &value);
        self.bytes -=
            freed(set.insert(place.clone(), Stored { value, order: self.written, origin }));
    }

    pub(super) fn end_transaction(&mut self, producer: i64, commit: bool) {
        for (place, stored) in self.pending.remove(&producer).unwrap_or_default() {
            let wins =
                commit && self.committed.get(&place).is_none_or(|it| it.order < stored.order);
            let loser =
                if wins { self.committed.insert(place.clone(), stored) } else { Some(stored) };
            self.bytes -= loser.map_or(0, |loser| size_bytes(&place, &loser.value));
        }
    }

    pub(super) fn delete_where(
        &mut self,
        turn: &mut Turn<'_>,
        doomed: impl Fn(&Place, &OffsetValue) -> bool,
    ) {
        let found = self.sets().flatten().filter(|(place, stored)| doomed(place, &stored.value));
        for place in found.map(|(place, _)| place.clone()).collect::<BTreeSet<_>>() {
            turn.log(&Change::Offset(place.clone(), None));
            self.put(place, None, None, None);
        }
    }

    pub(super) fn resume(&mut self, next: Connection) {
        let all = [&mut self.committed].into_iter().chain(self.pending.values_mut()).flatten();
        all.for_each(|(_, stored)| _ = stored.origin.get_or_insert((None, next)));
    }

    /// Whether a commit would replace one that it `undoes`, which the same writer sent on a later
    /// connection.
    fn is_overtaken(
        &self,
        place: &Place,
        (writer, connection): Origin,
        undoes: impl Fn(i64) -> bool,
    ) -> bool {
        self.sets().filter_map(|set| set.get(place)).any(|stored| {
            undoes(stored.value.offset)
                && stored
                    .origin
                    .is_some_and(|(by, on)| (by.is_none() || by == writer) && on > connection)
        })
    }
}
