//! Says which records a transform is for.

use std::cell::RefCell;

use super::part::Configured;
use super::{Predicate, PredicateClass};
use crate::config::{Key, Kind, Parsed, Problems};
use crate::{Pattern, Record, Str};

macro_rules! class {
    ($name:ident) => {
        PredicateClass {
            name: concat!("org.apache.kafka.connect.transforms.predicates.", stringify!($name)),
            keys: $name::keys,
            make: |settings| Ok(Box::new($name::make(settings)?)),
        }
    };
}

pub(super) static CLASSES: [PredicateClass; 3] =
    [class!(HasHeaderKey), class!(RecordIsTombstone), class!(TopicNameMatches)];

struct HasHeaderKey(Str);

impl Configured for HasHeaderKey {
    fn keys() -> Vec<Key> {
        vec![Key::new("name", Kind::String, "The header that the record must have.").required()]
    }

    fn new(parsed: &Parsed, _: &mut Problems) -> Option<Self> {
        Some(Self(parsed.get("name")?.into()))
    }
}

impl Predicate for HasHeaderKey {
    fn holds(&self, record: &Record) -> bool {
        record.headers.iter().any(|header| header.key == self.0)
    }
}

struct RecordIsTombstone;

impl Configured for RecordIsTombstone {
    fn keys() -> Vec<Key> {
        Vec::new()
    }

    fn new(_: &Parsed, _: &mut Problems) -> Option<Self> {
        Some(Self)
    }
}

impl Predicate for RecordIsTombstone {
    fn holds(&self, record: &Record) -> bool {
        record.value.value.is_null()
    }
}

struct TopicNameMatches {
    pattern: Pattern,
    /// The last record's topic, and the answer for it.
    last: RefCell<Option<(Str, bool)>>,
}

impl Configured for TopicNameMatches {
    fn keys() -> Vec<Key> {
        vec![Key::new("pattern", Kind::String, "What the whole topic must match.").required()]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let pattern = Pattern::new(parsed.get("pattern")?);
        let pattern = pattern.map_err(|error| problems.add("pattern", error)).ok()?;
        Some(Self { pattern, last: RefCell::default() })
    }
}

impl Predicate for TopicNameMatches {
    fn holds(&self, record: &Record) -> bool {
        match &mut *self.last.borrow_mut() {
            Some((topic, answer)) if *topic == record.topic => *answer,
            last => {
                let answer = self.pattern.matches(&record.topic) == Ok(true);
                last.insert((record.topic.detached(), answer)).1
            }
        }
    }
}
