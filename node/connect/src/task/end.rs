//! Tells the faults that end a task from those that only interrupt it.

use std::fmt::Display;

use millrace_client::ErrorCode;
use millrace_client::consumer::ConsumeError;
use millrace_client::producer::{SendError, TransactionError};
use millrace_data::config::Problems;

use crate::connector::Failure;
use crate::store::StoreError;

/// Why a task has ended unasked.
#[derive(Clone, Debug)]
pub(crate) enum End {
    /// It stays so until it is restarted.
    Failed(String),
    /// The brokers are out of reach, or have shut it out. It can start again from its offsets.
    Interrupted(String),
}

impl End {
    fn of(is_passing: bool, cause: impl Display) -> Self {
        if is_passing {
            Self::Interrupted(cause.to_string())
        } else {
            Self::Failed(cause.to_string())
        }
    }

    pub(crate) fn into_cause(self) -> String {
        let (Self::Failed(cause) | Self::Interrupted(cause)) = self;
        cause
    }
}

fn is_passing(error: &SendError) -> bool {
    match error {
        SendError::Blocked { .. } | SendError::Expired { .. } | SendError::Aborted => true,
        SendError::Transaction(error) => is_passing_in_transaction(error),
        SendError::Refused(error) => error.is_retriable() || is_shut_out(error),
        _ => false,
    }
}

fn is_passing_in_transaction(error: &TransactionError) -> bool {
    match error {
        TransactionError::Abortable(error) | TransactionError::Fatal(error) => is_passing(error),
        error => matches!(error, TransactionError::Unanswered(_)),
    }
}

fn is_shut_out(error: &millrace_client::Error) -> bool {
    matches!(
        error.code().unwrap_or_default(),
        ErrorCode::PRODUCER_FENCED
            | ErrorCode::INVALID_PRODUCER_EPOCH
            | ErrorCode::INVALID_PRODUCER_ID_MAPPING
            | ErrorCode::INVALID_TXN_STATE
            | ErrorCode::TRANSACTION_ABORTABLE
            | ErrorCode::UNKNOWN_PRODUCER_ID
            | ErrorCode::FENCED_INSTANCE_ID
            | ErrorCode::UNRELEASED_INSTANCE_ID
    )
}

macro_rules! ends_a_task {
    ($($kind:ty: $is_passing:expr;)*) => {$(
        impl From<$kind> for End {
            fn from(error: $kind) -> Self {
                let is_passing: fn(&$kind) -> bool = $is_passing;
                Self::of(is_passing(&error), error)
            }
        }
    )*};
}

ends_a_task! {
    Failure: |_| false;
    Problems: |_| false;
    millrace_client::ConfigError: |_| false;
    millrace_client::Error: |it| it.is_retriable();
    SendError: is_passing;
    TransactionError: is_passing_in_transaction;
    StoreError: |it| !it.is_lasting();
    ConsumeError: |it| matches!(it, ConsumeError::Group(it) if it.is_retriable() || is_shut_out(it));
}
