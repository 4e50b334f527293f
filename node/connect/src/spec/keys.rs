//! The keys that every connector has.

use millrace_data::config::{Key, Kind};

use crate::connector::Direction;

/// Each task has a thread and connections of its own.
const TASKS_MAX: usize = 1000;

#[rustfmt::skip]
pub(crate) fn common(direction: Option<Direction>) -> Vec<Key> {
    let text = |name, about| Key::new(name, Kind::String, about);
    let list = |name, about| Key::new(name, Kind::List, about);
    let class = |name, about| Key::new(name, Kind::Class, about);
    let flag = |name, about| Key::new(name, Kind::Boolean, about).default(false);
    let long = |name, least, about| Key::new(name, Kind::Long, about).within(least..=i32::MAX.into());
    let mut keys = vec![
        text("name", "Unique among the connectors of the workers' group.").required(),
        text("connector.class", "The class's name, or its last part.").required(),
        Key::new("tasks.max", Kind::Int, "The most tasks that it may have.").within(1..=TASKS_MAX as i64).default(1),
        class("key.converter", "By default the worker's, with the worker's settings for it."),
        class("value.converter", "By default the worker's, with the worker's settings for it."),
        class("header.converter", "By default the worker's, with the worker's settings for it."),
        text("config.action.reload", "Whether tasks restart when what a placeholder gives has changed.").one_of(&["none", "restart"]).default("restart"),
        list("transforms", "The names of transforms, in their order."),
        list("predicates", "The names of the predicates that they use."),
        Key::new("errors.retry.timeout", Kind::Long, "For how many milliseconds a fault that may pass is retried. 0 and -1 set no limit.").at_least(-1).default(0),
        long("errors.retry.delay.max.ms", 0, "The longest pause between those tries.").default(60_000),
        text("errors.tolerance", "Whether a bad record fails the task, or is skipped.").one_of(&["none", "all"]).default("none"),
        flag("errors.log.enable", "Whether each bad record is logged."),
        flag("errors.log.include.messages", "Whether that line says where the record is."),
    ];
    keys.extend(match direction {
        None => Vec::new(),
        Some(Direction::Source) => vec![
            list("topic.creation.groups", "The names of the rules for new topics that come before the default."),
            text("exactly.once.support", "With required, the connector is refused unless it can write each record once.").one_of(&["requested", "required"]).default("requested"),
            text("transaction.boundary", "Whether a transaction holds one batch, or those of an interval.").one_of(&["poll", "interval"]).default("poll"),
            long("transaction.boundary.interval.ms", 0, "By default the worker's offset.flush.interval.ms."),
            text("offsets.storage.topic", "A topic for this connector's offsets. The worker's topic gets a copy."),
        ],
        Some(Direction::Sink) => vec![
            list("topics", "The topics to read."),
            text("topics.regex", "Or a pattern that their whole names match."),
            text("errors.deadletterqueue.topic.name", "Where bad records are written."),
            Key::new("errors.deadletterqueue.topic.replication.factor", Kind::Short, "If that topic is new. By default up to three.").at_least(-1),
            flag("errors.deadletterqueue.context.headers.enable", "Whether they get headers that say what went wrong."),
        ],
    });
    keys
}
