//! What a consumer hands to its caller.

use bytes::Bytes;
use millrace_wire::Str;
use millrace_wire::batch::BatchError;

use crate::{Error, TopicPartition};

/// Its parts share the memory of the response that brought them. Copy what is to be kept for long.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    pub topic: Str,
    pub partition: i32,
    pub offset: i64,
    /// Milliseconds since 1970.
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// In the producer's order. A key may come more than once.
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    Record(Record),
    /// The group has added these. None of their records has come yet, so there is time to seek.
    Assigned(Vec<TopicPartition>),
    /// The group takes these away at the next call of `recv`. Finish their work and commit first.
    Revoking(Vec<TopicPartition>),
    /// Others may have these already, and it is too late to commit.
    Lost(Vec<TopicPartition>),
    /// There is nothing more to read for now. It comes only with `enable.partition.eof`.
    End(TopicPartition, i64),
    /// The records from `to` on, which were read, are no longer in the log. Reading goes on there.
    Truncated {
        partition: TopicPartition,
        from: i64,
        to: i64,
    },
    /// The partition does not have this offset, most often because of retention. Reading goes on
    /// where `auto.offset.reset` says.
    OutOfRange(TopicPartition, i64),
    /// Something has kept failing for seconds. The consumer goes on trying.
    Retrying(Error),
}

/// A partition that fails is paused. Seek if need be, and resume it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConsumeError {
    #[error("partition {0} has no valid position, and auto.offset.reset is none")]
    NoPosition(TopicPartition),
    #[error(
        "partition {partition} was cut back from offset {from} to {to}, and auto.offset.reset is none"
    )]
    Truncated { partition: TopicPartition, from: i64, to: i64 },
    #[error("partition {partition} cannot be read at offset {offset}: {cause}")]
    Unreadable { partition: TopicPartition, offset: i64, cause: BatchError },
    #[error("{1}")]
    Refused(TopicPartition, Box<Error>),
    /// The consumer is no longer in its group. It may subscribe again.
    #[error(transparent)]
    Group(Error),
    #[error(transparent)]
    Commit(Error),
    /// The call does not fit the consumer's state, and has changed nothing.
    #[error("{0}")]
    Misuse(&'static str),
}
