//! Raft's storage: one redb file with the log, the vote and the latest snapshot.

mod file;
mod log;
mod machine;

pub(crate) use file::File;
pub(crate) use log::Log;
pub(crate) use machine::Machine;
