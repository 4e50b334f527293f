//! Converts an instant between text, a count since 1970, and the logical types.

use std::sync::Arc;

use super::part::{Configured, Edit, Shape, USES_DEFAULT, uses_default_key};
use crate::cache::Derived;
use crate::config::{Key, Kind, Parsed, Problems};
use crate::java::calendar::DAY_MILLIS;
use crate::java::date_format::DateFormat;
use crate::record::refuse;
use crate::{Data, DataError, Logical, Record, Schema, Str, Struct, Type, Value};

pub(super) struct TimestampConverter {
    field: Option<Str>,
    conversion: Conversion,
    uses_default: bool,
    derived: Derived<Arc<Schema>>,
}

struct Conversion {
    target: Target,
    format: Option<DateFormat>,
    /// So many units of a count make so many milliseconds.
    units: i64,
    millis: i64,
}

enum Target {
    Text(DateFormat),
    Count,
    Logical(Logical),
}

impl Configured for TimestampConverter {
    fn keys() -> Vec<Key> {
        let text = |name, documentation| Key::new(name, Kind::String, documentation);
        vec![
            text("field", "The field to convert. If empty, the whole key or value.").default(""),
            text("target.type", "What it becomes.")
                .one_of(&["string", "unix", "Date", "Time", "Timestamp"])
                .required(),
            text("format", "The SimpleDateFormat pattern that reads or writes strings.")
                .default(""),
            text("unix.precision", "The unit of the numbers that are read or written.")
                .one_of(&["nanoseconds", "microseconds", "milliseconds", "seconds"])
                .default("milliseconds"),
            uses_default_key(),
        ]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let given = |key| parsed.get(key).filter(|it| !it.is_empty());
        let format = given("format").map(DateFormat::new).transpose();
        let format = format.map_err(|error| problems.add("format", error)).ok()?;
        let target = match (parsed.get("target.type")?, &format) {
            ("string", Some(format)) => Target::Text(format.clone()),
            ("string", None) => {
                problems.add("format", "it is required when target.type is string");
                return None;
            }
            ("unix", _) => Target::Count,
            ("Date", _) => Target::Logical(Logical::Date),
            ("Time", _) => Target::Logical(Logical::Time),
            _ => Target::Logical(Logical::Timestamp),
        };
        let unreadable = format.as_ref().and_then(DateFormat::unreadable_letter);
        if let (Some(letter), Target::Count | Target::Logical(_)) = (unreadable, &target) {
            let advice = "dates are read by year (y), month (M) and day (d or D)";
            problems.add("format", format!("'{letter}' goes by weeks, but {advice}"));
        }
        let (units, millis) = match parsed.text("unix.precision") {
            "nanoseconds" => (1_000_000, 1),
            "microseconds" => (1000, 1),
            "seconds" => (1, 1000),
            _ => (1, 1),
        };
        let format = format.filter(|_| unreadable.is_none());
        Some(Self {
            field: given("field").map(Str::from),
            conversion: Conversion { target, format, units, millis },
            uses_default: parsed.flag(USES_DEFAULT),
            derived: Derived::default(),
        })
    }
}

impl Conversion {
    fn schema(&self, from: &Schema) -> Arc<Schema> {
        let schema = match self.target {
            Target::Text(_) => Schema::new(Type::String),
            Target::Count => Schema::new(Type::Int64),
            Target::Logical(logical) => logical.into(),
        };
        schema.optional(from.is_optional).into()
    }

    fn value(&self, value: &Value) -> Result<Value, DataError> {
        let millis = match (value, &self.format) {
            (Value::Null, _) => return Ok(Value::Null),
            (Value::Int64(count), _) => (count / self.units).saturating_mul(self.millis),
            (Value::String(_), None) => refuse!("no format is set that can read a string"),
            (Value::String(text), Some(format)) => format
                .parse(text)
                .ok_or_else(|| DataError("a string does not fit the format".into()))?,
            _ => {
                value.as_instant().ok_or_else(|| value.unexpected("a string, int64 or instant"))?
            }
        };
        Ok(match &self.target {
            Target::Text(format) => Value::String(format.show(millis).to_string().into()),
            Target::Count => Value::Int64((millis / self.millis).saturating_mul(self.units)),
            Target::Logical(Logical::Date) => match millis.div_euclid(DAY_MILLIS).try_into() {
                Ok(days) => Value::Date(days),
                Err(_) => refuse!("the instant lies beyond the range of a date"),
            },
            Target::Logical(Logical::Time) => Value::Time(millis.rem_euclid(DAY_MILLIS) as i32),
            Target::Logical(_) => Value::Timestamp(millis),
        })
    }

    fn field(&self, name: &str, it: &mut Struct) -> Result<(), DataError> {
        if let Some(at) = it.schema.position(name) {
            it.values[at] = self.value(&it.values[at])?;
        }
        Ok(())
    }

    fn schema_with_field(&self, name: &str, from: &Schema) -> Result<Arc<Schema>, DataError> {
        let mut fields = from.fields().to_vec();
        if let Some(at) = from.position(name) {
            fields[at].schema = self.schema(&fields[at].schema);
        }
        let mut schema = from.retyped(Type::Struct(fields)).optional(from.is_optional);
        if let Value::Struct(mut default) = from.default.clone() {
            self.field(name, &mut default)?;
            schema.default = Value::Struct(Struct { schema: schema.clone().into(), ..default });
        }
        Ok(schema.into())
    }
}

impl Edit for TimestampConverter {
    fn edit(&mut self, data: Data, _: &mut Record) -> Result<Data, DataError> {
        let conversion = &self.conversion;
        let schema = data.schema.as_ref().map(|from| {
            let derive = || match (&self.field, &from.kind) {
                (Some(name), Type::Struct(_)) => conversion.schema_with_field(name, from),
                (Some(_), other) => refuse!("expected a struct, found {}", other.name()),
                (None, _) => Ok(conversion.schema(from)),
            };
            self.derived.get(from, derive).cloned()
        });
        let schema = schema.transpose()?;
        let Some(name) = self.field.as_ref().filter(|_| !data.value.is_null()) else {
            return Ok(Data { schema, value: conversion.value(&data.value)? });
        };
        let mut shape = Shape::of(data, self.uses_default)?;
        match (&mut shape, schema) {
            (Shape::Struct(it), Some(schema)) => {
                conversion.field(name, it)?;
                it.schema = schema;
            }
            (Shape::Struct(_), None) => unreachable!("only data with a schema is a struct"),
            (Shape::Map(map), _) => {
                let value = map.slot(name);
                *value = conversion.value(value)?;
            }
        }
        Ok(shape.into())
    }
}
