//! The listening end: answers calls, and passes the engine's connections on.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use millrace_security::{Detached, Refusals, Socket};
use millrace_wire::BrokerId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::frame::{self, FRAME_BYTES_MAX};
use super::greeting::{OPEN_TIMEOUT, exchange};
use super::{Call, ConnectError, Purpose};
use crate::node::Node;

/// With this many calls of one connection unanswered, it is not read.
const OPEN_CALLS_MAX: usize = 1024;
/// Beyond this many connections that have not greeted yet, the oldest is closed.
const STRANGERS_MAX: usize = 256;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// A connection that is for the engine, after the greeting.
#[derive(Debug)]
pub struct Inbound {
    pub from: BrokerId,
    pub purpose: Purpose,
    pub stream: Detached,
}

pub(crate) async fn serve(
    listener: TcpListener,
    node: Arc<Node>,
    followers: mpsc::Sender<Inbound>,
) {
    let (mut strangers, refusals) =
        (VecDeque::<oneshot::Sender<()>>::new(), Arc::new(Refusals::default()));
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                let (place, displaced) = oneshot::channel();
                strangers.retain(|it| !it.is_closed());
                strangers.push_front(place);
                strangers.truncate(STRANGERS_MAX);
                let served = connection(stream, displaced, node.clone(), followers.clone());
                let refusals = refusals.clone();
                node.spawn(async move {
                    match served.await {
                        Err(
                            error @ (ConnectError::OtherCluster { .. }
                            | ConnectError::Versions(_)
                            | ConnectError::Untrusted(_)),
                        ) => refusals.log(None, address, format_args!("refused a peer: {error}")),
                        Err(error) => {
                            tracing::debug!(%address, %error, "a peer's connection ended")
                        }
                        Ok(()) => {}
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept on the controller listener");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

async fn connection(
    stream: TcpStream,
    displaced: oneshot::Receiver<()>,
    node: Arc<Node>,
    followers: mpsc::Sender<Inbound>,
) -> Result<(), ConnectError> {
    let open = async {
        stream.set_nodelay(true)?;
        let accepted = node.identity.security.accept(stream).await;
        let mut stream = accepted.map_err(ConnectError::of_proof)?;
        exchange(&mut stream, &node.identity, Purpose::Calls).await.map(|it| (stream, it))
    };
    let (stream, greeting) = tokio::select! {
        biased;
        opened = timeout(OPEN_TIMEOUT, open) => opened.map_err(|_| ConnectError::Silent)??,
        _ = displaced => return Err(ConnectError::Silent),
    };
    match greeting.purpose {
        Purpose::Calls => {
            let answer = |call: Call| {
                let node = node.clone();
                async move { node.answer(call).await }
            };
            Ok(answer_calls(stream, answer).await?)
        }
        purpose => {
            // If the engine is not taking them yet, the other broker tries again.
            _ = followers.try_send(Inbound {
                from: greeting.node.broker,
                purpose,
                stream: stream.detach()?,
            });
            Ok(())
        }
    }
}

/// Answers the calls of a [`Peer`](super::Peer), each in a task of its own.
pub async fn answer_calls<C, F>(mut stream: Socket, answer: impl Fn(C) -> F) -> io::Result<()>
where
    C: DeserializeOwned,
    F: Future<Output: Serialize> + Send + 'static,
{
    let (reader, mut writer) = stream.split();
    let (answers, mut ready) = mpsc::channel::<Vec<u8>>(OPEN_CALLS_MAX);
    let receive = async {
        let mut reader = BufReader::new(reader);
        let mut calls = JoinSet::new();
        loop {
            let (number, call): (u64, C) = frame::read(&mut reader, FRAME_BYTES_MAX).await?;
            let room = answers.clone().reserve_owned().await.map_err(io::Error::other)?;
            let answer = answer(call);
            calls.spawn(async move { _ = room.send(frame::encode(&(number, answer.await))) });
            while calls.try_join_next().is_some() {}
        }
    };
    let send = async {
        while let Some(answer) = ready.recv().await {
            writer.write_all(&answer).await?;
            writer.flush().await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    }
}
