//! The transactional ids of one partition of `__transaction_state`.
//!
//! Every operation reads `&self` and returns at most one change per id, which the caller appends
//! and then applies. Once a decision has committed, the caller writes its markers, and then
//! reports that with [`Transactions::complete`].

mod end;
mod enlist;
mod init;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};

pub use end::{Protocol, Verdict};
pub use init::{Init, Settings};
use millrace_wire::batch::Stamp;
use millrace_wire::stored::{Stored, TransactionKey, TransactionValue};
use millrace_wire::{DecodeError, ErrorCode, Str};
use serde::{Deserialize, Serialize};
pub use transaction::{Place, Status, Transaction};

use crate::{Cap, Connection, Entry, Full, Usage};

/// One life of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Error(ErrorCode),
    /// The last transaction's markers are still being written. Ask again when they are.
    Busy,
    /// Ask again with a producer id that nobody has had.
    NeedsProducerId,
    /// See [`crate::Overtaken`].
    Overtaken,
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self::Error(code)
    }
}

/// The next state of one transactional id.
#[derive(Clone, Debug)]
pub struct Change {
    pub id: Str,
    /// `None` forgets the id.
    next: Option<Transaction>,
}

impl Change {
    pub fn to_entry(&self) -> Entry {
        let key = TransactionKey { transactional_id: self.id.clone() }.to_bytes().into();
        Entry { key, value: self.next.as_ref().map(|next| next.to_value().to_bytes().into()) }
    }

    pub fn from_entry(entry: &Entry) -> Result<Self, DecodeError> {
        let value = entry.value.as_ref().map(TransactionValue::from_bytes).transpose()?;
        let id = TransactionKey::from_bytes(&entry.key)?.transactional_id;
        Ok(Self { id, next: value.map(Transaction::from_value) })
    }
}

#[derive(Debug)]
pub struct Decision<R> {
    pub change: Option<Change>,
    pub reply: R,
}

impl<R> Decision<R> {
    fn unchanged(reply: R) -> Self {
        Self { change: None, reply }
    }

    fn change(id: &Str, next: Transaction, reply: R) -> Self {
        Self { change: Some(Change { id: id.detached(), next: Some(next) }), reply }
    }
}

#[derive(Default)]
pub struct Transactions {
    by_id: BTreeMap<Str, Transaction>,
    /// When each open transaction times out, in Unix milliseconds.
    timeouts: BTreeSet<(i64, Str)>,
    /// About the memory of all ids.
    bytes: usize,
}

impl Transactions {
    /// The change is in the log at `stamp`.
    pub fn apply(&mut self, Change { id, next }: Change, stamp: Stamp) {
        if let Some(at_ms) = self.by_id.get(&id).and_then(Transaction::timeout_at_ms) {
            self.timeouts.remove(&(at_ms, id.clone()));
        }
        self.bytes += next.as_ref().map_or(0, |next| next.size_bytes(&id));
        self.bytes -= self.by_id.get(&id).map_or(0, |before| before.size_bytes(&id));
        let Some(next) = next else {
            self.by_id.remove(&id);
            return;
        };
        self.timeouts.extend(next.timeout_at_ms().map(|at_ms| (at_ms, id.clone())));
        self.by_id.insert(id, Transaction { stamp, ..next });
    }

    pub fn usage(&self) -> Usage {
        Usage { count: self.by_id.len(), bytes: self.bytes }
    }

    /// Decides on a change that a client has asked for. The end of a transaction is never refused.
    pub fn admit(&self, change: &Change, cap: &Cap, elsewhere: Usage) -> Result<(), Full> {
        let size = |it: &Transaction| it.size_bytes(&change.id);
        let (before, after) =
            (self.by_id.get(&change.id).map(size), change.next.as_ref().map(size));
        let growth = after.unwrap_or(0).saturating_sub(before.unwrap_or(0));
        cap.admit(self.usage() + elsewhere, before.is_none(), growth)
    }

    /// Call it after loading. Connections before `next` may hold requests for an earlier coordinator.
    pub fn resume(&mut self, next: Connection) {
        self.by_id.values_mut().for_each(|transaction| transaction.connection = next);
    }

    pub fn get(&self, id: &str) -> Option<&Transaction> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Str, &Transaction)> {
        self.by_id.iter()
    }

    /// When to call [`Transactions::time_out`], in Unix milliseconds.
    pub fn next_timeout_ms(&self) -> Option<i64> {
        self.timeouts.first().map(|&(at_ms, _)| at_ms)
    }

    /// Forgets the ids that have had no transaction for long.
    pub fn expire(&self, settings: &Settings, now_ms: i64) -> Vec<Change> {
        let is_idle = |it: &Transaction| {
            it.status.is_at_rest() && it.updated_ms + settings.id_expiry_ms <= now_ms
        };
        let idle = self.by_id.iter().filter(|(_, it)| is_idle(it));
        idle.map(|(id, _)| Change { id: id.clone(), next: None }).collect()
    }

    /// The transaction of a producer that has not been fenced.
    fn of(&self, id: &str, producer: Producer) -> Result<&Transaction, ErrorCode> {
        let found = self.by_id.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        if found.successor() == producer {
            Ok(found)
        } else if found.has_had(producer.id) {
            Err(ErrorCode::PRODUCER_FENCED)
        } else {
            Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
        }
    }
}
