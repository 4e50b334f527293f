//! The task behind a connection: writes requests in order, and hands each response to its caller.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use millrace_security::{Reader, Socket, Writer, tls};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use crate::{Address, Cause, Options};

/// Beyond this many unanswered requests, callers wait.
const IN_FLIGHT_MAX: usize = 1024;
/// A frame's claimed size is trusted this far; memory for more is taken as it arrives.
const READ_AHEAD_BYTES_MAX: usize = 1 << 20;
const TLS_ALERT: [u8; 2] = [0x15, 0x03];

pub(crate) struct Outgoing {
    pub chunks: Vec<Bytes>,
    pub reply: Reply,
}

pub(crate) enum Reply {
    Response(Waiter),
    /// The broker will not answer, so the caller only learns that the request was written.
    Written(oneshot::Sender<Bytes>),
}

impl Reply {
    pub(crate) fn response(correlation_id: i32, frame: oneshot::Sender<Bytes>) -> Self {
        Self::Response(Waiter { correlation_id, frame })
    }
}

pub(crate) struct Waiter {
    pub correlation_id: i32,
    pub frame: oneshot::Sender<Bytes>,
}

/// Why the connection ended, once it has. Whoever sets it first ends the connection.
#[derive(Clone, Default)]
pub(crate) struct Ending(watch::Sender<Option<Cause>>);

impl Ending {
    pub(crate) fn end(&self, cause: Cause) {
        self.0.send_modify(|first| _ = first.get_or_insert(cause));
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        self.0.borrow().clone()
    }
}

/// Connects, with TLS if the options ask for it.
pub(crate) async fn open(address: &Address, options: &Options) -> Result<Socket, Cause> {
    let failed = |error| Cause::Connect(Arc::new(error));
    let connector = options.security.connector().map_err(|it| Cause::Setting(it.into()))?;
    let stream = reach(address, options.connect_timeout).await.map_err(failed)?;
    let Some(connector) = connector else { return Ok(stream.into()) };
    let secured = timeout(options.connect_timeout, connector.connect(stream, &address.host)).await;
    secured.map_err(|elapsed| failed(elapsed.into()))?.map_err(|error| match tls::fault(&error) {
        Some(fault) => Cause::Tls(fault),
        None => failed(io::Error::new(
            error.kind(),
            format!("{error} in the handshake; does this listener speak TLS?"),
        )),
    })
}

/// Looks up the name, and tries each of its addresses.
async fn reach(address: &Address, limit: Duration) -> io::Result<TcpStream> {
    let candidates = timeout(limit, lookup_host((address.host.as_str(), address.port))).await??;
    let mut failure = io::Error::new(io::ErrorKind::NotFound, "the name has no address");
    for candidate in candidates {
        match timeout(limit, TcpStream::connect(candidate)).await {
            Ok(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
            Ok(Err(error)) => failure = error,
            Err(elapsed) => failure = elapsed.into(),
        }
    }
    Err(failure)
}

/// Runs until the connection ends, or nobody is left to send on it or to wait for it.
pub(crate) async fn run(
    mut stream: Socket,
    mut requests: mpsc::Receiver<Outgoing>,
    ending: Ending,
    frame_bytes_max: usize,
) {
    let (reader, writer) = stream.split();
    let (expect, mut expected) = mpsc::channel(IN_FLIGHT_MAX);
    let mut ended = ending.0.subscribe();
    // Both queues outlive this, so that a caller who finds one closed also finds the cause.
    let cause = tokio::select! {
        written = write(writer, &mut requests, &expect) => written.err().map_or(Cause::Closed, broken),
        cause = read(reader, &mut expected, frame_bytes_max, &ending) => cause,
        _ = ended.wait_for(Option::is_some) => return,
    };
    ending.end(cause);
}

async fn write(
    writer: Writer<'_>,
    requests: &mut mpsc::Receiver<Outgoing>,
    expect: &mpsc::Sender<Waiter>,
) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some(Outgoing { chunks, reply }) = requests.recv().await {
        let written = match reply {
            Reply::Response(waiter) => {
                // The answers that make room cannot come while their requests are in the buffer.
                if expect.capacity() == 0 {
                    writer.flush().await?;
                }
                let _ = expect.send(waiter).await;
                None
            }
            Reply::Written(written) => Some(written),
        };
        for chunk in chunks {
            writer.write_all(&chunk).await?;
        }
        if requests.is_empty() || written.is_some() {
            writer.flush().await?;
        }
        if let Some(written) = written {
            let _ = written.send(Bytes::new());
        }
    }
    Ok(())
}

async fn read(
    reader: Reader<'_>,
    expected: &mut mpsc::Receiver<Waiter>,
    limit: usize,
    ending: &Ending,
) -> Cause {
    let mut reader = BufReader::new(reader);
    loop {
        let frame = match read_frame(&mut reader, limit).await {
            Ok(frame) => frame,
            Err(cause) => return cause,
        };
        match expected.try_recv() {
            Ok(waiter) if frame.starts_with(&waiter.correlation_id.to_be_bytes()) => {
                let _ = waiter.frame.send(frame);
            }
            _stranded => {
                ending.end(Cause::OutOfStep);
                return Cause::OutOfStep;
            }
        }
    }
}

async fn read_frame(reader: &mut BufReader<Reader<'_>>, limit: usize) -> Result<Bytes, Cause> {
    let claimed = reader.read_i32().await.map_err(broken)?;
    if claimed.to_be_bytes().starts_with(&TLS_ALERT) {
        return Err(Cause::Tls(
            "the listener needs it: set security.protocol to SSL or SASL_SSL".into(),
        ));
    }
    let size = usize::try_from(claimed).ok().filter(|&size| size <= limit);
    let size = size.ok_or(Cause::FrameSize { size: claimed, limit })?;
    let mut frame = BytesMut::new();
    while frame.len() < size {
        let missing = size - frame.len();
        frame.reserve(missing.min(READ_AHEAD_BYTES_MAX));
        if reader.read_buf(&mut (&mut frame).limit(missing)).await.map_err(broken)? == 0 {
            return Err(Cause::Closed);
        }
    }
    Ok(frame.freeze())
}

fn broken(error: io::Error) -> Cause {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Cause::Closed,
        _ => tls::fault(&error).map_or_else(|| Cause::Broken(Arc::new(error)), Cause::Tls),
    }
}
