//! The part of a Cluster's config that running brokers can take.

use std::collections::{BTreeMap, BTreeSet};

use millrace_client::admin::ConfigChange;
use millrace_metadata::config::{TOPIC_KEYS, TopicKey, broker_key};

/// The keys that follow the number of brokers.
const BY_SIZE: [&str; 2] = ["default.replication.factor", "min.insync.replicas"];

/// The topic key whose default this broker key sets, with the key's rank and unit.
fn synonym(key: &str) -> Option<(&'static TopicKey, usize, i64)> {
    TOPIC_KEYS.iter().find_map(|topic| {
        let rank = topic.synonyms.iter().position(|(name, _)| *name == key)?;
        Some((topic, rank, topic.synonyms[rank].1))
    })
}

/// The key under which a setting can be changed live: `log.retention.ms` for `log.retention.hours`.
pub(super) fn name_of(key: &str) -> Option<&'static str> {
    let strongest = synonym(key).map_or(key, |(topic, ..)| topic.synonyms[0].0);
    broker_key(strongest).filter(|it| it.dynamic).map(|it| it.name)
}

fn default_of(name: &str) -> Option<String> {
    synonym(name)
        .map(|(topic, ..)| topic.default.into())
        .or_else(|| broker_key(name)?.default.clone())
}

/// A value in a file can be overridden, and not taken away. So one with no default stays out of it.
pub(super) fn belongs_in_file(key: &str) -> bool {
    name_of(key).is_none_or(|name| default_of(name).is_some())
}

pub(super) struct Plan {
    pub changes: Vec<ConfigChange>,
    /// The keys that are the operator's afterwards.
    pub owned: Vec<String>,
}

/// `files` are those of the present pods, and `set` is what the cluster has. Unless `is_whole`, a
/// broker has yet to join, and a default that counts on it would make new topics fail.
pub(super) fn plan<'a>(
    settings: &BTreeMap<String, String>,
    files: impl Iterator<Item = &'a String>,
    set: &BTreeMap<String, String>,
    owned: &[String],
    is_whole: bool,
) -> Plan {
    let keys_in_files: BTreeSet<_> = files
        .flat_map(|file| file.lines())
        .filter_map(|line| Some(line.split_once('=')?.0))
        .collect();
    let lingering = keys_in_files.into_iter().filter_map(name_of);
    let mut wanted: BTreeMap<_, _> =
        lingering.filter_map(|name| Some((name, default_of(name)?))).collect();
    let mut given = Vec::from_iter(
        settings
            .iter()
            .filter_map(|(key, value)| Some((name_of(key)?, synonym(key), value.trim()))),
    );
    given.sort_by_key(|(_, synonym, _)| std::cmp::Reverse(synonym.map(|(_, rank, _)| rank)));
    for (name, synonym, value) in given {
        let scaled = match (synonym, value.parse::<i64>()) {
            (Some((_, _, unit)), Ok(number)) if number > 0 => {
                number.saturating_mul(unit).to_string()
            }
            _ => value.into(),
        };
        wanted.insert(name, scaled);
    }
    let stored = |name, value: &String| {
        broker_key(name).and_then(|key| key.kind.normalize(value).ok()).unwrap_or(value.clone())
    };
    let due = wanted.iter().filter(|(name, _)| is_whole || !BY_SIZE.contains(name));
    let due = due.filter(|&(&name, value)| set.get(name) != Some(&stored(name, value)));
    let dropped =
        owned.iter().filter(|&name| !wanted.contains_key(name.as_str()) && set.contains_key(name));
    Plan {
        changes: (due.map(|(&name, value)| ConfigChange::Set(name.into(), value.clone())))
            .chain(dropped.cloned().map(ConfigChange::Delete))
            .collect(),
        owned: wanted.into_keys().map(String::from).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(spec: &str, file: &str, set: &str, owned: &str) -> String {
        let pairs = |text: &str| {
            text.split_whitespace()
                .map(|it| it.split_once('=').unwrap())
                .map(|(a, b)| (a.into(), b.into()))
                .collect()
        };
        let owned = Vec::from_iter(owned.split_whitespace().map(String::from));
        let plan = plan(&pairs(spec), [&file.to_owned()].into_iter(), &pairs(set), &owned, false);
        Vec::from_iter(plan.changes.iter().map(ToString::to_string)).join(", ")
    }

    #[test]
    fn running_brokers_are_brought_to_what_a_restart_would_give() {
        for (spec, file, set, owned, expected) in [
            (
                "log.retention.hours=1 num.worker.threads=2",
                "",
                "",
                "",
                "set log.retention.ms=3600000",
            ),
            (
                "log.retention.hours=1 log.retention.minutes=1",
                "",
                "",
                "",
                "set log.retention.ms=60000",
            ),
            ("log.retention.hours=-1", "", "", "", "set log.retention.ms=-1"),
            ("log.level=DEBUG", "", "log.level=debug", "log.level", ""),
            ("", "log.level=debug", "log.level=debug", "log.level", "set log.level=info"),
            ("", "", "log.level=info", "log.level", "reset log.level"),
            ("", "", "log.retention.ms=-1", "", ""),
            ("default.replication.factor=3", "", "", "", ""),
        ] {
            assert_eq!(changes(spec, file, set, owned), expected);
        }
    }
}
