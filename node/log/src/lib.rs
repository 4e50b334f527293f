//! One partition on disk: segments, indexes, recovery, retention and compaction.
//!
//! A [`Log`] is meant to sit under a mutex that network threads take. Whatever may wait for the
//! disk is handed out as a job that runs without that lock. Reads may run at any time. Of syncs,
//! checkpoints, removals, swaps, truncations, resets and deletions, one at a time may be under way
//! per log, and a job that was handed out must be run.

mod append;
mod cache;
mod checkpoint;
mod compaction;
mod config;
mod data_dir;
mod durable;
mod error;
mod folder;
mod identity;
mod index;
mod index_files;
mod log;
mod manifest;
mod page_cache;
mod read;
mod recent;
mod recovery;
mod removal;
mod scan;
mod segment;
mod states;
mod sync;
mod time_search;
mod truncate;

pub use append::CopyError;
pub use checkpoint::{CheckpointJob, Checkpointed};
pub use compaction::{Compaction, Pass, PassError, Rewritten, Step, Survivors, SwapJob, Swapped};
pub use config::Config;
pub use data_dir::{CleanStop, DataDir, OpenError};
pub use error::{IoError, ReadError, WriteError};
pub use folder::LogName;
pub use identity::Identity;
pub use log::Log;
pub use read::{ColdRead, Located, OutOfRange, Slice};
pub use recovery::{Loss, RecoverError, Recovered};
pub use removal::{DeleteJob, RemovalJob};
pub use states::Replay;
pub use sync::{SyncJob, Synced};
pub use time_search::{Found, TimeSearch};
pub use truncate::TruncateError;
