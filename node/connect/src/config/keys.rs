//! The keys of a worker.

use millrace_data::config::{Key, Kind};

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
const SIMPLE: &str = "org.apache.kafka.connect.storage.SimpleHeaderConverter";

/// The settings under these belong to a part of the worker, which checks them.
pub(super) const PREFIXES: [&str; 10] = [
    "producer.",
    "consumer.",
    "admin.",
    "key.converter.",
    "value.converter.",
    "header.converter.",
    "config.providers.",
    "config.storage.",
    "offset.storage.",
    "status.storage.",
];

/// Ignoring a key that begins so would leave open what the user meant to guard.
pub(super) const GUARDS: [&str; 3] = ["admin.listeners", "sasl.", "ssl."];

/// With their documentation, from which the manual's table is made.
#[rustfmt::skip]
pub(super) fn keys() -> Vec<Key> {
    let text = |name, about| Key::new(name, Kind::String, about);
    let list = |name, about| Key::new(name, Kind::List, about);
    let flag = |name, about| Key::new(name, Kind::Boolean, about).default(true);
    let int = |name, least, about| Key::new(name, Kind::Int, about).at_least(least);
    let copies = |name| Key::new(name, Kind::Short, "Of a new topic. By default up to three, and -1 leaves it to the cluster.").at_least(-1);
    vec![
        list("bootstrap.servers", "The brokers to ask first.").required(),
        text("group.id", "Workers with the same id share their connectors."),
        text("offset.storage.file.filename", "Makes the worker run alone, with its sources' offsets in this file, and all else in memory."),
        text("config.storage.topic", "By default GROUP-configs."),
        text("offset.storage.topic", "By default GROUP-offsets."),
        text("status.storage.topic", "By default GROUP-status."),
        copies("config.storage.replication.factor"),
        copies("offset.storage.replication.factor"),
        copies("status.storage.replication.factor"),
        int("offset.storage.partitions", -1, "Of a new topic.").default(25),
        int("status.storage.partitions", -1, "Of a new topic.").default(5),
        list("listeners", "Where the REST API is served, with http or https. Empty is nowhere, for a worker that runs alone.").default("http://:8083"),
        text("rest.advertised.host.name", "Where other workers reach this one. With the port it is the worker's id, and must be unique."),
        text("rest.advertised.listener", "Whether workers call each other with http or https. By default http, if a listener has it."),
        int("rest.advertised.port", 1, "By default that of the first listener with that scheme.").within(1..=65_535),
        text("rest.basic.auth.file", "Makes the REST API ask for a password. The file has a USER: PASSWORD on each line."),
        list("rest.extension.classes", "Only Kafka's BasicAuthSecurityRestExtension, beside rest.basic.auth.file."),
        list("access.control.allow.origin", "The web pages that may call the REST API, or *."),
        list("access.control.allow.methods", "The methods that they may use.").default("GET,POST,HEAD"),
        text("http.listener", "HOST:PORT for /healthz, /readyz, /status, /metrics and the drain."),
        Key::new("key.converter", Kind::Class, "Unless a connector names its own. Its keys take this one as their prefix.").default(JSON),
        Key::new("value.converter", Kind::Class, "Likewise.").default(JSON),
        Key::new("header.converter", Kind::Class, "Likewise.").default(SIMPLE),
        text("exactly.once.source.support", "Whether sources write in transactions. Roll a group through preparing to enabled.").one_of(&["disabled", "preparing", "enabled"]).default("disabled"),
        int("offset.flush.interval.ms", 1, "How often tasks commit.").default(60_000),
        int("task.shutdown.graceful.timeout.ms", 0, "How long a task may take to commit and stop, before it is cancelled.").default(5000),
        int("session.timeout.ms", 100, "How long a silent worker stays in the group.").default(10_000),
        int("heartbeat.interval.ms", 1, "How soon a worker learns of a rebalance.").default(250),
        int("rebalance.timeout.ms", 1, "How long a rebalance waits for a worker.").default(60_000),
        int("scheduled.rebalance.max.delay.ms", 0, "How long the tasks of a crashed worker wait for it, once its session has ended.").default(10_000),
        list("file.roots", "The folders that connectors and config providers may touch."),
        list("plugin.path", "The folders that hold plugins."),
        list("config.providers", "The names of providers. One that is not called file, directory or env needs config.providers.NAME.class."),
        text("secret.directory", "Where ${secret:NAME:KEY} is read, as NAME/KEY."),
        text("secret.namespace", "The namespace that ${secrets:NAMESPACE/NAME:KEY} must name."),
        text("connector.client.config.override.policy", "Which client keys a connector may override: All, None, Principal or Allowlist.").default("All"),
        list("connector.client.config.override.allowlist", "Those keys, under Allowlist."),
        flag("topic.creation.enable", "Whether sources may create topics by their topic.creation keys."),
        flag("topic.tracking.enable", "Whether the topics that each connector uses are recorded."),
        flag("topic.tracking.allow.reset", "Whether that record may be reset."),
        text("security.protocol", "Towards the brokers, with the ssl and sasl keys of any [client](security.md#clients).").default("PLAINTEXT"),
        text("client.id", "Names the worker's own clients to the brokers."),
        int("request.timeout.ms", 1, "Of those clients.").default(30_000),
        text("log.format", "How lines are written.").one_of(&["text", "json"]).default("text"),
        text("log.level", "The least that is logged.").one_of(&["error", "warn", "info", "debug", "trace"]).default("info"),
    ]
}

#[cfg(test)]
mod tests {
    use expect_test::expect_file;

    use super::*;
    use crate::connector::Direction;
    use crate::spec::common;

    fn table(title: &str, keys: &[Key]) -> String {
        let row = |key: &Key| {
            let default =
                key.default.as_deref().map(|it| format!("`{}`", it.rsplit('.').next().unwrap()));
            let default = default.unwrap_or(if key.is_required { "required" } else { "" }.into());
            let choices = Some(key.choices.join("`, `")).filter(|it| !it.is_empty());
            let choices = choices.map(|it| format!(" Takes `{it}`.")).unwrap_or_default();
            format!(
                "| `{}` | {default} | {}{choices} |\n",
                key.name,
                key.documentation.replace('*', "\\*")
            )
        };
        let rows: String = keys.iter().map(row).collect();
        format!("\n## {title}\n\n| key | default | meaning |\n| --- | --- | --- |\n{rows}")
    }

    #[test]
    fn the_manual_lists_every_key() {
        let shared = common(None);
        let page = [
            "<!-- Generated from the keys. UPDATE_EXPECT=1 cargo test -p millrace-connect writes it anew. -->\n\
             # Worker and connector keys\n\n\
             On a worker, `producer.`, `consumer.` and `admin.` come before the keys of its tasks' [clients](client.md), and\n\
             `config.storage.`, `offset.storage.` and `status.storage.` before those of a topic that it makes. A connector has\n\
             `producer.override.` and so on. A source makes its topics by `topic.creation.default.partitions`,\n\
             `.replication.factor` and any topic key; a group of rules has its name in place of `default`, and the\n\
             patterns `.include` and `.exclude`.\n"
                .into(),
            table("A worker", &keys()),
            table("Every connector", &shared),
            table("Every source", &common(Some(Direction::Source))[shared.len()..]),
            table("Every sink", &common(Some(Direction::Sink))[shared.len()..]),
        ];
        expect_file!["../../../../docs/worker-keys.md"].assert_eq(&page.concat());
    }
}
