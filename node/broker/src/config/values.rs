//! The user's settings once they are screened, read as the types that the broker needs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use millrace_metadata::Configs;
use millrace_metadata::config::{
    BadSetting, Kind, Screened, broker_key, scope_of, scoped_key, scoped_name, screen, split_list,
};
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
    entries: BTreeMap<String, Entry>,
    pub(super) ignored: Vec<String>,
}

impl Values {
    pub(super) fn check(properties: Properties) -> Result<Self, ConfigError> {
        let mut given: Vec<_> = properties.entries.into_iter().collect();
        given.sort_by_key(|(_, entry)| entry.order);
        let mut values = Self { entries: BTreeMap::new(), ignored: Vec::new() };
        for (key, Entry { value, origin, order }) in given {
            match screen(&key, &value) {
                Ok(Screened::Known { name, value }) => {
                    _ = values.entries.insert(name, Entry { value, origin, order })
                }
                Ok(Screened::Ignored) => values.ignored.push(key),
                Err(cause) => return Err(ConfigError::Setting { origin, cause }),
            }
        }
        Ok(values)
    }

    /// The keys that the user set for the whole broker. A secret's value is left empty.
    pub(super) fn set(&self) -> Configs {
        let shown = self.entries.iter().filter_map(|(key, entry)| {
            let is_secret = broker_key(key)?.kind == Kind::Secret;
            Some((key.clone(), if is_secret { String::new() } else { entry.value.clone() }))
        });
        shown.collect()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// The name under which `key` counts for a listener: the most specific that the user set.
    pub(super) fn scoped(&self, listener: &str, mechanism: Option<&str>, key: &str) -> String {
        let names = [mechanism, None].map(|mechanism| scoped_name(listener, mechanism, key));
        names.into_iter().find(|name| self.has(name)).unwrap_or_else(|| key.into())
    }

    /// Each key with a listener's prefix, and that listener.
    pub(super) fn listener_keys(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.keys().filter_map(|key| Some((&**key, scope_of(key)?.0)))
    }

    /// The first of `keys` that the user set, or else the last.
    pub(super) fn first_set<const N: usize>(&self, keys: [&'static str; N]) -> &'static str {
        keys.into_iter().find(|key| self.has(key)).unwrap_or(keys[N - 1])
    }

    /// The user's value or the default. An empty one counts as none.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        let default =
            || broker_key(key).or_else(|| scoped_key(key)).expect("a known key").default.as_deref();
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
        // A private key may have been given where its path belongs.
        let shown =
            self.text(key).map(|it| if it.contains("-----BEGIN") { "[hidden]" } else { it });
        ConfigError::Setting {
            origin: self.entries.get(key).map_or("by default", |entry| &entry.origin).to_owned(),
            cause: BadSetting::invalid(key, shown.unwrap_or_default(), cause),
        }
    }
}
