//! Reads settings that are given under Kafka's keys, as text.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use millrace_security::SettingError;

use crate::Options;

/// The most that Kafka's protocol can carry, of bytes and of milliseconds.
const NUMBER_MAX: usize = i32::MAX as usize;
const UNKNOWN: &str = "this client has no such setting";

/// A setting is unknown, has a bad value, or contradicts another.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key:.100}: {problem}")]
pub struct ConfigError {
    pub key: String,
    pub problem: String,
}

impl ConfigError {
    pub(crate) fn new(key: &str, problem: impl Display) -> Self {
        Self { key: key.into(), problem: problem.to_string() }
    }

    /// Whether it is the key that is wrong, and not its value.
    pub fn is_unknown(&self) -> bool {
        self.problem == UNKNOWN
    }
}

impl From<SettingError> for ConfigError {
    fn from(error: SettingError) -> Self {
        Self::new(error.key, error.cause)
    }
}

pub(crate) struct Property<'a> {
    pub(crate) key: &'a str,
    pub(crate) value: &'a str,
}

impl<'a> Property<'a> {
    pub(crate) fn new(key: &'a str, value: &'a str) -> Self {
        Self { key: key.trim(), value: value.trim() }
    }

    fn expected(&self, what: impl Display) -> ConfigError {
        ConfigError::new(self.key, format!("expected {what}, not '{:.100}'", self.value))
    }

    pub(crate) fn within(&self, range: RangeInclusive<usize>) -> Result<usize, ConfigError> {
        let number = self.value.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            self.expected(format!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub(crate) fn bytes(&self) -> Result<usize, ConfigError> {
        self.within(0..=NUMBER_MAX)
    }

    pub(crate) fn millis(&self) -> Result<Duration, ConfigError> {
        self.within(0..=NUMBER_MAX).map(|millis| Duration::from_millis(millis as u64))
    }

    pub(crate) fn flag(&self) -> Result<bool, ConfigError> {
        self.one_of(&[("true", true), ("false", false)])
    }

    pub(crate) fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(self.value));
        chosen.map(|&(_, value)| value).ok_or_else(|| {
            self.expected(choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(" or "))
        })
    }

    /// `None` if it is empty.
    pub(crate) fn name(&self) -> Option<String> {
        Some(self.value).filter(|value| !value.is_empty()).map(String::from)
    }
}

impl Options {
    /// Sets `client.id`, `request.timeout.ms`, `socket.connection.setup.timeout.ms`,
    /// `security.protocol`, or one of the `ssl.` and `sasl.` keys.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), ConfigError> {
        let it = Property::new(key, value);
        match it.key {
            "client.id" => self.client_id = it.value.into(),
            "request.timeout.ms" => self.request_timeout = it.millis()?,
            "socket.connection.setup.timeout.ms" => self.connect_timeout = it.millis()?,
            key => match self.security.set(key, it.value) {
                Ok(true) => {}
                Ok(false) => return Err(ConfigError::new(key, UNKNOWN)),
                Err(problem) => return Err(ConfigError::new(key, problem)),
            },
        }
        Ok(())
    }

    /// Finds what would stop every connection. It reads the files of certificates and passwords.
    pub fn check(&self) -> Result<(), ConfigError> {
        Ok(self.security.check()?)
    }
}

/// For a field of a request.
pub(crate) fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}

/// Refuses a duration that the protocol cannot carry, or that a clock could not be moved by.
pub(crate) fn check_durations(durations: &[(&str, Duration)]) -> Result<(), ConfigError> {
    match durations.iter().find(|(_, duration)| duration.as_millis() > NUMBER_MAX as u128) {
        Some((key, _)) => Err(ConfigError::new(key, format!("the most is {NUMBER_MAX}"))),
        None => Ok(()),
    }
}
