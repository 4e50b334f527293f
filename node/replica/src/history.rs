//! All that a replica derives from the headers of its batches.

use millrace_wire::Offset;
use millrace_wire::batch::BatchHeader;
use serde::{Deserialize, Serialize};

use crate::epochs::Epochs;
use crate::producers::Producers;

/// A fold over the log. A stored copy, and the headers after it, rebuild it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub(crate) epochs: Epochs,
    pub(crate) producers: Producers,
}

impl History {
    /// The history of a log whose records before `start` are not known.
    pub fn starting_at(start: Offset) -> Self {
        let mut history = Self::default();
        if start > Offset(0) {
            history.producers.mark_incomplete();
        }
        history
    }

    pub fn observe(&mut self, batch: &BatchHeader, now_ms: i64) {
        self.epochs.observe(batch.leader_epoch, batch.base_offset);
        self.producers.observe(batch, now_ms);
    }
}
