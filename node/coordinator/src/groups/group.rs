//! One group: its members, under either protocol, and its offsets.

use std::collections::BTreeSet;
use std::time::Instant;

use millrace_metadata::Image;
use millrace_wire::Str;

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::offsets::Offsets;
use super::{Change, Turn};
use crate::Now;

/// The protocol type of consumers, whose subscriptions and assignments have a known format.
pub(super) const CONSUMER: Str = Str::from_static("consumer");
/// A group with the first node of each of its maps, and its places in those of all groups.
pub(super) const GROUP_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct Group {
    pub(super) kind: Kind,
    pub(super) offsets: Offsets,
    /// Its offsets were deleted by request. As in Kafka, it is still there until the next expiry.
    pub(super) lingers: bool,
    pub(super) alarm: Option<Instant>,
    /// The memory of `kind`, as of its last change since it was loaded.
    pub(super) kind_bytes: usize,
    /// Its part of the memory of all groups.
    counted_bytes: usize,
}

pub(super) enum Kind {
    /// Also a group that only has offsets.
    Classic(Box<ClassicGroup>),
    Consumer(Box<ConsumerGroup>),
}

impl Default for Kind {
    fn default() -> Self {
        Self::Classic(Box::default())
    }
}

impl Kind {
    pub(super) fn size_bytes(&self) -> usize {
        match self {
            Self::Classic(classic) => classic.size_bytes(),
            Self::Consumer(consumer) => consumer.size_bytes(),
        }
    }
}

impl Group {
    /// Brings its part of `total_bytes` up to date.
    pub(super) fn recount(&mut self, id: &str, total_bytes: &mut usize) {
        let bytes = GROUP_BYTES + id.len() + self.kind_bytes + self.offsets.size_bytes();
        let bytes = if self.is_void() { 0 } else { bytes };
        *total_bytes = *total_bytes + bytes - std::mem::replace(&mut self.counted_bytes, bytes);
    }

    /// Whether there is nothing to tell it from a group that does not exist.
    pub(super) fn is_void(&self) -> bool {
        !self.lingers
            && self.offsets.is_empty()
            && matches!(&self.kind, Kind::Classic(classic) if classic.is_void())
    }

    pub(super) fn has_members(&self) -> bool {
        match &self.kind {
            Kind::Classic(classic) => !classic.members.is_empty(),
            Kind::Consumer(consumer) => !consumer.members.is_empty(),
        }
    }

    pub(super) fn consumer(&self) -> Option<&ConsumerGroup> {
        if let Kind::Consumer(consumer) = &self.kind { Some(consumer) } else { None }
    }

    pub(super) fn deadline(&self, turn: &Turn<'_>) -> Option<Instant> {
        match &self.kind {
            Kind::Classic(classic) => classic.deadline(),
            Kind::Consumer(consumer) => consumer.deadline(turn),
        }
    }

    /// The topics that its members read. `None` if that cannot be told.
    pub(super) fn subscribed(&mut self, image: &Image) -> Option<BTreeSet<Str>> {
        match &mut self.kind {
            Kind::Classic(classic) => classic.subscribed(),
            Kind::Consumer(consumer) => Some(consumer.subscribed(image)),
        }
    }

    /// Compaction drops records, so any may come first, and a deletion may find nothing.
    pub(super) fn replay(&mut self, change: Change, producer: Option<i64>, at: Now) {
        match (change, &mut self.kind) {
            (Change::Offset(place, value), _) => self.offsets.put(place, value, producer, None),
            (Change::Classic(Some(stored)), kind) => {
                *kind = Kind::Classic(ClassicGroup::restore(stored, at.instant).into());
            }
            (Change::Classic(None), Kind::Classic(_))
            | (Change::Epoch(None), Kind::Consumer(_)) => {
                self.kind = Kind::default();
            }
            (Change::Classic(None), Kind::Consumer(_)) => {}
            (change, Kind::Consumer(consumer)) => consumer.apply(change, at),
            (change, Kind::Classic(_)) if change.is_deletion() => {}
            (change, kind) => {
                let mut consumer = Box::<ConsumerGroup>::default();
                consumer.apply(change, at);
                *kind = Kind::Consumer(consumer);
            }
        }
    }

    /// Deletes all that is stored about its members, and leaves the offsets.
    pub(super) fn dissolve(&mut self, turn: &mut Turn<'_>) {
        self.lingers = false;
        match std::mem::take(&mut self.kind) {
            Kind::Classic(classic) if classic.stored.is_none() => {}
            Kind::Classic(_) => turn.log(&Change::Classic(None)),
            Kind::Consumer(consumer) => {
                consumer
                    .members
                    .keys()
                    .flat_map(ConsumerGroup::removal)
                    .for_each(|it| turn.log(&it));
                turn.log(&Change::TargetEpoch(None));
                turn.log(&Change::Epoch(None));
            }
        }
    }
}
