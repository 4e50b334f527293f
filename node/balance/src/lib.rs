//! Plans where replicas go, for the operator and the command line.
//!
//! [`Layout`] asks the cluster. [`plan`] has no I/O, and keeps nothing between calls: what is under
//! way is read from the cluster each time.

mod layout;
mod plan;

pub use layout::{CORDON, Layout, Partition, Progress, Sizes, THROTTLE, cordon, is_cordoned};
pub use plan::{Goal, Move, plan};
