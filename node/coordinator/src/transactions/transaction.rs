//! What is known of one transactional id, and its record in Kafka's format.

use std::collections::BTreeSet;

use millrace_wire::Str;
use millrace_wire::batch::Stamp;
use millrace_wire::stored::{PartitionsByName, TransactionValue};

use super::{Producer, Refusal};
use crate::Connection;

/// A topic's name and a partition.
pub type Place = (Str, i32);

/// The highest epoch that a producer is given. The one above it is kept for fencing it.
pub(super) const EPOCH_MAX: i16 = i16::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Empty,
    Ongoing,
    /// Decided, and its markers are being written.
    Ending {
        commit: bool,
    },
    Ended {
        commit: bool,
    },
}

impl Status {
    /// In the order of their stored numbers.
    pub const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::Ending { commit: true },
        Self::Ending { commit: false },
        Self::Ended { commit: true },
        Self::Ended { commit: false },
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::Ending { commit: true } => "PrepareCommit",
            Self::Ending { commit: false } => "PrepareAbort",
            Self::Ended { commit: true } => "CompleteCommit",
            Self::Ended { commit: false } => "CompleteAbort",
        }
    }

    pub(super) fn is_at_rest(self) -> bool {
        matches!(self, Self::Empty | Self::Ended { .. })
    }
}

#[derive(Clone, Debug)]
pub struct Transaction {
    /// While it is ending, the name that its markers go under.
    pub producer: Producer,
    /// Who the living producer was before the last step, which it may not have heard of.
    pub(super) previous: Option<Producer>,
    /// The id that takes over after this transaction, because the epochs have run out.
    pub(super) next_id: Option<i64>,
    pub timeout_ms: i32,
    pub status: Status,
    pub partitions: BTreeSet<Place>,
    /// Of the latest transaction, or -1.
    pub started_ms: i64,
    pub(super) updated_ms: i64,
    /// Of its latest record.
    pub stamp: Stamp,
    /// The latest that a request with an effect came on. It is not stored.
    pub(super) connection: Connection,
}

impl Transaction {
    /// Who may act next.
    pub(super) fn successor(&self) -> Producer {
        self.next_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    /// About its memory, as an entry of maps whose nodes may be half empty.
    pub(super) fn size_bytes(&self, id: &str) -> usize {
        let places = self.partitions.iter().map(|(topic, _)| 3 * size_of::<Place>() + topic.len());
        2 * size_of::<(Str, Self)>() + id.len() + places.sum::<usize>()
    }

    pub(super) fn has_had(&self, id: i64) -> bool {
        self.producer.id == id || self.previous.is_some_and(|it| it.id == id)
    }

    pub(super) fn timeout_at_ms(&self) -> Option<i64> {
        (self.status == Status::Ongoing).then(|| self.started_ms + i64::from(self.timeout_ms))
    }

    /// In the old protocol nothing in a request says which transaction it is for (KAFKA-17754). But
    /// a client gives up on a request only by giving up on its connection.
    pub(super) fn check_order(
        &self,
        connection: Option<Connection>,
    ) -> Result<Connection, Refusal> {
        match connection {
            Some(connection) if connection < self.connection => Err(Refusal::Overtaken),
            connection => Ok(connection.unwrap_or(self.connection)),
        }
    }

    pub fn topics(&self) -> Vec<PartitionsByName> {
        let mut topics: Vec<PartitionsByName> = Vec::new();
        for (topic, index) in &self.partitions {
            match topics.last_mut() {
                Some(last) if last.topic == *topic => last.partitions.push(*index),
                _ => {
                    topics.push(PartitionsByName { topic: topic.clone(), partitions: vec![*index] })
                }
            }
        }
        topics
    }

    pub(super) fn to_value(&self) -> TransactionValue {
        let status = Status::ALL.iter().position(|&status| status == self.status);
        TransactionValue {
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            timeout_ms: self.timeout_ms,
            status: status.expect("all are listed") as i8,
            partitions: (self.status != Status::Empty).then(|| self.topics()),
            updated_ms: self.updated_ms,
            started_ms: self.started_ms,
            previous_producer_id: self.previous.map_or(-1, |it| it.id),
            previous_producer_epoch: self.previous.map_or(-1, |it| it.epoch),
            next_producer_id: self.next_id.unwrap_or(-1),
        }
    }

    pub(super) fn from_value(value: TransactionValue) -> Self {
        let places = |it: PartitionsByName| {
            it.partitions.into_iter().map(move |index| (it.topic.clone(), index))
        };
        let previous =
            Producer { id: value.previous_producer_id, epoch: value.previous_producer_epoch };
        Self {
            producer: Producer { id: value.producer_id, epoch: value.producer_epoch },
            previous: (previous.id >= 0).then_some(previous),
            next_id: (value.next_producer_id >= 0).then_some(value.next_producer_id),
            timeout_ms: value.timeout_ms,
            status: Status::ALL.get(value.status as usize).copied().unwrap_or(Status::Empty),
            partitions: value.partitions.into_iter().flatten().flat_map(places).collect(),
            started_ms: value.started_ms,
            updated_ms: value.updated_ms,
            stamp: Stamp::default(),
            connection: Connection::default(),
        }
    }
}
