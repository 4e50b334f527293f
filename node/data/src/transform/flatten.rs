//! Lifts nested fields to the top, under names that join those of their path.

use std::sync::Arc;

use super::part::{Configured, Edit, Shape};
use crate::cache::Derived;
use crate::config::{Key, Kind, Parsed, Problems};
use crate::record::refuse;
use crate::{Data, DataError, Field, Map, Record, Schema, Str, Struct, Type, Value};

/// What the joined names of one record may take, as each repeats those of its parents.
const NAME_BYTES_MAX: usize = 16 << 20;

pub(super) struct Flatten {
    delimiter: String,
    derived: Derived<Arc<Schema>>,
}

impl Configured for Flatten {
    fn keys() -> Vec<Key> {
        vec![Key::new("delimiter", Kind::String, "What joins the names of a path.").default(".")]
    }

    fn new(parsed: &Parsed, _: &mut Problems) -> Option<Self> {
        Some(Self { delimiter: parsed.text("delimiter").into(), derived: Derived::default() })
    }
}

impl Edit for Flatten {
    const SKIPS_NULL: bool = true;

    fn edit(&mut self, data: Data, _: &mut Record) -> Result<Data, DataError> {
        let mut names = Names { delimiter: &self.delimiter, bytes: 0 };
        match Shape::of(data, false)? {
            Shape::Map(map) => {
                let mut entries = Vec::with_capacity(map.iter().len());
                names.entries("", map, &mut entries)?;
                Ok(Shape::Map(entries.into()).into())
            }
            Shape::Struct(Struct { schema: from, values: nested }) => {
                let schema = self.derived.get(&from, || {
                    let mut fields = Vec::new();
                    names.fields("", &from, from.is_optional, &from.default, &mut fields)?;
                    Ok(from.retyped(Type::with_fields(fields)?).into())
                })?;
                let mut values = Vec::with_capacity(schema.fields().len());
                lift(&from, Some(nested), &mut values)?;
                Ok(Struct { schema: schema.clone(), values }.into())
            }
        }
    }
}

struct Names<'a> {
    delimiter: &'a str,
    bytes: usize,
}

impl Names<'_> {
    fn join(&mut self, path: &str, name: Str) -> Result<Str, DataError> {
        if path.is_empty() {
            return Ok(name);
        }
        self.bytes += path.len() + self.delimiter.len() + name.len();
        if self.bytes > NAME_BYTES_MAX {
            refuse!("the flattened names would take more than {NAME_BYTES_MAX} bytes");
        }
        Ok([path, self.delimiter, &name].concat().into())
    }

    fn entries(
        &mut self,
        path: &str,
        map: Map,
        flat: &mut Vec<(Value, Value)>,
    ) -> Result<(), DataError> {
        for (key, value) in map.into_entries() {
            let Value::String(name) = key else {
                return Err(key.unexpected("a string as the key"));
            };
            let name = self.join(path, name)?;
            match value {
                Value::Map(inner) => self.entries(&name, inner, flat)?,
                _ => flat.push((Value::String(name), value)),
            }
        }
        Ok(())
    }

    /// A field is optional if a parent is, and inherits its part of a parent's default.
    fn fields(
        &mut self,
        path: &str,
        parent: &Schema,
        is_optional: bool,
        default: &Value,
        flat: &mut Vec<Field>,
    ) -> Result<(), DataError> {
        for (at, Field { name, schema }) in parent.fields().iter().enumerate() {
            let name = self.join(path, name.clone())?;
            let is_optional = is_optional || schema.is_optional;
            let default = match (&schema.default, default) {
                (Value::Null, Value::Struct(inherited)) => {
                    inherited.values.get(at).unwrap_or(&Value::Null)
                }
                (own, _) => own,
            };
            match &schema.kind {
                Type::Struct(_) => self.fields(&name, schema, is_optional, default, flat)?,
                Type::Map { .. } => refuse!("the map '{name:.100}' has no fixed fields to flatten"),
                kind => {
                    let base = schema.retyped(kind.clone()).optional(is_optional);
                    flat.push(Field::new(name, Schema { default: default.clone(), ..base }));
                }
            }
        }
        Ok(())
    }
}

/// A struct that is null gives a null for each field below it.
fn lift(
    schema: &Schema,
    values: Option<Vec<Value>>,
    flat: &mut Vec<Value>,
) -> Result<(), DataError> {
    let mut values = values.into_iter().flatten();
    for Field { schema, .. } in schema.fields() {
        match (&schema.kind, values.next()) {
            (Type::Struct(_), Some(Value::Struct(inner))) => {
                lift(schema, Some(inner.values), flat)?
            }
            (Type::Struct(_), None | Some(Value::Null)) => lift(schema, None, flat)?,
            (Type::Struct(_), Some(other)) => return Err(other.unexpected("a struct")),
            (_, Some(Value::Null)) => flat.push(schema.default.clone()),
            (_, value) => flat.push(value.unwrap_or_default()),
        }
    }
    Ok(())
}
