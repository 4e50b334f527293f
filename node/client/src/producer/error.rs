//! How a send or a transaction fails.

use std::sync::Arc;
use std::time::Duration;

use millrace_wire::ErrorCode;

use crate::Error;

/// A record was not written, or is not known to be. It is `Clone` because a batch fails as a whole.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    #[error("the record takes up to {bytes} bytes, and {key} is {limit}")]
    TooLarge { bytes: usize, key: &'static str, limit: usize },
    #[error("topic {topic} has {partitions} partitions, so there is no partition {partition}")]
    NoSuchPartition { topic: String, partition: i32, partitions: usize },
    #[error("waited {after:?} (max.block.ms) for {awaited}{}", because(cause))]
    Blocked { after: Duration, awaited: &'static str, cause: Option<Arc<Error>> },
    /// The record may have been written all the same.
    #[error("no acknowledgement within {after:?} (delivery.timeout.ms){}", because(cause))]
    Expired { after: Duration, cause: Option<Arc<Error>> },
    #[error(transparent)]
    Refused(Arc<Error>),
    #[error("cannot make a batch: {0}")]
    Batch(String),
    /// The record may have been written all the same.
    #[error("the producer was closed")]
    Closed,
    #[error("the transaction was aborted")]
    Aborted,
    #[error("a producer with a transactional.id sends only within a transaction")]
    NoTransaction,
    #[error(transparent)]
    Transaction(Arc<TransactionError>),
}

fn because(cause: &Option<Arc<Error>>) -> String {
    cause.as_ref().map(|cause| format!("; the last failure was {cause}")).unwrap_or_default()
}

impl SendError {
    /// Kafka's error, if a broker's answer is behind this one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(cause)
            | Self::Blocked { cause: Some(cause), .. }
            | Self::Expired { cause: Some(cause), .. } => cause.code(),
            _ => None,
        }
    }
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Self::Refused(Arc::new(error))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransactionError {
    /// The transaction cannot commit. Abort it, and the producer can begin another.
    #[error("the transaction must be aborted: {0}")]
    Abortable(SendError),
    /// The producer can do no more, as when another has taken its `transactional.id`.
    #[error("the producer cannot go on: {0}")]
    Fatal(SendError),
    /// No coordinator has answered, so the outcome is open. Make the same call again.
    #[error("the coordinator has not answered: {0}")]
    Unanswered(Error),
    /// The call does not fit the producer's state, and has changed nothing.
    #[error("{0}")]
    Misuse(&'static str),
}

impl TransactionError {
    /// What a failure within a transaction means for it.
    pub(super) fn of(error: SendError) -> Self {
        match error.code() {
            Some(
                ErrorCode::PRODUCER_FENCED
                | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
                | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
                | ErrorCode::INVALID_PRODUCER_ID_MAPPING
                | ErrorCode::FENCED_INSTANCE_ID
                | ErrorCode::UNSUPPORTED_VERSION,
            ) => Self::Fatal(error),
            _ => Self::Abortable(error),
        }
    }
}

impl From<TransactionError> for SendError {
    fn from(error: TransactionError) -> Self {
        Self::Transaction(Arc::new(error))
    }
}
