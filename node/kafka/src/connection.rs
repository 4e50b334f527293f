//! One client connection: requests take effect, and are answered, in the order that they came.
//!
//! Produce requests overlap, each appended as it arrives and answered when it has committed. Any
//! other request waits until those before it are answered.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use millrace_coordinator::Overtaken;
use millrace_coordinator::groups::Caller;
use millrace_wire::messages::fetch::FetchRequest;
use millrace_wire::messages::produce::ProduceRequest;
use millrace_wire::{
    ApiKey, DecodeError, EncodeError, Output, RequestHeader, decode_request, encode_response,
};
use tokio::net::TcpStream;
use tokio::net::tcp::WriteHalf;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::admission::Seat;
use crate::api;
use crate::api::fetch::Sessions;
use crate::api::produce::{Gaps, Produced};
use crate::frames::{FrameError, Frames};
use crate::server::Context;

/// With this many partitions' writes unanswered, the connection is not read.
const UNANSWERED_WRITES_MAX: usize = 4096;
/// With this much to send, the next request waits until it is sent.
const OUTPUT_BYTES_MAX: usize = 64 << 10;

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Close {
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("cannot decode a request: {0}")]
    Decode(#[from] DecodeError),
    #[error("cannot encode a response: {0}")]
    Encode(#[from] EncodeError),
    #[error("a write with acks=0 failed with {0}")]
    Unacknowledged(millrace_wire::ErrorCode),
    #[error(transparent)]
    Overtaken(#[from] Overtaken),
    #[error("it was idle")]
    Idle,
    #[error("the broker is stopping")]
    Stopping,
}

impl Close {
    fn is_clients_fault(&self) -> bool {
        !matches!(
            self,
            Self::Idle
                | Self::Stopping
                | Self::Overtaken(_)
                | Self::Frame(FrameError::Closed | FrameError::Io(_))
        )
    }
}

struct Connection<'a> {
    context: &'a Context,
    stopping: &'a CancellationToken,
    /// Each request adds its own client id and version.
    caller: Caller,
    frames: Frames<'a>,
    socket: WriteHalf<'a>,
    output: Output,
    unanswered: VecDeque<Produced>,
    unanswered_writes: usize,
    gaps: Gaps,
    sessions: Sessions,
}

pub(crate) async fn serve(
    mut stream: TcpStream,
    peer: SocketAddr,
    _seat: Seat,
    context: Arc<Context>,
    stopping: CancellationToken,
) {
    _ = stream.set_nodelay(true);
    let _counted = context.metrics.connection();
    let (reader, socket) = stream.split();
    let mut connection = Connection {
        context: &context,
        stopping: &stopping,
        caller: Caller {
            host: format!("/{}", peer.ip().to_canonical()).into(),
            connection: context.engine.accept_connection(),
            ..Default::default()
        },
        frames: Frames::new(reader, &context.budget, context.settings.frame_bytes_max),
        socket,
        output: Output::new(),
        unanswered: VecDeque::new(),
        unanswered_writes: 0,
        gaps: Gaps::default(),
        sessions: Sessions::default(),
    };
    let Err(close) = connection.run().await;
    if close.is_clients_fault() {
        context.metrics.bad_requests.inc();
        tracing::warn!(%peer, "closing a connection: {close}");
    } else {
        tracing::debug!(%peer, "closing a connection: {close}");
    }
    // The requests before the last one are still owed their answers.
    if !matches!(close, Close::Frame(FrameError::Io(_))) && connection.answer_writes().await.is_ok()
    {
        _ = connection.flush().await;
    }
}

impl Connection<'_> {
    async fn run(&mut self) -> Result<std::convert::Infallible, Close> {
        let idle_timeout = self.context.settings.idle_timeout;
        let mut stopping = pin!(self.stopping.cancelled());
        let mut active_at = Instant::now();
        // One timer, which is moved only to ring earlier, so that a request does not touch it.
        let mut alarm = pin!(sleep_until(active_at + idle_timeout));
        loop {
            while self.unanswered_writes < UNANSWERED_WRITES_MAX
                && let Some(frame) = self.frames.take()?
            {
                self.dispatch(frame.bytes).await?;
                drop(frame.room);
                active_at = Instant::now();
                if self.output.len() >= OUTPUT_BYTES_MAX {
                    self.flush().await?;
                }
            }
            self.flush().await?;

            let write_deadline = self.unanswered.front().map(|produced| produced.deadline);
            let deadline = write_deadline.into_iter().chain(self.frames.deadline()).min();
            let deadline = deadline.unwrap_or(active_at + idle_timeout);
            if deadline < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(deadline);
            }
            let has_room = self.unanswered_writes < UNANSWERED_WRITES_MAX;
            let oldest = poll_fn(|cx| match self.unanswered.front_mut() {
                Some(produced) => produced.poll_settled(Some(cx.waker())),
                None => Poll::Pending,
            });
            tokio::select! {
                biased;
                () = oldest => self.answer_settled_writes()?,
                () = &mut stopping => return Err(Close::Stopping),
                () = &mut alarm => self.check_deadlines(active_at + idle_timeout)?,
                filled = self.frames.fill(), if has_room => filled?,
            }
        }
    }

    fn check_deadlines(&mut self, idle_at: Instant) -> Result<(), Close> {
        let now = Instant::now();
        self.frames.check_arrival(now)?;
        match self.unanswered.front_mut() {
            Some(oldest) if oldest.deadline <= now => oldest.time_out(),
            None if idle_at <= now && self.frames.deadline().is_none() => return Err(Close::Idle),
            _ => {}
        }
        Ok(())
    }

    /// Every request passes here.
    async fn dispatch(&mut self, mut frame: Bytes) -> Result<(), Close> {
        let context = self.context;
        context.metrics.received_bytes.inc_by(frame.len() as u64);
        let header = RequestHeader::decode(&mut frame)?;
        context.metrics.request(header.api_key);
        let (version, elements_max) = (header.api_version, context.budget.elements_max());
        if header.api_key == ApiKey::Produce {
            let request: ProduceRequest = decode_request(frame, version, elements_max)?;
            let produced = api::produce::append(context, &mut self.gaps, &header, request).await;
            return self.queue(produced);
        }
        self.answer_writes().await?;
        self.flush().await?;
        if header.api_key != ApiKey::Fetch {
            return self.exchange(&header, frame).await;
        }
        let request: FetchRequest = decode_request(frame, version, elements_max)?;
        let response = tokio::select! {
            biased;
            response = api::fetch::answer(context, &mut self.sessions, version, request, self.stopping) => response,
            closed = self.frames.closed() => return Err(closed.into()),
        };
        Ok(encode_response::<FetchRequest>(
            &mut self.output,
            header.correlation_id,
            version,
            &response,
        )?)
    }

    async fn exchange(&mut self, header: &RequestHeader, body: Bytes) -> Result<(), Close> {
        let client_id = header.client_id.clone().unwrap_or_default();
        let caller = Caller { client_id, version: header.api_version, ..self.caller.clone() };
        // Boxed, so that a connection does not carry the state of every API.
        let answer = Box::pin(api::answer(self.context, &caller, header, body, &mut self.output));
        if !matches!(header.api_key, ApiKey::JoinGroup | ApiKey::SyncGroup) {
            return answer.await;
        }
        // These wait for other members, which can take minutes.
        tokio::select! {
            biased;
            answered = answer => answered,
            closed = self.frames.closed() => Err(closed.into()),
            () = self.stopping.cancelled() => Err(Close::Stopping),
        }
    }

    fn queue(&mut self, produced: Produced) -> Result<(), Close> {
        if !produced.wants_answer() {
            // Closing is the only way to tell such a producer to refresh its metadata.
            return produced.first_error().map_or(Ok(()), |code| Err(Close::Unacknowledged(code)));
        }
        self.unanswered_writes += produced.weight();
        self.unanswered.push_back(produced);
        if self.unanswered.len() == 1 { self.answer_settled_writes() } else { Ok(()) }
    }

    fn answer_settled_writes(&mut self) -> Result<(), Close> {
        let settled = |produced: &mut Produced| produced.poll_settled(None).is_ready();
        while let Some(produced) = self.unanswered.pop_front_if(settled) {
            self.unanswered_writes -= produced.weight();
            produced.answer(self.context, &mut self.output)?;
        }
        Ok(())
    }

    async fn answer_writes(&mut self) -> Result<(), Close> {
        while !self.unanswered.is_empty() {
            self.flush().await?;
            let oldest = &mut self.unanswered[0];
            let deadline = oldest.deadline;
            if timeout_at(deadline, poll_fn(|cx| oldest.poll_settled(Some(cx.waker()))))
                .await
                .is_err()
            {
                oldest.time_out();
            }
            self.answer_settled_writes()?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Close> {
        if self.output.is_empty() {
            return Ok(());
        }
        self.context.metrics.sent_bytes.inc_by(self.output.len() as u64);
        let patience = self.context.settings.idle_timeout;
        let sent =
            millrace_engine::transmit(self.socket.as_ref(), self.output.drain(), patience).await;
        Ok(sent.map_err(FrameError::Io)?)
    }
}
