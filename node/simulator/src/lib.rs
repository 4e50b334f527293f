//! Runs the real rules of the controller, the replicas and the coordinators through faults, from a
//! seed: safety at every step, then progress once all is healed.
//!
//! Disks, the network and clients are models. So is Raft: the metadata log is a list of images,
//! which brokers learn late, and the controller is a node of its own that can be cut off or replaced.
//! A violation panics.

mod broker;
mod controller;
mod coordination;
mod disk;
mod faults;
mod ledger;
mod network;
mod producer;
mod replication;
mod scenario;
mod world;

pub use scenario::{Tally, Workload};

/// Runs one seed. With `trace`, every event is printed.
pub fn run(workload: Workload, seed: u64, trace: bool) -> Tally {
    world::World::new(workload, seed, trace).run()
}
