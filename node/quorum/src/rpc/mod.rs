//! The protocol of the controller listener.
//!
//! Both ends open with a greeting. After it, a connection carries either numbered calls and their
//! answers, or one broker's replication from another.

mod frame;
mod greeting;
mod message;
mod peer;
mod server;

pub use greeting::ConnectError;
pub(crate) use greeting::{Identity, Purpose, connect};
pub(crate) use message::{Answer, Call, Presence, RaftCall};
pub(crate) use peer::{CallError, Peer};
pub use server::Inbound;
pub(crate) use server::serve;
