//! Finds keys that nothing reads, though they were surely meant to be read.

use millrace_data::config::{Key, Settings, items};
use millrace_data::converter::header_converters;

/// An unknown key this close to a known one is taken for a slip.
const DISTANCE_MAX: usize = 2;
const CONVERTERS: [&str; 3] = ["key.converter", "value.converter", "header.converter"];
const CLIENTS: [&str; 3] = ["producer", "consumer", "admin"];
/// What comes before a part's name, the key that must list that name, and a name that needs no listing.
const PARTS: [(&str, &str, Option<&str>); 3] = [
    ("transforms", "transforms", None),
    ("predicates", "predicates", None),
    ("topic.creation", "topic.creation.groups", Some("default")),
];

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
        let nearest = known.nearest(key);
        let misplaced = || misplaced(key, settings).filter(|_| nearest != Some(key));
        let misspelt = || {
            let meant = nearest.filter(|&it| !settings.contains_key(it))?;
            Some(format!("there is no such key; the nearest is {meant}"))
        };
        without_converter(key, settings).or_else(misplaced).or_else(misspelt)
    };
    settings.keys().filter_map(|key| Some((key.as_str(), why(key)?))).collect()
}

/// What follows `prefix` and a dot.
fn after<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    key.strip_prefix(prefix)?.strip_prefix('.')
}

fn without_converter(key: &str, settings: &Settings) -> Option<String> {
    let converter = CONVERTERS.into_iter().find(|it| after(key, it).is_some())?;
    let is_set = settings.get(converter).is_some_and(|it| !it.trim().is_empty());
    (!is_set).then(|| format!("the connector does not set {converter}"))
}

fn misplaced(key: &str, settings: &Settings) -> Option<String> {
    if key == "initial_state" {
        return Some("it belongs beside name and config, in JSON".into());
    }
    let unlisted = |(prefix, list, always): (&str, &str, Option<&str>)| {
        let rest = after(key, prefix)?;
        let mut names = items(settings.get(list).map_or("", String::as_str)).chain(always);
        let (name, _) = rest.split_once('.')?;
        names
            .all(|it| after(rest, it).is_none())
            .then(|| format!("{list} does not list {name:.100}"))
    };
    let bare = |client: &str| {
        let rest = after(key, client).filter(|rest| after(rest, "override").is_none())?;
        Some(format!("in a connector it is {client}.override.{rest:.100}"))
    };
    PARTS.into_iter().find_map(unlisted).or_else(|| CLIENTS.into_iter().find_map(bare))
}
