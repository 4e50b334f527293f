//! How the worker protects its REST API, and its connections to the brokers.

use std::sync::Arc;

use millrace_client::ClientSecurity;
use millrace_data::config::{Parsed, Problems, Settings, under};
use millrace_http::basic::Users;
use millrace_security::SettingError;
use millrace_security::tls::{self, Acceptor, ClientAuth, Connector};

use super::Listener;

pub(super) const HTTPS_PREFIX: &str = "listeners.https.";
const CLIENT_AUTH: &str = "ssl.client.auth";
const USERS: &str = "rest.basic.auth.file";
const EXTENSIONS: &str = "rest.extension.classes";
const BASIC: &str =
    "org.apache.kafka.connect.rest.basic.auth.extension.BasicAuthSecurityRestExtension";

#[derive(Clone, Default)]
pub(crate) struct RestSecurity {
    /// For the listeners with `https`.
    pub(crate) acceptor: Option<Acceptor>,
    /// Set if the other workers are called with `https`.
    pub(crate) connector: Option<Connector>,
    pub(crate) users: Option<Arc<Users>>,
}

pub(super) fn is_key(key: &str) -> bool {
    ClientSecurity::has_key(key) || key == CLIENT_AUTH
}

fn problem(SettingError { key, cause }: SettingError) -> Problems {
    Problems::of(key, cause)
}

/// From the keys without a prefix.
pub(crate) fn for_brokers(settings: &Settings) -> Result<ClientSecurity, Problems> {
    let (mut security, mut problems) = (ClientSecurity::default(), Problems::default());
    for (key, value) in settings {
        problems.absorb("", security.set(key, value.trim()).map_err(|it| Problems::of(key, it)));
    }
    problems.or(())?;
    security.check().map_err(problem)?;
    Ok(security)
}

impl RestSecurity {
    pub(super) fn new(
        values: &Parsed,
        settings: &Settings,
        listeners: &[Listener],
    ) -> Result<Self, Problems> {
        let (mut security, mut problems) = (Self::default(), Problems::default());
        let path = values.text(USERS);
        if !path.is_empty() {
            let users = Users::open(path.as_ref()).map_err(|it| Problems::of(USERS, it));
            security.users = problems.absorb("", users).map(Arc::new);
        }
        match values.list(EXTENSIONS)[..] {
            [BASIC] if path.is_empty() => {
                problems.add(EXTENSIONS, format!("name the file of its users in {USERS}"))
            }
            [] | [BASIC] => {}
            _ => problems
                .add(EXTENSIONS, "it is not supported, and to ignore it would weaken security"),
        }
        if listeners.iter().any(|it| it.has_tls) {
            // As in Kafka, one key with the prefix makes all those without it count for nothing.
            let own = under(settings, HTTPS_PREFIX);
            let (prefix, keys) = if own.is_empty() { ("", settings) } else { (HTTPS_PREFIX, &own) };
            let calls = listeners.first().is_some_and(|it| it.has_tls);
            problems.absorb(prefix, security.secure(keys, !own.is_empty(), calls));
        }
        problems.or(security)
    }

    fn secure(&mut self, keys: &Settings, are_all_its: bool, calls: bool) -> Result<(), Problems> {
        let mut settings = tls::Settings::default();
        for (key, value) in keys {
            if !settings.set(key, value) && are_all_its && !is_key(key) {
                return Err(Problems::of(key, "there is no such key"));
            }
        }
        let clients = keys.get(CLIENT_AUTH).map_or(Ok(ClientAuth::None), |it| it.parse());
        let clients = clients.map_err(|it| Problems::of(CLIENT_AUTH, it))?;
        self.acceptor = Some(Acceptor::new(settings.clone(), clients).map_err(problem)?);
        self.connector = calls.then(|| Connector::new(settings)).transpose().map_err(problem)?;
        Ok(())
    }
}
