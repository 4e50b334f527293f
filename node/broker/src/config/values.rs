//! The user's settings once they are screened, read as the types that the broker needs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use millrace_metadata::Configs;
use millrace_metadata::config::{BadSetting, Screened, broker_key, screen, split_list};
use millrace_properties::{Entry, Properties};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{origin}: {cause}")]
    Setting { origin: String, cause: BadSetting },
    #[error("node.id is not set: give it in the properties file, or as --override node.id=0")]
    NoNodeId,
}

/// A longer time is as good as never, and could overflow a clock.
const TIME_MAX: Duration = Duration::from_hours(24 * 365 * 10);

/// Our keys, with values of the right type.
pub(super) struct Values {
    entries: BTreeMap<&'static str, Entry>,
    pub(super) ignored: Vec<String>,
}

impl Values {
    pub(super) fn check(properties: Properties) -> Result<Self, ConfigError> {
        let mut given: Vec<_> = properties.entries.into_iter().collect();
        given.sort_by_key(|(_, entry)| entry.order);
        let mut values = Self { entries: BTreeMap::new(), ignored: Vec::new() };
        for (key, Entry { value, origin, order }) in given {
            match screen(&key, &value) {
                Ok(Screened::Known(name, value)) => {
                    _ = values.entries.insert(name, Entry { value, origin, order })
                }
                Ok(Screened::Ignored) => values.ignored.push(key),
                Err(cause) => return Err(ConfigError::Setting { origin, cause }),
            }
        }
        Ok(values)
    }

    /// The keys that the user set.
    pub(super) fn set(&self) -> Configs {
        self.entries.iter().map(|(key, entry)| ((*key).to_owned(), entry.value.clone())).collect()
    }

    /// The first of `keys` that the user set, or else the last.
    pub(super) fn first_set<const N: usize>(&self, keys: [&'static str; N]) -> &'static str {
        keys.into_iter().find(|key| self.entries.contains_key(key)).unwrap_or(keys[N - 1])
    }

    /// The user's value or the default. An empty one counts as none.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        let default = || broker_key(key).expect("a known key").default.as_deref();
        self.entries
            .get(key)
            .map(|entry| entry.value.as_str())
            .or_else(default)
            .filter(|text| !text.is_empty())
    }

    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        split_list(self.text(key).unwrap_or_default())
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(
        &self,
        key: &str,
    ) -> Result<Option<T>, ConfigError> {
        self.text(key).map(str::parse).transpose().map_err(|cause| self.invalid(key, cause))
    }

    /// For a key with a default, whose check has already shown that it is a `T`.
    pub(super) fn required<T: FromStr>(&self, key: &str) -> T {
        let value = self.text(key).and_then(|text| text.parse().ok());
        value.unwrap_or_else(|| panic!("{key} has a default, and its kind fits its type"))
    }

    pub(super) fn millis(&self, key: &str) -> Duration {
        Duration::from_millis(self.required(key)).min(TIME_MAX)
    }

    pub(super) fn invalid(&self, key: &str, cause: impl Display) -> ConfigError {
        ConfigError::Setting {
            origin: self.entries.get(key).map_or("by default", |entry| &entry.origin).to_owned(),
            cause: BadSetting::Invalid {
                key: key.to_owned(),
                value: self.text(key).unwrap_or_default().to_owned(),
                cause: cause.to_string(),
            },
        }
    }
}
