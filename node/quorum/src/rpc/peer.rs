//! The calling end of a connection: it opens on demand, and carries many calls at once.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_metadata::Address;
use millrace_security::Socket;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::frame::{self, FRAME_BYTES_MAX};
use super::{ConnectError, Identity, Purpose, connect};

const QUEUED_CALLS_MAX: usize = 256;

#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// The call may or may not have been carried out.
    #[error("the connection was lost")]
    Lost,
}

type Queued<C, A> = (C, oneshot::Sender<Result<A, CallError>>);

/// Sends calls of type `C`, whose answers are of type `A`.
#[derive(Debug)]
pub struct Peer<C, A>(mpsc::Sender<Queued<C, A>>);

impl<C, A> Clone for Peer<C, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Serialize + Send + 'static, A: DeserializeOwned + Send + 'static> Peer<C, A> {
    /// A connection that leaves calls unanswered for `patience` is given up, and opened anew.
    pub(crate) fn spawn(
        runtime: &Handle,
        identity: Arc<Identity>,
        address: Address,
        purpose: Purpose,
        patience: Duration,
    ) -> Self {
        let (sender, mut queue) = mpsc::channel::<Queued<C, A>>(QUEUED_CALLS_MAX);
        runtime.spawn(async move {
            while let Some(first) = queue.recv().await {
                match connect(&identity, &address, purpose).await {
                    Ok((stream, _)) => {
                        if let Err(error) = converse(stream, first, &mut queue, patience).await {
                            tracing::debug!(%address, %error, "lost the connection to a peer");
                        }
                    }
                    Err(error) => {
                        let waiting = std::iter::from_fn(|| queue.try_recv().ok());
                        for (_, caller) in [first].into_iter().chain(waiting) {
                            _ = caller.send(Err(error.clone().into()));
                        }
                    }
                }
            }
        });
        Self(sender)
    }

    /// Dropping the future leaves the connection whole.
    pub async fn call(&self, call: C) -> Result<A, CallError> {
        let (caller, answer) = oneshot::channel();
        self.0.send((call, caller)).await.map_err(|_| CallError::Lost)?;
        answer.await.map_err(|_| CallError::Lost)?
    }
}

async fn converse<C: Serialize, A: DeserializeOwned>(
    mut stream: Socket,
    first: Queued<C, A>,
    queue: &mut mpsc::Receiver<Queued<C, A>>,
    patience: Duration,
) -> io::Result<()> {
    let (reader, mut writer) = stream.split();
    let callers = Mutex::new(HashMap::new());
    // Since when an answer has been due.
    let due = Mutex::new(None::<Instant>);
    let send = async {
        let (mut next, mut number) = (Some(first), 0u64);
        while let Some((call, caller)) = next {
            if !caller.is_closed() {
                number += 1;
                callers.lock().insert(number, caller);
                due.lock().get_or_insert_with(Instant::now);
                let frame = frame::encode(&(number, call));
                writer.write_all(&frame).await?;
                writer.flush().await?;
            }
            next = queue.recv().await;
        }
        Ok(())
    };
    let receive = async {
        let mut reader = BufReader::new(reader);
        loop {
            let (number, answer): (u64, A) = frame::read(&mut reader, FRAME_BYTES_MAX).await?;
            let mut callers = callers.lock();
            if let Some(caller) = callers.remove(&number) {
                _ = caller.send(Ok(answer));
            }
            *due.lock() = (!callers.is_empty()).then(Instant::now);
        }
    };
    let watch = async {
        while due.lock().is_none_or(|since| since.elapsed() < patience) {
            tokio::time::sleep(patience / 4).await;
        }
        Err(io::ErrorKind::TimedOut.into())
    };
    tokio::select! {
        biased;
        ended = receive => ended,
        ended = send => ended,
        ended = watch => ended,
    }
}
