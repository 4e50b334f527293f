//! Raft's log and vote. Appends are synced in the background, so a slow disk delays no heartbeat.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, OptionalSend, RaftLogReader};
use parking_lot::Mutex;

use super::file::{ENTRIES, File, encode, put};
use crate::types::Types;

#[derive(Clone)]
pub(crate) struct Log {
    file: Arc<File>,
    /// Appended, and not yet in the file.
    unwritten: Arc<Mutex<BTreeMap<u64, EntryOf<Types>>>>,
}

impl Log {
    pub(crate) fn new(file: Arc<File>) -> Self {
        Self { file, unwritten: Arc::default() }
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + OptionalSend>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        // Memory first: an entry leaves it only after it has reached the file.
        let unwritten = self.unwritten.lock().clone();
        let mut entries: Vec<EntryOf<Types>> = self.file.entries(range.clone())?;
        let last = entries.last().map(|entry| entry.log_id.index);
        let missing = |index: &u64| range.contains(index) && Some(*index) > last;
        entries.extend(unwritten.into_iter().filter(|(index, _)| missing(index)).map(|row| row.1));
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        self.file.get("vote")
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.file.get("purged")?;
        let from = self.file.last_index()?.unwrap_or(0);
        let last = self.try_get_log_entries(from..).await?.pop().map(|entry| entry.log_id);
        Ok(LogState { last_purged_log_id, last_log_id: last.or(last_purged_log_id) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        let vote = encode(vote);
        self.file.write(move |transaction| put(transaction, "vote", &vote)).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + OptionalSend,
    {
        let mut rows = Vec::new();
        for entry in entries {
            rows.push((entry.log_id.index, encode(&entry)));
            self.unwritten.lock().insert(entry.log_id.index, entry);
        }
        let last = rows.last().map(|&(index, _)| index);
        let unwritten = self.unwritten.clone();
        self.file.submit(
            move |transaction| {
                let mut table = transaction.open_table(ENTRIES)?;
                for (index, entry) in rows {
                    table.insert(index, entry.as_slice())?;
                }
                Ok(())
            },
            move |written| {
                unwritten.lock().retain(|&index, _| Some(index) > last);
                flushed.io_completed(written);
            },
        )
    }

    async fn truncate_after(&mut self, kept: Option<LogIdOf<Types>>) -> io::Result<()> {
        let from = kept.map_or(0, |kept| kept.index + 1);
        self.file
            .write(move |transaction| {
                Ok(transaction.open_table(ENTRIES)?.retain_in(from.., |_, _| false)?)
            })
            .await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.file
            .write(move |transaction| {
                transaction.open_table(ENTRIES)?.retain_in(..=last.index, |_, _| false)?;
                put(transaction, "purged", &encode(&last))
            })
            .await
    }
}
