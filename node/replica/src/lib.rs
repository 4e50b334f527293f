//! One replica's rules: the in-sync set, the high watermark, truncation and producer state.
//!
//! Nothing here does I/O or reads a clock. The caller owns the log, tells the rules what happened
//! to it, and carries out what they return.

mod epochs;
mod follower;
mod history;
mod isr;
mod leader;
mod message;
mod producers;
mod progress;
mod replica;

pub use epochs::EpochEnd;
pub use follower::{Reaction, Repair};
pub use history::History;
pub use leader::{Admission, Answer, Commit, NotAdmitted};
pub use message::{Ack, Correction, Follow, Push};
pub use producers::{SequenceError, Written};
pub use replica::{Replica, Span};
