//! One pipelined connection to one broker.

mod login;

use std::any::Any;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use login::Session;
use millrace_wire::messages::api_versions::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use millrace_wire::messages::fetch::FetchResponse;
use millrace_wire::messages::produce::ProduceResponse;
use millrace_wire::{
    ApiKey, Chunk, ErrorCode, Output, Request, Str, decode_response, encode_request,
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::socket::{self, Ending, Outgoing, Reply};
use crate::{Address, Cause, Error, Options};

/// Requests that wait to be written. It is short, so that a slow broker holds callers back.
const QUEUE_LENGTH_MAX: usize = 8;

/// A connection, whose clones share one socket. Any number of requests may be under way.
///
/// It never reconnects: after a failure, every call returns that failure.
#[derive(Clone)]
pub struct Connection {
    link: Arc<Link>,
    served: Arc<ApiVersionsResponse>,
    timeout: Duration,
}

struct Link {
    address: Address,
    client_id: String,
    requests: mpsc::Sender<Outgoing>,
    ending: Ending,
    next_correlation_id: AtomicI32,
    /// Set once the versions are known, if the connection has SASL.
    session: OnceLock<tokio::sync::Mutex<Session>>,
    /// Until then the broker reads nothing, so no timeout begins before.
    throttled_until: Mutex<Instant>,
}

/// A request that has its place in the connection's order. Dropping this ignores the answer.
pub struct Pending<R> {
    link: Arc<Link>,
    frame: oneshot::Receiver<Bytes>,
    version: i16,
    sent: Instant,
    timeout: Duration,
    request: PhantomData<fn() -> R>,
}

impl Connection {
    /// Connects, learns which versions the broker serves, and logs in.
    pub async fn connect(address: &Address, options: &Options) -> Result<Self, Error> {
        let stream = socket::open(address, options)
            .await
            .map_err(|cause| Error { address: address.clone(), cause })?;
        let (requests, queue) = mpsc::channel(QUEUE_LENGTH_MAX);
        let ending = Ending::default();
        tokio::spawn(socket::run(stream, queue, ending.clone(), options.frame_bytes_max));
        let link = Arc::new(Link {
            address: address.clone(),
            client_id: options.client_id.clone(),
            requests,
            ending,
            next_correlation_id: AtomicI32::new(0),
            session: OnceLock::new(),
            throttled_until: Mutex::new(Instant::now()),
        });
        let mut connection =
            Self { link, served: Arc::default(), timeout: options.connect_timeout };
        connection.served = connection.negotiate().await?.into();
        if options.security.protocol().has_sasl {
            let session = Session { security: options.security.clone(), due: Some(Instant::now()) };
            _ = connection.link.session.set(session.into());
            connection.keep_session().await?;
        }
        Ok(connection.with_timeout(options.request_timeout))
    }

    async fn negotiate(&self) -> Result<ApiVersionsResponse, Error> {
        let request = ApiVersionsRequest {
            client_software_name: Str::from_static("millrace"),
            client_software_version: Str::from_static(env!("CARGO_PKG_VERSION")),
        };
        let mut response = self.send_at(*ApiVersionsRequest::VERSIONS.end(), &request).await?;
        if response.error_code == ErrorCode::UNSUPPORTED_VERSION {
            // The refusal names the versions that would do, except from the oldest brokers.
            let version = newest::<ApiVersionsRequest>(&response.api_keys).unwrap_or(0);
            response = self.send_at(version, &request).await?;
        }
        self.check(|| "ApiVersions".into(), response.error_code, None)?;
        Ok(response)
    }

    /// The same connection, with another deadline for the requests sent through this handle.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub fn address(&self) -> &Address {
        &self.link.address
    }

    pub fn is_closed(&self) -> bool {
        self.link.ending.cause().is_some()
    }

    /// The versions of an API that the broker advertises.
    pub fn served(&self, api: ApiKey) -> Option<RangeInclusive<i16>> {
        let served = self.served.api_keys.iter().find(|it| it.api_key == api.code())?;
        Some(served.min_version..=served.max_version)
    }

    /// The level at which the cluster has one of Kafka's features, or 0.
    pub fn feature(&self, name: &str) -> i16 {
        let feature = self.served.finalized_features.iter().find(|it| it.name == name);
        feature.map_or(0, |it| it.max_version_level)
    }

    /// The newest version that both sides speak.
    pub fn version<R: Request>(&self) -> Result<i16, Error> {
        newest::<R>(&self.served.api_keys)
            .ok_or_else(|| self.link.error(Cause::Unsupported(R::KEY)))
    }

    /// Sends a request in the newest version that both sides speak, and waits for its answer.
    pub async fn send<R: Request>(&self, request: &R) -> Result<R::Response, Error> {
        self.send_at(self.version::<R>()?, request).await
    }

    /// Like [`Self::send`], in a chosen version, whether or not the broker advertises it.
    pub async fn send_at<R: Request>(
        &self,
        version: i16,
        request: &R,
    ) -> Result<R::Response, Error> {
        self.enqueue(version, request).await?.response().await
    }

    /// Sends a request ahead of all that are enqueued later, without waiting for its answer.
    pub async fn enqueue<R: Request>(
        &self,
        version: i16,
        request: &R,
    ) -> Result<Pending<R>, Error> {
        let _session = self.keep_session().await?;
        self.submit(version, request, Reply::response).await
    }

    /// Writes a request that gets no answer, which is a Produce with `acks=0`.
    pub async fn send_unanswered<R: Request>(
        &self,
        version: i16,
        request: &R,
    ) -> Result<(), Error> {
        let _session = self.keep_session().await?;
        let mut pending = self.submit(version, request, |_, done| Reply::Written(done)).await?;
        pending.frame().await.map(drop)
    }

    async fn submit<R: Request>(
        &self,
        version: i16,
        request: &R,
        reply: impl FnOnce(i32, oneshot::Sender<Bytes>) -> Reply,
    ) -> Result<Pending<R>, Error> {
        let (link, timeout, sent) = (self.link.clone(), self.timeout, Instant::now());
        let correlation_id = link.next_correlation_id.fetch_add(1, Ordering::Relaxed) & i32::MAX;
        let mut output = Output::new();
        encode_request(&mut output, correlation_id, version, Some(&link.client_id), request)
            .map_err(|error| link.error(Cause::Encode(Arc::new(error))))?;
        let chunks = output.drain().map(|chunk| match chunk {
            Chunk::Bytes(bytes) => Ok(bytes),
            Chunk::File(range) => range.read(),
        });
        let chunks = chunks
            .collect::<Result<_, _>>()
            .map_err(|error| link.error(Cause::Broken(Arc::new(error))))?;
        let (answer, frame) = oneshot::channel();
        let queued = link.requests.send(Outgoing { chunks, reply: reply(correlation_id, answer) });
        link.within(R::KEY, sent, timeout, queued).await?;
        Ok(Pending { link, frame, version, sent, timeout, request: PhantomData })
    }

    pub(crate) fn omitted(&self, subject: impl ToString) -> Error {
        self.link.error(Cause::Omitted(subject.to_string()))
    }

    /// Turns one of Kafka's error codes into an error that names this broker and the `subject`.
    pub(crate) fn check(
        &self,
        subject: impl FnOnce() -> String,
        code: ErrorCode,
        message: Option<&Str>,
    ) -> Result<(), Error> {
        if code.is_ok() {
            return Ok(());
        }
        Err(Error::refused(self.address(), subject(), code, message.map(Str::as_str)))
    }
}

