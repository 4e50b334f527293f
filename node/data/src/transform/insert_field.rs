//! Adds fields that hold a constant, or the record's topic, partition, offset or timestamp.

use std::sync::Arc;

use super::part::{Configured, Edit, Shape, USES_DEFAULT, uses_default_key};
use crate::cache::Derived;
use crate::config::{Key, Kind, Parsed, Problems};
use crate::record::refuse;
use crate::{Data, DataError, Field, Logical, Record, Schema, Str, Type, Value};

#[derive(Clone, Copy)]
enum Source {
    Topic,
    Partition,
    Offset,
    Timestamp,
    Constant,
}

const SOURCES: [(&str, Source, &str); 5] = [
    ("topic.field", Source::Topic, "the topic"),
    ("partition.field", Source::Partition, "the partition"),
    ("offset.field", Source::Offset, "the offset, in a sink"),
    ("timestamp.field", Source::Timestamp, "the timestamp"),
    ("static.field", Source::Constant, "static.value"),
];

pub(super) struct InsertField {
    added: Vec<(Source, Field)>,
    constant: Str,
    uses_default: bool,
    derived: Derived<Arc<Schema>>,
}

impl Configured for InsertField {
    fn keys() -> Vec<Key> {
        let fields = SOURCES.map(|(key, _, what)| {
            let text = format!("The field for {what}. With ! after its name it allows no null.");
            Key::new(key, Kind::String, &text)
        });
        let constant = Key::new("static.value", Kind::String, "The text for static.field.");
        fields.into_iter().chain([constant, uses_default_key()]).collect()
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let added = SOURCES.into_iter().filter_map(|(key, source, _)| {
            let given = parsed.get(key)?;
            let schema = match source {
                Source::Topic | Source::Constant => Schema::new(Type::String),
                Source::Partition => Schema::new(Type::Int32),
                Source::Offset => Schema::new(Type::Int64),
                Source::Timestamp => Logical::Timestamp.into(),
            };
            let name = given.strip_suffix(['!', '?']).unwrap_or(given);
            Some((source, Field::new(name, schema.optional(!given.ends_with('!')))))
        });
        let added: Vec<_> = added.collect();
        if added.is_empty() {
            let others = "topic.field, partition.field, offset.field or timestamp.field";
            problems.add("static.field", format!("it is required, unless {others} is set"));
        }
        if parsed.get("static.field").is_some() && parsed.get("static.value").is_none() {
            problems.add("static.value", "it is required with static.field");
        }
        let (constant, uses_default) =
            (parsed.text("static.value").into(), parsed.flag(USES_DEFAULT));
        Some(Self { added, constant, uses_default, derived: Derived::default() })
    }
}

impl Edit for InsertField {
    const SKIPS_NULL: bool = true;

    fn edit(&mut self, data: Data, record: &mut Record) -> Result<Data, DataError> {
        let timestamp = if data.schema.is_some() { Value::Timestamp } else { Value::Int64 };
        let mut shape = Shape::of(data, self.uses_default)?;
        if let Shape::Struct(it) = &mut shape {
            let schema = self.derived.get(&it.schema, || {
                let fields = it.schema.fields().iter().chain(self.added.iter().map(|it| &it.1));
                Ok(it.schema.retyped(Type::with_fields(fields.cloned().collect())?).into())
            })?;
            it.schema = schema.clone();
        }
        for (source, field) in &self.added {
            let value = match (source, record.offset) {
                (Source::Topic, _) => Value::String(record.topic.clone()),
                (Source::Partition, _) => record.partition.map_or(Value::Null, Value::Int32),
                (Source::Offset, Some(offset)) => Value::Int64(offset),
                (Source::Offset, None) => refuse!("offset.field works only in a sink"),
                (Source::Timestamp, _) => record.timestamp.map_or(Value::Null, timestamp),
                (Source::Constant, _) => Value::String(self.constant.clone()),
            };
            match &mut shape {
                Shape::Struct(it) => it.values.push(value),
                Shape::Map(_) if value.is_null() => {}
                Shape::Map(map) => *map.slot(&field.name) = value,
            }
        }
        Ok(shape.into())
    }
}
