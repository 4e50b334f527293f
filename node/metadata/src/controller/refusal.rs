//! Why the controller turned a request down.

use serde::{Deserialize, Serialize};

/// Sent by position: new variants go at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    InvalidRequest,
    InvalidTopic,
    InvalidPartitions,
    InvalidReplicationFactor,
    InvalidAssignment,
    InvalidConfig,
    OverLimit,
    TopicExists,
    UnknownTopicOrPartition,
    UnknownTopicId,
    UnknownBroker,
    DeletionDisabled,
    ElectionNotNeeded,
    PreferredLeaderUnavailable,
    NoEligibleLeader,
    NoReassignment,
    BadCredential,
    NoCredential,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
}

pub type Outcome<T> = Result<T, Refusal>;

impl Reason {
    pub fn because(self, message: impl ToString) -> Refusal {
        Refusal { reason: self, message: message.to_string() }
    }
}
