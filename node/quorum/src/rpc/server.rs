//! The listening end: answers calls, and passes replication connections on.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use millrace_wire::BrokerId;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::frame::{self, FRAME_BYTES_MAX};
use super::greeting::{OPEN_TIMEOUT, exchange};
use super::{Call, ConnectError, Purpose};
use crate::node::Node;

/// With this many calls of one connection unanswered, it is not read.
const OPEN_CALLS_MAX: usize = 1024;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// A connection from a broker that wants to follow this one, after the greeting.
#[derive(Debug)]
pub struct Inbound {
    pub from: BrokerId,
    pub stream: std::net::TcpStream,
}

pub(crate) async fn serve(
    listener: TcpListener,
    node: Arc<Node>,
    followers: mpsc::Sender<Inbound>,
) {
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                let served = connection(stream, node.clone(), followers.clone());
                node.spawn(async move {
                    match served.await {
                        Err(
                            error @ (ConnectError::OtherCluster { .. } | ConnectError::Versions(_)),
                        ) => {
                            tracing::warn!(%address, "refused a peer: {error}");
                        }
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
    mut stream: TcpStream,
    node: Arc<Node>,
    followers: mpsc::Sender<Inbound>,
) -> Result<(), ConnectError> {
    let greeting = timeout(OPEN_TIMEOUT, exchange(&mut stream, &node.identity, Purpose::Calls));
    let greeting = greeting.await.map_err(|_| ConnectError::Silent)??;
    match greeting.purpose {
        Purpose::Calls => Ok(answer_calls(stream, node).await?),
        Purpose::Replication => {
            // If the engine is not taking them yet, the follower tries again.
            _ = followers
                .try_send(Inbound { from: greeting.node.broker, stream: stream.into_std()? });
            Ok(())
        }
    }
}

async fn answer_calls(mut stream: TcpStream, node: Arc<Node>) -> io::Result<()> {
    let (reader, mut writer) = stream.split();
    let (answers, mut ready) = mpsc::channel::<Vec<u8>>(OPEN_CALLS_MAX);
    let receive = async {
        let mut reader = BufReader::new(reader);
        let mut calls = JoinSet::new();
        loop {
            let (number, call): (u64, Call) = frame::read(&mut reader, FRAME_BYTES_MAX).await?;
            let room = answers.clone().reserve_owned().await.map_err(io::Error::other)?;
            let node = node.clone();
            calls.spawn(
                async move { _ = room.send(frame::encode(&(number, node.answer(call).await))) },
            );
            while calls.try_join_next().is_some() {}
        }
    };
    let send = async {
        while let Some(answer) = ready.recv().await {
            writer.write_all(&answer).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    }
}
