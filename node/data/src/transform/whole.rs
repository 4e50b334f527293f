//! Wraps a whole key or value in a field, or renames its schema.

use std::sync::Arc;

use super::part::{Configured, Edit, Shape, USES_DEFAULT, uses_default_key};
use crate::cache::Derived;
use crate::config::{Key, Kind, Parsed, Problems};
use crate::record::refuse;
use crate::{Data, DataError, Field, Record, Schema, Str, Struct, Type, Value};

pub(super) struct HoistField {
    name: Str,
    derived: Derived<Arc<Schema>>,
}

impl Configured for HoistField {
    fn keys() -> Vec<Key> {
        vec![Key::new("field", Kind::String, "The name of the one field.").required()]
    }

    fn new(parsed: &Parsed, _: &mut Problems) -> Option<Self> {
        Some(Self { name: parsed.get("field")?.into(), derived: Derived::default() })
    }
}

impl Edit for HoistField {
    fn edit(&mut self, Data { schema, value }: Data, _: &mut Record) -> Result<Data, DataError> {
        let Some(inner) = schema else {
            return Ok(Shape::Map(vec![(Value::String(self.name.clone()), value)].into()).into());
        };
        let schema = self.derived.get(&inner, || {
            let field = Field::new(self.name.clone(), inner.clone());
            Ok(Schema::new(Type::Struct(vec![field])).into())
        })?;
        Ok(Struct { schema: schema.clone(), values: vec![value] }.into())
    }
}

pub(super) struct SetSchemaMetadata {
    name: Option<Str>,
    version: Option<i32>,
    uses_default: bool,
    derived: Derived<Arc<Schema>>,
}

impl Configured for SetSchemaMetadata {
    fn keys() -> Vec<Key> {
        vec![
            Key::new("schema.name", Kind::String, "The schema's new name."),
            Key::new("schema.version", Kind::Int, "The schema's new version."),
            uses_default_key(),
        ]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let name = parsed.get("schema.name").map(Str::from);
        let version = parsed.get("schema.version").and_then(|it| it.parse().ok());
        let is_version_wrong = problems.0.iter().any(|it| it.key == "schema.version");
        if name.is_none() && version.is_none() && !is_version_wrong {
            problems.add("schema.name", "it is required, unless schema.version is set");
        }
        let uses_default = parsed.flag(USES_DEFAULT);
        Some(Self { name, version, uses_default, derived: Derived::default() })
    }
}

impl Edit for SetSchemaMetadata {
    fn edit(&mut self, data: Data, _: &mut Record) -> Result<Data, DataError> {
        let from = match &data.schema {
            Some(schema) => schema,
            None if data.value.is_null() => return Ok(data),
            None => refuse!("there is no schema to set a name or a version on"),
        };
        let schema = self.derived.get(from, || {
            let name = self.name.clone().or(from.name.clone());
            Ok(Schema { name, version: self.version.or(from.version), ..(**from).clone() }.into())
        })?;
        if !matches!(data.value, Value::Struct(_)) {
            return Ok(Data { schema: Some(schema.clone()), ..data });
        }
        let mut shape = Shape::of(data, self.uses_default)?;
        if let Shape::Struct(it) = &mut shape {
            it.schema = schema.clone();
        }
        Ok(shape.into())
    }
}
