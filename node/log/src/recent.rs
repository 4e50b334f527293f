//! Remembers where the latest batches are, so that readers at the end need no system call.

use std::collections::VecDeque;

use millrace_wire::Offset;

const BOUNDARIES_MAX: usize = 256;
/// Older bytes than these are less sure to be in the page cache.
const BYTES_MAX: u64 = 32 << 20;

/// A place between batches: all before `position` end below `offset`, and no later one does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Boundary {
    pub(crate) offset: Offset,
    pub(crate) position: u64,
}

/// Consecutive boundaries up to the end of the last segment, or none.
#[derive(Default)]
pub(crate) struct Recent(VecDeque<Boundary>);

impl Recent {
    pub(crate) fn push(&mut self, start: Boundary, end: Boundary) {
        if self.0.is_empty() {
            self.0.push_back(start);
        }
        while self.0.len() >= BOUNDARIES_MAX
            || (self.0.len() > 1 && end.position - self.0[0].position > BYTES_MAX)
        {
            self.0.pop_front();
        }
        self.0.push_back(end);
    }

    /// The boundaries around the batches to return, which are equal if there are none.
    /// `None` means that `from` is older than what is remembered.
    pub(crate) fn span(
        &self,
        from: Offset,
        below: Offset,
        bytes_max: u64,
        at_least_one: bool,
    ) -> Option<(Boundary, Boundary)> {
        let first = self.0.partition_point(|boundary| boundary.offset <= from).checked_sub(1)?;
        let start = self.0[first];
        let mut limit = start.position.saturating_add(bytes_max);
        if at_least_one && let Some(second) = self.0.get(first + 1) {
            limit = limit.max(second.position);
        }
        let fitting = self.0.partition_point(|end| end.offset <= below && end.position <= limit);
        Some((start, self.0[fitting.saturating_sub(1).max(first)]))
    }
}
