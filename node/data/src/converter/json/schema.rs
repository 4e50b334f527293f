//! Schemas as JSON.

use std::sync::Arc;

use bytes::Bytes;

use super::read::Reader;
use super::write::Writer;
use crate::record::refuse;
use crate::schema::DECIMAL;
use crate::{DataError, Field, Schema, Str, Type, Value};

fn type_name(kind: &Type) -> &'static str {
    match kind {
        Type::Float32 => "float",
        Type::Float64 => "double",
        other => other.name(),
    }
}

/// `None` for `null`.
pub(super) fn parse(json: &Bytes, uses_default: bool) -> Result<Option<Arc<Schema>>, DataError> {
    let mut reader = Reader::new(json, uses_default);
    let schema = match reader.scan.take(b"null") {
        true => Ok(None),
        false => reader.schema().map(|(schema, _)| Some(schema)),
    };
    let whole = schema.and_then(|schema| reader.scan.end().map(|()| schema));
    whole.map_err(|error| DataError(format!("in the schema: {error}")))
}

/// The members that a type is made of.
#[derive(Default)]
struct Parts {
    name: Option<Str>,
    items: Option<Arc<Schema>>,
    keys: Option<Arc<Schema>>,
    values: Option<Arc<Schema>>,
    fields: Option<Vec<Field>>,
}

impl Parts {
    fn into_type(self) -> Result<Type, DataError> {
        let lacks = |member: &str| DataError(format!("\"{member}\" is missing"));
        match self.name.as_deref().ok_or_else(|| lacks("type"))? {
            "array" => Ok(Type::Array(self.items.ok_or_else(|| lacks("items"))?)),
            "map" => Ok(Type::Map {
                keys: self.keys.ok_or_else(|| lacks("keys"))?,
                values: self.values.ok_or_else(|| lacks("values"))?,
            }),
            "struct" => Type::with_fields(self.fields.ok_or_else(|| lacks("fields"))?),
            name => (Type::PRIMITIVES.into_iter().find(|kind| type_name(kind) == name))
                .ok_or_else(|| DataError(format!("there is no type '{name:.100}'"))),
        }
    }
}

impl Reader<'_> {
    /// A schema, and its name as a field. As in Kafka, a member of the wrong type counts as absent.
    fn schema(&mut self) -> Result<(Arc<Schema>, Option<Str>), DataError> {
        let (mut schema, mut parts) = (Schema::new(Type::Bytes), Parts::default());
        let (mut field, mut default) = (None, None);
        let mut more = self.scan.open(b'{')?;
        while more {
            match (&*self.scan.key()?, self.scan.peek()) {
                (b"type", Some(b'"')) => parts.name = Some(self.scan.string()?),
                (b"field", Some(b'"')) => field = Some(self.scan.string()?),
                (b"name", Some(b'"')) => schema.name = Some(self.scan.string()?),
                (b"doc", Some(b'"')) => schema.doc = Some(self.scan.string()?),
                (b"optional", _) => schema.is_optional = self.scan.skip()? == b"true",
                (b"version", _) => {
                    schema.version = self.value(None)?.as_integer().map(|it| it as i32)
                }
                (b"parameters", Some(b'{')) => schema.parameters = self.parameters()?,
                (b"default", _) => default = Some(self.scan.set_aside()?),
                (b"items", Some(b'{')) => parts.items = Some(self.schema()?.0),
                (b"keys", Some(b'{')) => parts.keys = Some(self.schema()?.0),
                (b"values", Some(b'{')) => parts.values = Some(self.schema()?.0),
                (b"fields", Some(b'[')) => parts.fields = Some(self.array(Self::field)?),
                _ => drop(self.scan.skip()?),
            }
            more = self.scan.more(b'}')?;
        }
        schema.kind = parts.into_type()?;
        if schema.name.as_deref() == Some(DECIMAL) && schema.logical().is_none() {
            refuse!("a decimal has the type bytes, and a whole number as its parameter \"scale\"");
        }
        let mut schema = Arc::new(schema);
        if let Some(place) = default {
            let default = self.value_at(place, Some(&schema))?;
            Arc::make_mut(&mut schema).default = default;
        }
        Ok((schema, field))
    }

    fn field(&mut self) -> Result<Field, DataError> {
        match self.schema()? {
            (schema, Some(name)) => Ok(Field { name, schema }),
            _ => refuse!("a struct's field lacks its name, \"field\""),
        }
    }

    fn parameters(&mut self) -> Result<Vec<(Str, Str)>, DataError> {
        let Value::Map(map) = self.value(None)? else { refuse!("parameters are an object") };
        let strings = map.into_entries().into_iter().map(|entry| match entry {
            (Value::String(name), Value::String(value)) => Ok((name, value)),
            (_, other) => Err(other.unexpected("a string as a parameter")),
        });
        strings.collect()
    }
}

impl Writer<'_> {
    pub(super) fn schema(&mut self, schema: &Schema, field: Option<&str>) -> Result<(), DataError> {
        self.raw(r#"{"type":"#);
        self.string(type_name(&schema.kind));
        match &schema.kind {
            Type::Array(items) => self.member("items").schema(items, None)?,
            Type::Map { keys, values } => {
                self.member("keys").schema(keys, None)?;
                self.member("values").schema(values, None)?;
            }
            Type::Struct(fields) => {
                self.member("fields").list(*b"[]", fields, |writer, field| {
                    writer.schema(&field.schema, Some(&field.name))
                })?
            }
            _ => {}
        }
        self.member("optional").value(None, &Value::Boolean(schema.is_optional))?;
        if let Some(name) = &schema.name {
            self.member("name").string(name);
        }
        if let Some(version) = schema.version {
            self.member("version").integer(version.into());
        }
        if let Some(doc) = &schema.doc {
            self.member("doc").string(doc);
        }
        if !schema.parameters.is_empty() {
            self.member("parameters").list(
                *b"{}",
                &schema.parameters,
                |writer, (name, value)| {
                    writer.key(name);
                    writer.string(value);
                    Ok(())
                },
            )?;
        }
        if !schema.default.is_null() {
            self.member("default").value(Some(schema), &schema.default)?;
        }
        if let Some(field) = field {
            self.member("field").string(field);
        }
        self.raw("}");
        Ok(())
    }

    /// Begins a member that is not the first.
    fn member(&mut self, name: &str) -> &mut Self {
        self.raw(",");
        self.key(name);
        self
    }
}
