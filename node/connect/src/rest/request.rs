//! Reads the parts of a request, and refuses one in Connect's words.

use std::convert::Infallible;
use std::fmt::Display;

use axum::Json;
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use millrace_data::config::Problems;
use percent_encoding::percent_decode_str;
use serde_json::json;

use crate::DefinitionError;
use crate::herder::PenError;
use crate::store::StoreError;

pub(super) type Reply<T = Json<serde_json::Value>> = Result<T, Refusal>;

#[derive(Clone, Debug)]
pub(super) enum Refusal {
    Error(StatusCode, String),
    /// Nothing has been done, and another worker must do it.
    Elsewhere(Addressee),
}

#[derive(Clone, Debug)]
pub(super) enum Addressee {
    Leader,
    /// `None` while the task is between workers.
    Owner(Option<String>),
}

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl Display) -> Self {
        Self::Error(status, message.to_string())
    }

    pub(super) fn of(status: StatusCode) -> Self {
        Self::new(status, format!("HTTP {status}"))
    }

    pub(super) fn bad(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn missing(what: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("{what:.300} not found"))
    }

    pub(super) fn unable(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Error(status, message) => {
                (status, Json(json!({"error_code": status.as_u16(), "message": message})))
                    .into_response()
            }
            Self::Elsewhere(addressee) => {
                (StatusCode::MISDIRECTED_REQUEST, axum::Extension(addressee)).into_response()
            }
        }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::unable(error)
    }
}

impl From<PenError> for Refusal {
    fn from(error: PenError) -> Self {
        match error {
            PenError::NotLeader => Self::Elsewhere(Addressee::Leader),
            PenError::Store(error) => {
                Self::unable(format!("the change may not have been stored: {error}"))
            }
        }
    }
}

impl From<Problems> for Refusal {
    fn from(Problems(all): Problems) -> Self {
        let lines: String = all.iter().map(|problem| format!("\n{problem}")).collect();
        let count = all.len();
        Self::bad(format!(
            "Connector configuration is invalid and contains the following {count} error(s):{lines}"
        ))
    }
}

impl From<DefinitionError> for Refusal {
    fn from(error: DefinitionError) -> Self {
        match error {
            DefinitionError::Values(problems) => problems.into(),
            error => Self::bad(error),
        }
    }
}

/// A body may be a file as it was saved, in any encoding that a file may have.
pub(super) fn text(body: &Bytes) -> Reply<String> {
    millrace_properties::text_of(&body[..]).map_err(Refusal::bad)
}

/// The first parameter of the path, and the second if there is one.
pub(super) struct Names(pub(super) String, pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for Names {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let found = RawPathParams::from_request_parts(parts, state).await.map_err(Refusal::bad)?;
        let mut values = found.iter().map(|(_, value)| value.to_owned());
        Ok(Self(values.next().unwrap_or_default(), values.next().unwrap_or_default()))
    }
}

pub(super) struct Query(Vec<(String, String)>);

impl Query {
    pub(super) fn of(parts: &Parts) -> Self {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = parts.uri.query().into_iter().flat_map(|query| query.split('&'));
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Self(pairs.map(|(key, value)| (decode(key), decode(value))).collect())
    }

    pub(super) fn all(&self, key: &str) -> Vec<&str> {
        self.0.iter().filter(|(it, _)| it == key).map(|(_, value)| value.as_str()).collect()
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.all(key).first().map(|value| value.eq_ignore_ascii_case("true"))
    }
}

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(parts))
    }
}
