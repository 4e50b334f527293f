//! Logs a connection in with SASL, and again before its session ends (KIP-368).

use std::time::Duration;

use millrace_security::sasl::{Client, Login};
use millrace_wire::Request;
use millrace_wire::messages::sasl_authenticate::SaslAuthenticateRequest;
use millrace_wire::messages::sasl_handshake::SaslHandshakeRequest;
use tokio::sync::MutexGuard;
use tokio::time::Instant;

use super::Connection;
use crate::socket::{Ending, Reply};
use crate::{Cause, ClientSecurity, Error, ErrorCode, Str};

/// From it on, tokens travel in SaslAuthenticate. Every broker since Kafka 1.0 has it.
const HANDSHAKE_VERSION: i16 = 1;

pub(super) struct Session {
    pub(super) security: ClientSecurity,
    /// `None` if the last login holds for ever.
    pub(super) due: Option<Instant>,
}

/// A login that is dropped half way leaves the broker expecting the rest.
struct Unfinished<'a>(Option<&'a Ending>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.0.inspect(|ending| ending.end(Cause::Closed));
    }
}

impl Connection {
    /// Logs in if that is due. Nobody else does so while the guard lives.
    pub(super) async fn keep_session(&self) -> Result<Option<MutexGuard<'_, Session>>, Error> {
        let Some(session) = self.link.session.get() else { return Ok(None) };
        let mut session = session.lock().await;
        if session.due.is_some_and(|due| due <= Instant::now()) {
            let (began, mut unfinished) = (Instant::now(), Unfinished(Some(&self.link.ending)));
            let lifetime = Box::pin(self.log_in(&session.security)).await?;
            unfinished.0 = None;
            // Early, since a request may queue behind a fetch, and not all connections at once.
            session.due =
                lifetime.and_then(|it| began.checked_add(it.mul_f32(0.6 + 0.2 * fastrand::f32())));
        }
        Ok(Some(session))
    }

    async fn log_in(&self, security: &ClientSecurity) -> Result<Option<Duration>, Error> {
        let login = security.login().map_err(|it| self.link.error(Cause::Setting(it.into())))?;
        let Some(login) = login else { return Ok(None) };
        self.choose_mechanism(&login).await?;
        let (mut client, mut token) = Client::begin(&login);
        loop {
            let request = SaslAuthenticateRequest { auth_bytes: token.into() };
            let it = self.exchange(self.version::<SaslAuthenticateRequest>()?, &request).await?;
            self.check(
                || format!("user {}", login.user),
                it.error_code,
                it.error_message.as_ref(),
            )?;
            match client.step(&it.auth_bytes).map_err(|why| self.link.error(Cause::Login(why)))? {
                Some(next) => token = next,
                None => {
                    let millis = u64::try_from(it.session_lifetime_ms).ok().filter(|&it| it > 0);
                    return Ok(millis.map(Duration::from_millis));
                }
            }
        }
    }

    async fn choose_mechanism(&self, login: &Login) -> Result<(), Error> {
        let request = SaslHandshakeRequest { mechanism: Str::from_static(login.mechanism.name()) };
        let it = self.exchange(HANDSHAKE_VERSION, &request).await?;
        let advice = match it.error_code {
            ErrorCode::ILLEGAL_SASL_STATE => {
                "the listener has no SASL: see security.protocol".into()
            }
            _ => format!(
                "the listener has {}",
                Vec::from_iter(it.mechanisms.iter().map(Str::as_str)).join(", ")
            ),
        };
        self.check(|| login.mechanism.to_string(), it.error_code, Some(&advice.into()))
    }

    async fn exchange<R: Request>(&self, version: i16, request: &R) -> Result<R::Response, Error> {
        self.submit(version, request, Reply::response).await?.response().await
    }
}
