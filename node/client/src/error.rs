//! How a call to a broker fails.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use millrace_wire::{ApiKey, DecodeError, EncodeError, ErrorCode};

use crate::{Address, ConfigError};

/// A failure, with the broker that it concerns. One failure may end many calls, so it is `Clone`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{address}: {cause}")]
pub struct Error {
    pub address: Address,
    pub cause: Cause,
}

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    #[error("cannot connect: {0}")]
    Connect(Arc<io::Error>),
    #[error(transparent)]
    Setting(ConfigError),
    #[error("TLS has failed: {0}")]
    Tls(String),
    /// The broker has not kept to SASL. One that refuses the user answers with an error code.
    #[error("cannot log in: {0}")]
    Login(&'static str),
    #[error("the connection broke: {0}")]
    Broken(Arc<io::Error>),
    #[error("the broker closed the connection")]
    Closed,
    #[error("no answer to {} within {after:?}", api.name())]
    TimedOut { api: ApiKey, after: Duration },
    #[error("a response claims {size} bytes, and the limit is {limit}; is this a Kafka listener?")]
    FrameSize { size: i32, limit: usize },
    #[error("a response does not belong to the next request")]
    OutOfStep,
    #[error("the broker serves no version of {} that this client speaks", .0.name())]
    Unsupported(ApiKey),
    #[error("cannot encode the request: {0}")]
    Encode(Arc<EncodeError>),
    #[error("cannot decode the response: {0}")]
    Decode(Arc<DecodeError>),
    #[error("the response says nothing about {0}")]
    Omitted(String),
    /// The broker answered with one of Kafka's errors.
    #[error("{subject}: {code}{}", message.as_ref().map(|text| format!(": {text}")).unwrap_or_default())]
    Refused { subject: String, code: ErrorCode, message: Option<String> },
}

impl Error {
    pub(crate) fn refused(
        address: &Address,
        subject: impl ToString,
        code: ErrorCode,
        message: Option<&str>,
    ) -> Self {
        let message = message.filter(|text| !text.is_empty()).map(String::from);
        Self {
            address: address.clone(),
            cause: Cause::Refused { subject: subject.to_string(), code, message },
        }
    }

    /// Kafka's error, if the broker answered with one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self.cause {
            Cause::Refused { code, .. } => Some(code),
            _ => None,
        }
    }

    /// Whether the same call may succeed later. It may also have taken effect already.
    pub fn is_retriable(&self) -> bool {
        match self.cause {
            Cause::Connect(_) | Cause::Broken(_) | Cause::Closed | Cause::TimedOut { .. } => true,
            Cause::Refused { code, .. } => {
                code.is_retriable() || code == ErrorCode::BROKER_NOT_AVAILABLE
            }
            _ => false,
        }
    }
}
