//! Gives fields, or a whole key or value, another primitive type.

use std::mem;
use std::sync::Arc;

use super::part::{Configured, Edit, Shape, USES_DEFAULT, names, uses_default_key};
use crate::cache::Derived;
use crate::config::{Key, Kind, Parsed, Problems};
use crate::java::date_format::iso;
use crate::java::number;
use crate::{Data, DataError, Record, Schema, Str, Type, Value};

pub(super) struct Cast {
    whole: Option<Type>,
    fields: Vec<(Str, Type)>,
    uses_default: bool,
    /// The new schema, and the fields to cast by their places.
    derived: Derived<(Arc<Schema>, Vec<usize>)>,
}

impl Configured for Cast {
    fn keys() -> Vec<Key> {
        let spec = "Either field:type pairs, or one type for the whole key or value.";
        vec![Key::new("spec", Kind::List, spec).required(), uses_default_key()]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let (mut whole, mut fields) = (None, Vec::new());
        let items = names(parsed, "spec", problems);
        for item in &items {
            let (field, name) =
                item.split_once(':').map_or((None, &**item), |it| (Some(it.0), it.1));
            let mut targets = Type::PRIMITIVES.into_iter().filter(|it| *it != Type::Bytes);
            match (
                field.map(str::trim),
                targets.find(|it| it.name().eq_ignore_ascii_case(name.trim())),
            ) {
                (_, None) => {
                    let types = "int8, int16, int32, int64, float32, float64, boolean or string";
                    problems.add("spec", format!("expected {types}, not '{name:.100}'"));
                }
                (None, _) if items.len() > 1 => {
                    problems.add("spec", "a type without a field must be the only item");
                }
                (None, kind) => whole = kind,
                (Some(field), Some(kind)) => {
                    fields.retain(|(earlier, _)| earlier != field);
                    fields.push((Str::from(field), kind));
                }
            }
        }
        let uses_default = parsed.flag(USES_DEFAULT);
        Some(Self { whole, fields, uses_default, derived: Derived::default() })
    }
}

impl Edit for Cast {
    const SKIPS_NULL: bool = true;

    fn edit(&mut self, data: Data, _: &mut Record) -> Result<Data, DataError> {
        if let Some(kind) = &self.whole {
            let schema = data.schema.map(|from| {
                let derive = || {
                    // The name of a logical type would no longer be true.
                    let base = match from.logical() {
                        Some(_) => Schema::new(kind.clone()),
                        None => from.retyped(kind.clone()),
                    };
                    Ok((cast_schema(&from, base)?, Vec::new()))
                };
                self.derived.get(&from, derive).map(|(schema, _)| schema.clone())
            });
            return Ok(Data { schema: schema.transpose()?, value: cast(data.value, kind)? });
        }
        let mut shape = Shape::of(data, self.uses_default)?;
        match &mut shape {
            Shape::Map(map) => {
                for (name, kind) in &self.fields {
                    cast_field(name, map.slot(name), kind)?;
                }
            }
            Shape::Struct(it) => {
                let (schema, places) =
                    self.derived.get(&it.schema, || derive(&it.schema, &self.fields))?;
                for &at in places {
                    let field = &schema.fields()[at];
                    cast_field(&field.name, &mut it.values[at], &field.schema.kind)?;
                }
                it.schema = schema.clone();
            }
        }
        Ok(shape.into())
    }
}

fn derive(from: &Schema, casts: &[(Str, Type)]) -> Result<(Arc<Schema>, Vec<usize>), DataError> {
    let (mut fields, mut places) = (from.fields().to_vec(), Vec::new());
    for (name, kind) in casts {
        if let Some(at) = from.position(name) {
            fields[at].schema = cast_schema(&fields[at].schema, Schema::new(kind.clone()))?;
            places.push(at);
        }
    }
    Ok((from.retyped(Type::Struct(fields)).optional(from.is_optional).into(), places))
}

fn cast_schema(from: &Schema, base: Schema) -> Result<Arc<Schema>, DataError> {
    let default = cast(from.default.clone(), &base.kind)?;
    Ok(Schema { default, ..base.optional(from.is_optional) }.into())
}

fn cast_field(name: &str, value: &mut Value, to: &Type) -> Result<(), DataError> {
    *value = cast(mem::take(value), to).map_err(|error| DataError(format!("{name}: {error}")))?;
    Ok(())
}

fn cast(value: Value, to: &Type) -> Result<Value, DataError> {
    let from = value.type_name();
    let from_number = |value: Value| match to {
        Type::Boolean => {
            number::convert(&value, &Type::Int64).map(|it| Value::Boolean(it != Value::Int64(0)))
        }
        _ => number::convert(&value, to),
    };
    let cast = match (value, to) {
        (value @ Value::Null, _) | (value @ Value::String(_), Type::String) => Some(value),
        (Value::Array(_) | Value::Map(_) | Value::Struct(_), _) => None,
        (value, Type::String) => {
            let text =
                value.as_instant().map_or_else(|| value.to_string(), |it| iso(it).to_string());
            Some(Value::String(text.into()))
        }
        (Value::String(text), Type::Boolean) => {
            Some(Value::Boolean(text.eq_ignore_ascii_case("true")))
        }
        (Value::String(text), _) => number::parse(&text, to),
        (Value::Boolean(truth), _) => from_number(Value::Int8(truth.into())),
        (Value::Date(it) | Value::Time(it), _) => from_number(Value::Int32(it)),
        (Value::Timestamp(it), _) => from_number(Value::Int64(it)),
        (value, _) => from_number(value),
    };
    cast.ok_or_else(|| DataError(format!("this {from} cannot be cast to {}", to.name())))
}
