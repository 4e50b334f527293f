//! Finds keys that nothing reads, though they were surely meant to be read.

use millrace_data::config::{Key, Settings};
use millrace_data::converter::header_converters;

/// An unknown key this close to a known one is taken for a slip.
const DISTANCE_MAX: usize = 2;
const CONVERTERS: [&str; 3] = ["key.converter", "value.converter", "header.converter"];

pub(super) struct Known(Vec<String>);

impl Known {
    /// These keys, and those of every converter.
    pub(super) fn new(keys: impl IntoIterator<Item = Key>) -> Self {
        let of_converters = header_converters().flat_map(|class| (class.keys)());
        let of_converters =
            of_converters.flat_map(|key| CONVERTERS.map(|it| format!("{it}.{}", key.name)));
        Self(keys.into_iter().map(|key| key.name).chain(of_converters).collect())
    }

    /// The key itself if it is known, or else the one that it may be a slip for.
    pub(super) fn nearest(&self, key: &str) -> Option<&str> {
        let lower = format!("{key:.100}").to_lowercase();
        let distance = |name: &str| match name.len().abs_diff(lower.len()) {
            _ if name == key => 0,
            ..=DISTANCE_MAX => strsim::osa_distance(&lower, name),
            gap => gap,
        };
        let nearest = self.0.iter().map(|name| (distance(name), name.as_str())).min();
        nearest.filter(|&(distance, _)| distance <= DISTANCE_MAX).map(|(_, name)| name)
    }
}

/// The keys of a connector that have no effect, each with why. Kafka takes them, so they are no errors.
pub(crate) fn unread(settings: &Settings, keys: Vec<Key>) -> Vec<(&str, String)> {
    let known = Known::new(keys);
    let why = |key: &str| {
        let is_under = |it: &&str| key.strip_prefix(*it).is_some_and(|rest| rest.starts_with('.'));
        let is_set = |key: &&str| settings.get(*key).is_some_and(|it| !it.trim().is_empty());
        match CONVERTERS.into_iter().find(is_under).filter(|it| !is_set(it)) {
            Some(converter) => Some(format!("the connector does not set {converter}")),
            None => {
                let meant = known.nearest(key).filter(|&it| !settings.contains_key(it))?;
                Some(format!("there is no such key; the nearest is {meant}"))
            }
        }
    };
    settings.keys().filter_map(|key| Some((key.as_str(), why(key)?))).collect()
}
