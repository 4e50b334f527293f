//! Sorts a user's broker settings into ours, Kafka's that are safe to ignore, and mistakes.

use super::{BrokerKey, Kind, broker_key, broker_keys, nearest, scope_of, scoped_key, scoped_name};

/// Kafka's broker keys that have no meaning here, one on each line.
const IGNORED_KEYS: &str = include_str!("ignored_keys.txt");
/// A longer key without a dot is likely a line of a private key, and so is not quoted.
const WORD_BYTES_MAX: usize = 32;

#[derive(Debug)]
pub enum Screened {
    /// One of our keys. Its name and its value are in the spelling that is stored.
    Known {
        name: String,
        value: String,
    },
    Ignored,
}

/// A setting that a broker does not start with.
#[derive(Debug, thiserror::Error)]
pub enum BadSetting {
    #[error("unknown key {key:.100?}; the nearest is {nearest}")]
    Unknown { key: String, nearest: &'static str },
    #[error("this is no key: if it goes on with a value, end the line before it with a backslash")]
    Stray,
    #[error("{key}={value:.200?} is not valid: {cause}")]
    Invalid { key: String, value: String, cause: String },
    #[error("{key} is not supported, and ignoring it would weaken {what}")]
    Unsafe { key: String, what: &'static str },
    #[error(
        "remove {key:.100}: there is no ZooKeeper, since the brokers keep the metadata themselves"
    )]
    ZooKeeper { key: String },
}

impl BadSetting {
    /// It shows `value` unless that is a secret.
    pub fn invalid(key: &str, value: &str, cause: impl ToString) -> Self {
        let is_secret = find(key).is_some_and(|known| known.kind == Kind::Secret);
        let value = if is_secret { "[hidden]" } else { value };
        Self::Invalid { key: key.into(), value: value.into(), cause: cause.to_string() }
    }
}

fn find(key: &str) -> Option<&'static BrokerKey> {
    broker_key(key).or_else(|| scoped_key(key))
}

pub fn screen(key: &str, value: &str) -> Result<Screened, BadSetting> {
    let scope = scope_of(key);
    let bare = scope.map_or(key, |(.., bare)| bare);
    match (find(key), guarded_by(bare, value)) {
        (Some(known), _) => {
            let checked = known.kind.normalize(value);
            let value = checked.map_err(|cause| BadSetting::invalid(key, value, cause))?;
            let name = scope.map(|(listener, mechanism, _)| scoped_name(listener, mechanism, bare));
            Ok(Screened::Known { name: name.unwrap_or(key.into()), value })
        }
        (None, Some(Err(what))) => Err(BadSetting::Unsafe { key: key.into(), what }),
        (None, Some(Ok(()))) => Ok(Screened::Ignored),
        _ if IGNORED_KEYS.lines().any(|ignored| ignored == bare) => Ok(Screened::Ignored),
        _ if key.starts_with("zookeeper.") => Err(BadSetting::ZooKeeper { key: key.into() }),
        _ if broker_key(bare).is_some() => {
            Err(BadSetting::invalid(key, "", format!("{bare} cannot be set under this prefix")))
        }
        _ if key.len() > WORD_BYTES_MAX && !key.contains('.') => Err(BadSetting::Stray),
        _ => {
            let known = broker_keys().map(|known| known.name).chain(IGNORED_KEYS.lines());
            let nearest = nearest(bare, known).unwrap_or_default();
            Err(BadSetting::Unknown { key: key.into(), nearest })
        }
    }
}

/// What would be lost by ignoring a key of Kafka's with this value.
fn guarded_by(key: &str, value: &str) -> Option<Result<(), &'static str>> {
    /// These concern mechanisms that cannot be turned on, or how a Java client logs in.
    const IDLE_PREFIXES: [&str; 3] = ["sasl.kerberos.", "sasl.oauthbearer.", "sasl.login."];
    const SECURITY_PREFIXES: [&str; 2] = ["delegation.token.", "config.providers"];
    const DEFAULT_BUILDER: &str =
        "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";
    let (harmless, what) = match key {
        "principal.builder.class" => (DEFAULT_BUILDER, "security"),
        "security.providers" | "ssl.provider" | "ssl.engine.factory.class" => ("", "security"),
        "create.topic.policy.class.name" | "alter.config.policy.class.name" => ("", "security"),
        _ if key.ends_with("sasl.server.callback.handler.class") => ("", "security"),
        _ if IDLE_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) => return Some(Ok(())),
        _ if SECURITY_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) => ("", "security"),
        "remote.log.storage.system.enable" => ("false", "durability"),
        _ => return None,
    };
    Some(if value.is_empty() || value.eq_ignore_ascii_case(harmless) { Ok(()) } else { Err(what) })
}
