//! Makes one field a whole key or value, or makes a key of some of the value's fields.

use std::mem;
use std::sync::Arc;

use super::part::{Configured, Edit, Shape, USES_DEFAULT, names, position, uses_default_key};
use super::{Transform, Verdict};
use crate::cache::Derived;
use crate::config::{Key, Kind, Parsed, Problems};
use crate::{Data, DataError, Record, Schema, Str, Struct, Type, Value};

pub(super) struct ExtractField {
    path: Vec<String>,
    uses_default: bool,
}

impl Configured for ExtractField {
    fn keys() -> Vec<Key> {
        let syntax = "With V2, dots lead into nested fields, and backticks quote a name.";
        vec![
            Key::new("field", Kind::String, "The field to keep.").required(),
            Key::new("field.syntax.version", Kind::String, syntax)
                .one_of(&["V1", "V2"])
                .default("V1"),
            uses_default_key(),
        ]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let field = parsed.get("field")?;
        let path = match parsed.text("field.syntax.version") {
            "V2" => steps(field),
            _ => Some(vec![field.into()]),
        };
        if path.is_none() {
            problems.add("field", "a backtick is not closed");
        }
        Some(Self { path: path?, uses_default: parsed.flag(USES_DEFAULT) })
    }
}

/// A quoted name ends at a backtick that comes last or before a dot, and after no backslash.
fn steps(path: &str) -> Option<Vec<String>> {
    let (mut steps, mut pieces) = (Vec::new(), path.split('.'));
    while let Some(piece) = pieces.next() {
        let Some(quoted) = piece.strip_prefix('`') else {
            steps.push(piece.to_owned());
            continue;
        };
        let mut name = quoted.to_owned();
        while !name.ends_with('`') || name.ends_with("\\`") {
            if let Some(before) = name.strip_suffix("\\`") {
                name = format!("{before}`");
            }
            name = format!("{name}.{}", pieces.next()?);
        }
        name.pop();
        steps.push(name);
    }
    Some(steps)
}

impl Edit for ExtractField {
    fn edit(&mut self, mut data: Data, _: &mut Record) -> Result<Data, DataError> {
        for (depth, step) in self.path.iter().enumerate() {
            let uses_default = self.uses_default || depth + 1 < self.path.len();
            let place = data.schema.as_ref().map(|it| position(it, step).map(|at| (it, at)));
            let place = place.transpose()?;
            let schema = place.map(|(parent, at)| parent.fields()[at].schema.clone());
            let at = place.map_or(0, |(_, at)| at);
            let value = match data.value {
                Value::Null => Value::Null,
                _ => match Shape::of(data, uses_default)? {
                    Shape::Map(mut map) => map.remove(step).unwrap_or_default(),
                    Shape::Struct(mut it) => it.values.swap_remove(at),
                },
            };
            data = Data { schema, value };
        }
        Ok(data)
    }
}

pub(super) struct ValueToKey {
    fields: Vec<Str>,
    /// The same, as Kafka orders them in a key without a schema.
    map_keys: Vec<Str>,
    uses_default: bool,
    derived: Derived<(Arc<Schema>, Vec<usize>)>,
}

impl Configured for ValueToKey {
    fn keys() -> Vec<Key> {
        let fields = Key::new("fields", Kind::List, "The fields of the value that make the key.");
        vec![fields.required(), uses_default_key()]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let mut fields = Vec::new();
        for name in names(parsed, "fields", problems) {
            if !fields.contains(&name) {
                fields.push(name);
            }
        }
        let (map_keys, uses_default) = (in_hash_order(fields.clone()), parsed.flag(USES_DEFAULT));
        Some(Self { fields, map_keys, uses_default, derived: Derived::default() })
    }
}

/// The order of a Java `HashMap`. With any other, the key would go to another partition.
fn in_hash_order(mut names: Vec<Str>) -> Vec<Str> {
    let buckets = (names.len() * 4).div_ceil(3).next_power_of_two();
    names.sort_by_key(|name| {
        let add = |hash: u32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
        let hash = name.encode_utf16().fold(0, add);
        (hash ^ (hash >> 16)) as usize % buckets
    });
    names
}

impl Transform for ValueToKey {
    fn apply(&mut self, record: &mut Record) -> Result<Verdict, DataError> {
        let shape = Shape::of(mem::take(&mut record.value), false)?;
        record.key = match &shape {
            Shape::Map(map) => {
                let entry = |name: &Str| {
                    (Value::String(name.clone()), map.get(name).cloned().unwrap_or_default())
                };
                let entries: Vec<_> = self.map_keys.iter().map(entry).collect();
                Shape::Map(entries.into()).into()
            }
            Shape::Struct(it) => {
                let (schema, places) = self.derived.get(&it.schema, || {
                    let places = self.fields.iter().map(|name| position(&it.schema, name));
                    let places = places.collect::<Result<Vec<_>, _>>()?;
                    let fields = places.iter().map(|&at| it.schema.fields()[at].clone());
                    Ok((Schema::new(Type::Struct(fields.collect())).into(), places))
                })?;
                let values = places.iter().map(|&at| it.at(at, self.uses_default).clone());
                Struct { schema: schema.clone(), values: values.collect() }.into()
            }
        };
        record.value = shape.into();
        Ok(Verdict::Keep)
    }
}
