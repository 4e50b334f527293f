//! How a client protects its connections, from Kafka's keys.

use std::sync::{Arc, OnceLock};

use crate::sasl::{Jaas, Login, Mechanism};
use crate::tls::{self, Connector};
use crate::{Protocol, Secret, SettingError};

const PASSWORD_FILE: &str = "sasl.password.location";

/// Clones share their loaded certificates, until one of them is changed.
#[derive(Clone, Debug, Default)]
pub struct ClientSecurity {
    protocol: Protocol,
    tls: tls::Settings,
    connector: Arc<OnceLock<Connector>>,
    mechanism: Option<Mechanism>,
    user: Option<String>,
    password: Option<Secret>,
    password_file: Option<String>,
}

impl ClientSecurity {
    /// Those beside [`tls::Settings::KEYS`]: Kafka's, librdkafka's, and one for a password in a file.
    pub const KEYS: [&str; 8] = [
        "security.protocol",
        "ssl.protocol",
        "sasl.mechanism",
        "sasl.mechanisms",
        "sasl.jaas.config",
        "sasl.username",
        "sasl.password",
        PASSWORD_FILE,
    ];

    pub fn has_key(key: &str) -> bool {
        Self::KEYS.contains(&key) || tls::Settings::KEYS.contains(&key)
    }

    /// Says whether it knows the key.
    pub fn set(&mut self, key: &str, value: &str) -> Result<bool, &'static str> {
        match key {
            "security.protocol" => self.protocol = value.parse()?,
            "sasl.mechanism" | "sasl.mechanisms" => self.mechanism = Some(value.parse()?),
            "sasl.jaas.config" => {
                let (user, password) =
                    value.parse::<Jaas>()?.own().ok_or("it needs a username and a password")?;
                (self.user, self.password, self.password_file) = (Some(user), Some(password), None);
            }
            "sasl.username" => self.user = Some(value.into()),
            "sasl.password" => (self.password, self.password_file) = (Some(value.into()), None),
            PASSWORD_FILE => self.password_file = Some(value.into()),
            // Java's choice of a context. The versions are those of `ssl.enabled.protocols`.
            "ssl.protocol" => {}
            _ if self.tls.set(key, value) => self.connector = Arc::default(),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Finds what would stop every connection. It reads the files.
    pub fn check(&self) -> Result<(), SettingError> {
        self.connector().and(self.login()).map(drop)
    }

    /// `None` for a protocol without TLS.
    pub fn connector(&self) -> Result<Option<&Connector>, SettingError> {
        if self.protocol.has_tls && self.connector.get().is_none() {
            _ = self.connector.set(Connector::new(self.tls.clone())?);
        }
        Ok(self.connector.get().filter(|_| self.protocol.has_tls))
    }

    /// `None` for a protocol without SASL. A password in a file is read anew each time.
    pub fn login(&self) -> Result<Option<Login>, SettingError> {
        if !self.protocol.has_sasl {
            return Ok(None);
        }
        let needed = |key, what| SettingError::new(key, format!("{} needs {what}", self.protocol));
        let mechanism = self
            .mechanism
            .ok_or_else(|| needed("sasl.mechanism", "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"))?;
        let password = match &self.password_file {
            Some(path) => {
                Some(Secret::read(path).map_err(|cause| SettingError::new(PASSWORD_FILE, cause))?)
            }
            None => self.password.clone(),
        };
        let both = self.user.clone().zip(password);
        let (user, password) = both
            .ok_or_else(|| needed("sasl.jaas.config", "it, or sasl.username and sasl.password"))?;
        Ok(Some(Login { mechanism, user, password }))
    }
}
