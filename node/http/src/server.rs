//! Serves routes, with or without TLS, within limits that no client can lift.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use millrace_security::Refusals;
use millrace_security::tls::{self, Acceptor};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tower_service::Service;

/// One more closes the oldest that has no request in hand, so that probes always get through.
const CONNECTIONS_MAX: usize = 128;
const HEAD_BYTES_MAX: usize = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For the head of a request, from the end of the one before. Load balancers give up sooner.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
const WITHDRAWN: &str = "its certificate has been withdrawn";

struct Site {
    routes: Router,
    tls: Option<Acceptor>,
    refusals: Refusals,
}

/// Its connection and the listener each have one, and so has a request while it is in hand.
type Tally = Arc<()>;

/// Once `stop` has resolved, it finishes the requests that have begun. Handlers can extract the
/// client's address as `ConnectInfo<SocketAddr>`.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Acceptor>,
    routes: Router,
    stop: impl Future<Output = ()>,
) {
    let site = Arc::new(Site { routes, tls, refusals: Refusals::default() });
    let (mut tasks, mut open) = (JoinSet::new(), VecDeque::<(AbortHandle, Tally)>::new());
    let (mut stop, (close, closing)) = (pin!(stop), watch::channel(()));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        let Ok((stream, peer)) = accepted else {
            sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        open.retain(|(task, _)| !task.is_finished());
        if open.len() >= CONNECTIONS_MAX {
            let idle = open.iter().position(|(_, tally)| Arc::strong_count(tally) <= 2);
            let Some((oldest, _)) = idle.and_then(|at| open.remove(at)) else { continue };
            oldest.abort();
        }
        let tally = Tally::default();
        open.push_back((
            tasks.spawn(converse(site.clone(), stream, peer, tally.clone(), closing.clone())),
            tally,
        ));
        // So that a burst cannot push out a connection that has not had its turn.
        tokio::task::yield_now().await;
    }
    drop((listener, close));
    while tasks.join_next().await.is_some() {}
}

async fn converse(
    site: Arc<Site>,
    stream: TcpStream,
    peer: SocketAddr,
    tally: Tally,
    mut closing: watch::Receiver<()>,
) {
    _ = stream.set_nodelay(true);
    let (socket, certified) = match &site.tls {
        None => (stream.into(), None),
        Some(acceptor) => match timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await {
            Ok(Ok(accepted)) => accepted,
            failed => {
                if let Some(fault) = failed.ok().and_then(|it| tls::fault(&it.err()?)) {
                    site.refusals.log(None, peer, format_args!("refused an HTTPS client: {fault}"));
                }
                return;
            }
        },
    };
    let certified = site.tls.as_ref().zip(certified.map(Mutex::new));
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        let is_withdrawn = certified.as_ref().is_some_and(|(acceptor, client)| {
            client.lock().map_or(true, |mut client| acceptor.has_withdrawn(&mut client))
        });
        if is_withdrawn {
            site.refusals.log(None, peer, format_args!("refused an HTTPS client: {WITHDRAWN}"));
        }
        let response = (!is_withdrawn).then(|| site.routes.clone().call(request));
        let in_hand = tally.clone();
        // An error ends the connection.
        async move {
            let Ok(response) = response.ok_or(WITHDRAWN)?.await;
            drop(in_hand);
            Ok::<_, &str>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(HEAD_BYTES_MAX);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    tokio::select! {
        _ = &mut connection => return,
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    _ = connection.await;
}
