//! Blanks fields, or puts a constant in them.

use super::part::{Configured, Edit, Shape, USES_DEFAULT, names, uses_default_key};
use crate::config::{Key, Kind, Parsed, Problems};
use crate::java::number;
use crate::{Data, DataError, Decimal, Map, Record, Str, Type, Value};

pub(super) struct MaskField {
    fields: Vec<Str>,
    text: Option<Str>,
    /// What numbers become, unless the replacement is no number.
    number: Option<Value>,
    uses_default: bool,
}

impl Configured for MaskField {
    fn keys() -> Vec<Key> {
        let replacement = "What strings and numbers become, in place of empty and zero.";
        vec![
            Key::new("fields", Kind::List, "The fields to mask.").required(),
            Key::new("replacement", Kind::String, replacement),
            uses_default_key(),
        ]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let text = parsed.get("replacement");
        if text == Some("") {
            problems.add("replacement", "leave it out rather than empty");
        }
        Some(Self {
            fields: names(parsed, "fields", problems),
            text: text.map(Str::from),
            number: text.unwrap_or("0").parse::<Decimal>().ok().map(Value::from),
            uses_default: parsed.flag(USES_DEFAULT),
        })
    }
}

impl MaskField {
    fn masked(&self, value: &Value) -> Option<Value> {
        Some(match (value, &self.text) {
            (Value::Null, _) => Value::Null,
            (Value::String(_), text) => Value::String(text.clone().unwrap_or_default()),
            (Value::Decimal(_), _) => self.number.clone()?,
            (Value::Boolean(_), None) => Value::Boolean(false),
            (Value::Date(_), None) => Value::Date(0),
            (Value::Time(_), None) => Value::Time(0),
            (Value::Timestamp(_), None) => Value::Timestamp(0),
            (Value::Array(_), None) => Value::Array(Vec::new()),
            (Value::Map(_), None) => Value::Map(Map::default()),
            (Value::Date(_) | Value::Time(_) | Value::Timestamp(_), Some(_)) => return None,
            _ => {
                let kind = Type::PRIMITIVES.into_iter().find(|kind| value.is_of(kind))?;
                number::convert(self.number.as_ref()?, &kind)?
            }
        })
    }
}

impl Edit for MaskField {
    fn edit(&mut self, data: Data, _: &mut Record) -> Result<Data, DataError> {
        let mut shape = Shape::of(data, self.uses_default)?;
        for name in &self.fields {
            let value = match &mut shape {
                Shape::Map(map) => map.slot(name),
                Shape::Struct(it) => match it.schema.position(name) {
                    Some(at) => &mut it.values[at],
                    None => continue,
                },
            };
            *value = self.masked(value).ok_or_else(|| {
                let how = if self.text.is_some() { " with the replacement" } else { "" };
                DataError(format!("{name}: {} cannot be masked{how}", value.type_name()))
            })?;
        }
        Ok(shape.into())
    }
}
