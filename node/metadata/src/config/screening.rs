//! Sorts a user's broker settings into ours, Kafka's that are safe to ignore, and mistakes.

use super::{broker_key, broker_keys, nearest};

/// Kafka's broker keys that have no meaning here, one on each line.
const IGNORED_KEYS: &str = include_str!("ignored_keys.txt");

#[derive(Debug)]
pub enum Screened {
    /// One of our keys, with its value in the spelling that is stored.
    Known(&'static str, String),
    Ignored,
}

/// A setting that a broker does not start with.
#[derive(Debug, thiserror::Error)]
pub enum BadSetting {
    #[error("unknown key {key:.100?}; the nearest is {nearest}")]
    Unknown { key: String, nearest: &'static str },
    #[error("{key}={value:.200?} is not valid: {cause}")]
    Invalid { key: String, value: String, cause: String },
    #[error("{key} is not supported, and ignoring it would weaken {what}")]
    Unsafe { key: String, what: &'static str },
    #[error(
        "remove {key:.100}: there is no ZooKeeper, since the brokers keep the metadata themselves"
    )]
    ZooKeeper { key: String },
}

pub fn screen(key: &str, value: &str) -> Result<Screened, BadSetting> {
    match (broker_key(key), guarded_by(key, value)) {
        (Some(known), _) => match known.kind.normalize(value) {
            Ok(value) => Ok(Screened::Known(known.name, value)),
            Err(cause) => Err(BadSetting::Invalid {
                key: key.into(),
                value: value.into(),
                cause: cause.to_string(),
            }),
        },
        (None, Some(Err(what))) => Err(BadSetting::Unsafe { key: key.into(), what }),
        (None, Some(Ok(()))) => Ok(Screened::Ignored),
        _ if IGNORED_KEYS.lines().any(|ignored| ignored == key) => Ok(Screened::Ignored),
        _ if key.starts_with("zookeeper.") => Err(BadSetting::ZooKeeper { key: key.into() }),
        _ => {
            let known = broker_keys().map(|known| known.name).chain(IGNORED_KEYS.lines());
            let nearest = nearest(key, known).unwrap_or_default();
            Err(BadSetting::Unknown { key: key.into(), nearest })
        }
    }
}

/// What would be lost by ignoring a key of Kafka's with this value.
fn guarded_by(key: &str, value: &str) -> Option<Result<(), &'static str>> {
    const SECURITY_PREFIXES: [&str; 5] =
        ["ssl.", "sasl.", "listener.name.", "delegation.token.", "config.providers"];
    let (harmless, what) = match key {
        "security.inter.broker.protocol" => ("PLAINTEXT", "security"),
        "authorizer.class.name" | "principal.builder.class" | "security.providers" => {
            ("", "security")
        }
        "create.topic.policy.class.name" | "alter.config.policy.class.name" => ("", "security"),
        _ if SECURITY_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) => ("", "security"),
        "remote.log.storage.system.enable" => ("false", "durability"),
        _ => return None,
    };
    Some(if value.is_empty() || value.eq_ignore_ascii_case(harmless) { Ok(()) } else { Err(what) })
}
