//! The protocol of the controller listener.
//!
//! Both ends open with a greeting. After it, a connection carries either numbered calls and their
//! answers, or one broker's replication from another.

mod frame;
mod greeting;
mod message;
mod peer;
mod server;

pub use greeting::{ConnectError, Purpose};
pub(crate) use greeting::{Identity, connect};
pub(crate) use message::{Answer, Call, Presence, RaftCall};
pub use peer::{CallError, Peer};
pub(crate) use server::serve;
pub use server::{Inbound, answer_calls};

/// The calling end of Raft's and the controller's calls.
pub(crate) type NodePeer = Peer<Call, Answer>;
