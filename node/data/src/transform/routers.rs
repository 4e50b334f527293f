//! Chooses a record's topic, or drops the record.

use foldhash::HashMap;

use super::part::Configured;
use super::{Transform, Verdict};
use crate::config::{Key, Kind, Parsed, Problems};
use crate::java::date_format::DateFormat;
use crate::java::pattern::Replacement;
use crate::java::text::append;
use crate::record::refuse;
use crate::{DataError, Pattern, PatternError, Record, Str};

const ROUTES_MAX: usize = 1024;

/// Drops every record. A predicate chooses those that it is given.
pub(super) struct Filter;

impl Configured for Filter {
    fn keys() -> Vec<Key> {
        Vec::new()
    }

    fn new(_: &Parsed, _: &mut Problems) -> Option<Self> {
        Some(Self)
    }
}

impl Transform for Filter {
    fn apply(&mut self, _: &mut Record) -> Result<Verdict, DataError> {
        Ok(Verdict::Drop)
    }
}

pub(super) struct RegexRouter {
    pattern: Pattern,
    replacement: Replacement,
    routes: HashMap<Str, Str>,
}

impl Configured for RegexRouter {
    fn keys() -> Vec<Key> {
        vec![
            Key::new("regex", Kind::String, "What the whole topic must match.").required(),
            Key::new("replacement", Kind::String, "The new topic, with $1 for a group.")
                .required_or_empty(),
        ]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let pattern = Pattern::new(parsed.get("regex")?);
        let pattern = pattern.map_err(|error| problems.add("regex", error)).ok()?;
        let replacement = pattern.replacement(parsed.get("replacement")?);
        let replacement = replacement.map_err(|error| problems.add("replacement", error)).ok()?;
        Some(Self { pattern, replacement, routes: HashMap::default() })
    }
}

impl RegexRouter {
    fn route(&self, topic: &str) -> Result<Str, PatternError> {
        match self.pattern.matches(topic)? {
            true => self.pattern.replace_first(topic, &self.replacement).map(Str::from),
            false => Ok(topic.into()),
        }
    }
}

impl Transform for RegexRouter {
    fn apply(&mut self, record: &mut Record) -> Result<Verdict, DataError> {
        record.topic = match self.routes.get(&record.topic) {
            Some(known) => known.clone(),
            None => {
                let route = self.route(&record.topic).map_err(|it| DataError(it.to_string()))?;
                if self.routes.len() == ROUTES_MAX {
                    self.routes.clear();
                }
                self.routes.insert(record.topic.detached(), route.clone());
                route
            }
        };
        Ok(Verdict::Keep)
    }
}

pub(super) struct TimestampRouter {
    template: String,
    format: DateFormat,
    stamp: Vec<u8>,
    /// The last record's topic and stamp, and where they led.
    last: Option<(Str, Vec<u8>, Str)>,
}

impl Configured for TimestampRouter {
    fn keys() -> Vec<Key> {
        vec![
            Key::new("topic.format", Kind::String, "The new topic, of ${topic} and ${timestamp}.")
                .default("${topic}-${timestamp}"),
            Key::new("timestamp.format", Kind::String, "A SimpleDateFormat pattern, in UTC.")
                .default("yyyyMMdd"),
        ]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let format = DateFormat::new(parsed.text("timestamp.format"));
        let format = format.map_err(|error| problems.add("timestamp.format", error)).ok()?;
        let template = parsed.text("topic.format").into();
        Some(Self { template, format, stamp: Vec::new(), last: None })
    }
}

impl Transform for TimestampRouter {
    fn apply(&mut self, record: &mut Record) -> Result<Verdict, DataError> {
        let Some(millis) = record.timestamp else { refuse!("the record has no timestamp") };
        self.stamp.clear();
        append(&mut self.stamp, self.format.show(millis));
        record.topic = match &self.last {
            Some((topic, stamp, route)) if *topic == record.topic && *stamp == self.stamp => {
                route.clone()
            }
            _ => {
                let route = self.template.replace("${topic}", &record.topic);
                let route = route.replace("${timestamp}", &String::from_utf8_lossy(&self.stamp));
                let last = (record.topic.detached(), self.stamp.clone(), route.into());
                self.last.insert(last).2.clone()
            }
        };
        Ok(Verdict::Keep)
    }
}
