//! Keeps the configuration reference true. `UPDATE_EXPECT=1` writes it anew.

use std::fmt::Write;

use expect_test::expect_file;
use millrace_metadata::config::{GROUP_KEYS, TOPIC_KEYS, broker_keys};

const INTRODUCTION: &str = "\
# Configuration

This page is generated from the tables in `node/metadata/src/config`.

## Broker keys

Set them in the properties file, with `--override`, or in a Cluster's `config`. A key that is marked
live can also be changed with Kafka's config APIs, for one broker or for all, and that wins over the
file. So can the first broker key of each topic key below.

| key | default | meaning |
| --- | --- | --- |
";

const TOPICS: &str = "
## Topic keys

A change applies at once. The broker keys set the default, and the first that is set wins.

| key | default | broker keys | meaning |
| --- | --- | --- | --- |
";

const GROUPS: &str = "
## Group keys

They apply to groups of the consumer protocol. Set them with `kafka-configs.sh --group`.

| key | broker key of the default | meaning |
| --- | --- | --- |
";

fn shown(value: &str) -> String {
    match value {
        "" => String::new(),
        _ if value == i64::MAX.to_string() => "no limit".into(),
        _ => format!("`{value}`"),
    }
}

#[test]
fn the_configuration_reference_is_fresh() {
    let mut page = INTRODUCTION.to_owned();
    let sets_a_topic_default =
        |name| TOPIC_KEYS.iter().flat_map(|key| key.synonyms).any(|&(synonym, _)| synonym == name);
    for key in broker_keys().filter(|key| !sets_a_topic_default(key.name)) {
        let live = if key.dynamic { " Live." } else { "" };
        writeln!(
            page,
            "| `{}` | {} | {}{live} |",
            key.name,
            shown(key.default.as_deref().unwrap_or("")),
            key.doc
        )
        .unwrap();
    }
    page.push_str(TOPICS);
    for key in TOPIC_KEYS {
        let synonyms: Vec<_> = key.synonyms.iter().map(|(name, _)| shown(name)).collect();
        writeln!(
            page,
            "| `{}` | {} | {} | {} |",
            key.name,
            shown(key.default),
            synonyms.join(", "),
            key.doc
        )
        .unwrap();
    }
    page.push_str(GROUPS);
    for key in GROUP_KEYS {
        writeln!(page, "| `{}` | `{}` | {} |", key.name, key.default, key.doc).unwrap();
    }
    expect_file!["../../../../docs/configuration.md"].assert_eq(&page);
}