impl<R: Request> Pending<R> {
    pub async fn response(mut self) -> Result<R::Response, Error> {
        match decode_response::<R>(self.frame().await?, self.version) {
            Ok((_, response)) => {
                self.link.note_throttle(&response);
                Ok(response)
            }
            Err(error) => Err(self.link.error(Cause::Decode(Arc::new(error)))),
        }
    }

    async fn frame(&mut self) -> Result<Bytes, Error> {
        self.link.within(R::KEY, self.sent, self.timeout, &mut self.frame).await
    }
}

impl Link {
    fn error(&self, cause: Cause) -> Error {
        Error { address: self.address.clone(), cause }
    }

    fn note_throttle(&self, response: &dyn Any) {
        let produced = response.downcast_ref().map(|it: &ProduceResponse| it.throttle_time_ms);
        let fetched = response.downcast_ref().map(|it: &FetchResponse| it.throttle_time_ms);
        if let Some(millis @ 1..) = produced.or(fetched) {
            *self.throttled_until.lock() = Instant::now() + Duration::from_millis(millis as u64);
        }
    }

    /// Waits on one of the socket task's channels, which fail only once the connection has ended.
    async fn within<T, E>(
        &self,
        api: ApiKey,
        mut start: Instant,
        after: Duration,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        let mut step = pin!(step);
        let outcome = loop {
            let Some(deadline) = start.checked_add(after) else { break Ok(step.await) };
            match timeout_at(deadline, &mut step).await {
                Err(_) if *self.throttled_until.lock() > start => {
                    start = *self.throttled_until.lock()
                }
                outcome => break outcome,
            }
        };
        match outcome {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(_)) => {}
            Err(_) => self.ending.end(Cause::TimedOut { api, after }),
        }
        Err(self.error(self.ending.cause().unwrap_or(Cause::Closed)))
    }
}

fn newest<R: Request>(served: &[ApiVersion]) -> Option<i16> {
    let served = served.iter().find(|it| it.api_key == R::KEY.code())?;
    let version = served.max_version.min(*R::VERSIONS.end());
    (version >= served.min_version && R::VERSIONS.contains(&version)).then_some(version)
}
