//! Asks each request for a password, if the worker has users.

use std::net::SocketAddr;
use std::sync::LazyLock;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use millrace_http::basic;
use millrace_security::Refusals;

use super::Shared;
use super::request::Refusal;

const CHALLENGE: &str = r#"Basic realm="Millrace", charset="UTF-8""#;

static REFUSALS: LazyLock<Refusals> = LazyLock::new(Refusals::default);

/// Marks a request that the worker makes of itself. It is forwarded as the first of the users.
#[derive(Clone)]
pub(super) struct Own;

pub(super) async fn check(State(worker): Shared, mut request: Request, next: Next) -> Response {
    let Some(users) = &worker.config.rest.users else { return next.run(request).await };
    if request.extensions().get::<Own>().is_some() {
        request.headers_mut().insert(header::AUTHORIZATION, users.first());
    }
    let offer =
        request.headers().get(header::AUTHORIZATION).and_then(|it| basic::parse(it.as_bytes()));
    if offer.as_ref().is_some_and(|(user, password)| users.admits(user, password)) {
        return next.run(request).await;
    }
    let why = if offer.is_some() {
        "the user's name or password is wrong"
    } else {
        "a user and a password are needed"
    };
    if let Some(&ConnectInfo::<SocketAddr>(peer)) = request.extensions().get() {
        let (user, method, path) =
            (offer.as_ref().map(|it| &*it.0), request.method(), request.uri().path());
        REFUSALS.log(
            user,
            peer,
            format_args!("refused {:.20} {path:.200}: {why}", method.as_str()),
        );
    }
    ([(header::WWW_AUTHENTICATE, CHALLENGE)], Refusal::new(StatusCode::UNAUTHORIZED, why))
        .into_response()
}
