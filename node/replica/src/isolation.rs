//! A replica's part in transactions: what `read_committed` may see, and which markers are new.

use std::ops::Range;

use millrace_wire::Offset;
use millrace_wire::batch::{BatchHeader, Marker};

use crate::replica::Role;
use crate::{Aborted, Admission, NotAdmitted, ProducerState, Replica};

impl Replica {
    /// Every transaction before it is decided.
    pub fn last_stable_offset(&self) -> Offset {
        let first = self.history.transactions.first_unsettled().unwrap_or(self.high_watermark);
        first.clamp(self.span.start, self.high_watermark)
    }

    /// The stable end to show to clients. `None` while it could be lower than one that the last
    /// leader showed.
    pub fn shown_stable_end(&self) -> Option<Offset> {
        self.shown_end().map(|_| self.last_stable_offset())
    }

    /// The aborted transactions that a reader of `offsets` meets.
    pub fn aborted_in(&self, offsets: Range<Offset>) -> impl Iterator<Item = Aborted> {
        self.history.transactions.aborted_in(offsets)
    }

    /// Moves whenever aborted transactions are forgotten. Batches that were found before it moved
    /// may belong to one of them.
    pub fn aborted_listed_from(&self) -> Offset {
        self.history.transactions.listed_from()
    }

    /// See [`History::compacted`](crate::History::compacted).
    pub fn compacted(&mut self, offset: Offset) {
        self.history.compacted(offset);
    }

    /// Notes that tombstones and markers before `offset` may be gone from the log. A leader must
    /// know before it answers a follower.
    pub fn set_forgotten(&mut self, offset: Offset) {
        self.forgotten = offset;
    }

    /// Whether a batch would begin a transaction here, which needs its coordinator's word.
    pub fn needs_enlisting(&self, batch: &BatchHeader) -> bool {
        matches!(self.role, Role::Leader(_)) && self.history.producers.would_begin(batch)
    }

    /// A marker that the log has, or has a later one than, is a duplicate that ends where that does.
    pub fn admit_marker(&self, marker: &Marker) -> Result<Admission, NotAdmitted> {
        self.check_writable(true)?;
        Ok(self
            .history
            .producers
            .check_marker(marker)
            .map_or(Admission::Append, Admission::Duplicate))
    }

    /// The batches that the producers' state rests on.
    pub fn remembered_batches(&self) -> impl Iterator<Item = Offset> {
        self.history.producers.remembered()
    }

    pub fn producers(&self) -> impl Iterator<Item = ProducerState> {
        self.history.producers.states()
    }
}
