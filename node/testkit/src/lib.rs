//! Runs real brokers and workers for tests and benchmarks. The product never depends on it.
//!
//! Failures panic. A dropped process is killed, and shows its output if a panic is under way.

mod authority;
mod broker;
mod host;
pub mod http;
mod process;
mod wait;
mod worker;

pub use authority::{Authority, Certificate};
pub use broker::Broker;
pub use host::Host;
pub use process::Process;
pub use rustix::process::Signal;
pub use wait::{PATIENCE, until, until_some};
pub use worker::{Rest, Worker};
