//! Describes values.

use std::sync::Arc;

use foldhash::HashSet;

use crate::record::refuse;
use crate::{DataError, Str, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    String,
    Bytes,
    Array(Arc<Schema>),
    Map { keys: Arc<Schema>, values: Arc<Schema> },
    Struct(Vec<Field>),
}

impl Type {
    /// The types without parts.
    pub(crate) const PRIMITIVES: [Self; 9] = [
        Self::Boolean,
        Self::Int8,
        Self::Int16,
        Self::Int32,
        Self::Int64,
        Self::Float32,
        Self::Float64,
        Self::String,
        Self::Bytes,
    ];

    /// A struct, unless two of its fields have one name.
    pub fn with_fields(fields: Vec<Field>) -> Result<Self, DataError> {
        let mut seen = HashSet::default();
        if let Some(twice) = fields.iter().find(|field| !seen.insert(field.name.as_str())) {
            refuse!("a struct cannot have two fields named '{:.100}'", twice.name);
        }
        Ok(Self::Struct(fields))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::Int8 => "int8",
            Self::Int16 => "int16",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Float32 => "float32",
            Self::Float64 => "float64",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Array(_) => "array",
            Self::Map { .. } => "map",
            Self::Struct(_) => "struct",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: Str,
    pub schema: Arc<Schema>,
}

impl Field {
    pub fn new(name: impl Into<Str>, schema: impl Into<Arc<Schema>>) -> Self {
        Self { name: name.into(), schema: schema.into() }
    }
}

/// A meaning that a schema's name gives to a primitive type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logical {
    Decimal { scale: i32 },
    Date,
    Time,
    Timestamp,
}

pub(crate) const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";
const DATE: &str = "org.apache.kafka.connect.data.Date";
const TIME: &str = "org.apache.kafka.connect.data.Time";
const TIMESTAMP: &str = "org.apache.kafka.connect.data.Timestamp";

/// What is derived from a schema is cached by its address, so let records share one `Arc`.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub kind: Type,
    pub is_optional: bool,
    /// Null if there is none.
    pub default: Value,
    pub name: Option<Str>,
    pub version: Option<i32>,
    pub doc: Option<Str>,
    pub parameters: Vec<(Str, Str)>,
}

impl Schema {
    /// One that allows no null.
    pub fn new(kind: Type) -> Self {
        Self {
            kind,
            is_optional: false,
            default: Value::Null,
            name: None,
            version: None,
            doc: None,
            parameters: Vec::new(),
        }
    }

    #[must_use]
    pub fn optional(self, is_optional: bool) -> Self {
        Self { is_optional, ..self }
    }

    /// One of another type, with this one's name, version, doc and parameters.
    pub(crate) fn retyped(&self, kind: Type) -> Self {
        Self {
            name: self.name.clone(),
            version: self.version,
            doc: self.doc.clone(),
            parameters: self.parameters.clone(),
            ..Self::new(kind)
        }
    }

    pub fn logical(&self) -> Option<Logical> {
        match (self.name.as_deref()?, &self.kind) {
            (DECIMAL, Type::Bytes) => {
                let (_, scale) = self.parameters.iter().find(|(name, _)| name == "scale")?;
                Some(Logical::Decimal { scale: scale.parse().ok()? })
            }
            (DATE, Type::Int32) => Some(Logical::Date),
            (TIME, Type::Int32) => Some(Logical::Time),
            (TIMESTAMP, Type::Int64) => Some(Logical::Timestamp),
            _ => None,
        }
    }

    /// Only a struct has any.
    pub fn fields(&self) -> &[Field] {
        match &self.kind {
            Type::Struct(fields) => fields,
            _ => &[],
        }
    }

    /// The place of a field among [`Schema::fields`].
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields().iter().position(|field| field.name == name)
    }

    /// What a null stands for, if it is allowed.
    pub(crate) fn for_null(&self, uses_default: bool) -> Result<&Value, DataError> {
        match &self.default {
            default if uses_default && !default.is_null() => Ok(default),
            _ if self.is_optional => Ok(&Value::Null),
            _ => refuse!("a required {} is null or missing", self.kind.name()),
        }
    }
}

impl From<Logical> for Schema {
    fn from(logical: Logical) -> Self {
        let (kind, name, parameters) = match logical {
            Logical::Decimal { scale } => {
                (Type::Bytes, DECIMAL, vec![("scale".into(), scale.to_string().into())])
            }
            Logical::Date => (Type::Int32, DATE, Vec::new()),
            Logical::Time => (Type::Int32, TIME, Vec::new()),
            Logical::Timestamp => (Type::Int64, TIMESTAMP, Vec::new()),
        };
        Self { name: Some(Str::from_static(name)), version: Some(1), parameters, ..Self::new(kind) }
    }
}
