//! Which topics a sink reads, and how a source's topics are made.

use std::sync::Arc;

use millrace_client::admin::NewTopic;
use millrace_data::Pattern;
use millrace_data::config::{Key, Kind, Parsed, Problems, Settings, items, under};

const TOPIC_CHARS_MAX: usize = 249;

/// One of Java's, which must match the whole of a name.
#[derive(Clone, Debug)]
pub(crate) struct Regex(Arc<Pattern>);

impl Regex {
    pub(crate) fn new(key: &str, java: &str) -> Result<Self, Problems> {
        Pattern::new(java).map(|it| Self(it.into())).map_err(|error| Problems::of(key, error))
    }

    /// A search that takes too long finds nothing.
    pub(crate) fn is_match(&self, name: &str) -> bool {
        self.0.matches(name).unwrap_or(false)
    }
}

pub(crate) fn check_name(key: &str, name: &str, problems: &mut Problems) {
    let is_legal = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
    if name.len() > TOPIC_CHARS_MAX || !name.chars().all(is_legal) || name == "." || name == ".." {
        let rule = format!("up to {TOPIC_CHARS_MAX} letters, digits, dots, dashes and underscores");
        problems.add(key, format!("'{name:.100}' cannot name a topic, which takes {rule}"));
    }
}

/// Checks the topic that a source writes to, which `key` gives. A router may yet rename it.
pub fn check_target(settings: &Settings, key: &str) -> Result<(), Problems> {
    let text = |key: &str| settings.get(key).map_or("", |it| it.trim());
    let is_router = |name| text(&format!("transforms.{name}.type")).ends_with("Router");
    let mut problems = Problems::default();
    if !items(text("transforms")).any(is_router) {
        check_name(key, text(key), &mut problems);
    }
    problems.or(())
}

#[derive(Clone, Debug)]
pub(crate) enum Subscription {
    Topics(Vec<String>),
    Pattern(Regex),
}

impl Subscription {
    pub(crate) fn new(values: &Parsed) -> Result<Self, Problems> {
        const DEAD: &str = "errors.deadletterqueue.topic.name";
        let (topics, dead) = (values.list("topics"), values.text(DEAD));
        let mut problems = Problems::default();
        topics.iter().for_each(|topic| check_name("topics", topic, &mut problems));
        check_name(DEAD, dead, &mut problems);
        let (key, subscription) = match (topics.is_empty(), values.text("topics.regex")) {
            (false, "") => ("topics", Self::Topics(topics.into_iter().map(String::from).collect())),
            (true, pattern) if !pattern.is_empty() => {
                let pattern = problems.absorb("", Regex::new("topics.regex", pattern));
                let Some(pattern) = pattern else { return Err(problems) };
                ("topics.regex", Self::Pattern(pattern))
            }
            _ => {
                for key in ["topics", "topics.regex"] {
                    problems.add(key, "a sink needs either topics or topics.regex");
                }
                return Err(problems);
            }
        };
        let reads_dead = match &subscription {
            Self::Topics(topics) => topics.iter().any(|topic| topic == dead),
            Self::Pattern(pattern) => !dead.is_empty() && pattern.is_match(dead),
        };
        if reads_dead {
            problems.add(key, "the sink would read its own dead-letter topic");
        }
        problems.or(subscription)
    }
}

#[derive(Clone, Debug)]
struct Rule {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
    /// Without a name.
    topic: NewTopic,
}

/// The `topic.creation` groups in their order, and then the default.
#[derive(Clone, Debug, Default)]
pub(crate) struct Creation(Vec<Rule>);

impl Creation {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Problems> {
        let mut all = under(settings, "topic.creation.");
        let groups = all.remove("groups").unwrap_or_default();
        let (mut rules, mut problems) = (Vec::new(), Problems::default());
        let mut rule = |name: &str, fallback: Option<&NewTopic>| {
            let own = under(&all, &format!("{name}."));
            problems.absorb(&format!("topic.creation.{name}."), Rule::new(own, fallback))
        };
        if !all.is_empty() {
            let default = rule("default", None);
            let fallback = default.as_ref().map(|it| it.topic.clone()).unwrap_or_default();
            let named = items(&groups).filter(|&name| name != "default");
            rules.extend(named.filter_map(|name| rule(name, Some(&fallback))));
            rules.extend(default);
        }
        problems.or(Self(rules))
    }

    pub(crate) fn topic(&self, name: &str) -> Option<NewTopic> {
        let any = |patterns: &[Regex]| patterns.iter().any(|it| it.is_match(name));
        let rule = self.0.iter().find(|it| any(&it.include) && !any(&it.exclude));
        Some(NewTopic { name: name.into(), ..rule.or(self.0.last())?.topic.clone() })
    }
}

impl Rule {
    /// The default has no fallback, and must give both counts.
    fn new(mut own: Settings, fallback: Option<&NewTopic>) -> Result<Self, Problems> {
        let counts = [("partitions", Kind::Int), ("replication.factor", Kind::Short)];
        let keys = counts.map(|(name, kind)| match Key::new(name, kind, "").at_least(-1) {
            key if fallback.is_none() => key.required(),
            key => key,
        });
        let (values, mut problems) = Parsed::partly(&keys, &own);
        for (name, _) in counts {
            own.remove(name);
            if values.get(name) == Some("0") {
                problems.add(name, "expected -1 for the cluster's default, or at least 1");
            }
        }
        let mut patterns = |key: &str| -> Vec<_> {
            let list = own.remove(key).unwrap_or_default();
            items(&list).filter_map(|it| problems.absorb("", Regex::new(key, it))).collect()
        };
        let (include, exclude) = (patterns("include"), patterns("exclude"));
        let mut topic = fallback.cloned().unwrap_or_default();
        topic.partitions = values.text("partitions").parse().ok().or(topic.partitions);
        topic.replication_factor =
            values.text("replication.factor").parse().ok().or(topic.replication_factor);
        topic.config.extend(own);
        problems.or(Self { include, exclude, topic })
    }
}
