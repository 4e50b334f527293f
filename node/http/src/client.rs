//! Calls a server that speaks JSON, on a new connection each time.

use std::error::Error;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use axum::http::uri::Authority;
use axum::http::{Method, Request, StatusCode, Uri, header};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;

const ANSWER_BYTES_MAX: usize = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes a name fit to be one segment of a path.
pub fn escape(name: &str) -> impl fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, RESERVED)
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected http://HOST:PORT, not {0:.100?}")]
pub struct UrlError(String);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The request was not sent.
    #[error("cannot connect to {0}: {1}")]
    Connect(Server, std::io::Error),
    #[error("{0} gave no answer within {1:?}")]
    TimedOut(Server, Duration),
    #[error("the exchange with {0} failed: {1}")]
    Broken(Server, Box<dyn Error + Send + Sync>),
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Answer {
    /// Null if the body is empty, or no JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// What an error of Kafka Connect's REST API says, or else the status.
    pub fn complaint(&self) -> String {
        self.json()["message"].as_str().map_or_else(|| self.status.to_string(), String::from)
    }
}

/// It is written as `http://HOST:PORT`, or without the scheme.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server(Authority);

impl FromStr for Server {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let fits = |url: &Uri| {
            matches!(url.scheme_str(), None | Some("http")) && matches!(url.path(), "" | "/")
        };
        let authority =
            text.trim().parse().ok().filter(fits).and_then(|it| it.into_parts().authority);
        let is_plain = |it: &Authority| {
            !it.host().is_empty() && (it.as_str() == it.host() || it.port_u16().is_some())
        };
        let authority = authority.filter(|it| is_plain(it) && !it.as_str().contains('@'));
        authority.map(Self).ok_or_else(|| UrlError(text.into()))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}", self.0)
    }
}

impl Server {
    /// `path` begins with a slash, and may have a query. `body` is JSON, or empty.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        body: impl Into<Bytes>,
        patience: Duration,
    ) -> Result<Answer, CallError> {
        let address = (self.0.host().trim_matches(['[', ']']), self.0.port_u16().unwrap_or(80));
        let socket = timeout(patience.min(CONNECT_TIMEOUT), TcpStream::connect(address)).await;
        let socket = socket.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let socket = socket.map_err(|cause| CallError::Connect(self.clone(), cause))?;
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, self.0.as_str())
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::CONNECTION, "close")
            .body(Full::new(body.into()));
        let exchange = async {
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
            let answer = async move {
                let (head, body) = sender.send_request(request?).await?.into_parts();
                let body = Limited::new(body, ANSWER_BYTES_MAX).collect().await?.to_bytes();
                Ok(Answer { status: head.status, body })
            };
            tokio::join!(answer, connection).0
        };
        match timeout(patience, exchange).await {
            Ok(answer) => answer.map_err(|cause| CallError::Broken(self.clone(), cause)),
            Err(_) => Err(CallError::TimedOut(self.clone(), patience)),
        }
    }
}
