//! Values, with and without a schema.

use std::sync::Arc;

use bytes::Bytes;

use crate::java::calendar::DAY_MILLIS;
use crate::record::refuse;
use crate::{DataError, Decimal, Field, Map, Schema, Str, Type};

/// It is displayed as Java's `toString` gives it, but for bytes, which are shown in Base64.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Boolean(bool),
    Int8(i8),
    Int16(i16),
    Int32(i32),
    Int64(i64),
    Float32(f32),
    Float64(f64),
    String(Str),
    Bytes(Bytes),
    Decimal(Box<Decimal>),
    /// Days since 1970.
    Date(i32),
    /// Milliseconds since midnight.
    Time(i32),
    /// Milliseconds since 1970.
    Timestamp(i64),
    Array(Vec<Value>),
    Map(Map),
    Struct(Struct),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The number, if it is of an integer type.
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Int8(number) => Some(number.into()),
            Self::Int16(number) => Some(number.into()),
            Self::Int32(number) => Some(number.into()),
            Self::Int64(number) => Some(number),
            _ => None,
        }
    }

    /// Milliseconds since 1970, if it is a date, a time or a timestamp.
    pub fn as_instant(&self) -> Option<i64> {
        match *self {
            Self::Date(days) => Some(i64::from(days) * DAY_MILLIS),
            Self::Time(millis) => Some(millis.into()),
            Self::Timestamp(millis) => Some(millis),
            _ => None,
        }
    }

    /// For messages, which name types and leave out what records hold.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean(_) => "boolean",
            Self::Int8(_) => "int8",
            Self::Int16(_) => "int16",
            Self::Int32(_) => "int32",
            Self::Int64(_) => "int64",
            Self::Float32(_) => "float32",
            Self::Float64(_) => "float64",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Decimal(_) => "Decimal",
            Self::Date(_) => "Date",
            Self::Time(_) => "Time",
            Self::Timestamp(_) => "Timestamp",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Struct(_) => "struct",
        }
    }

    /// Whether it is of this type, without a look at its parts.
    pub(crate) fn is_of(&self, kind: &Type) -> bool {
        matches!(
            (self, kind),
            (Self::Boolean(_), Type::Boolean)
                | (Self::Int8(_), Type::Int8)
                | (Self::Int16(_), Type::Int16)
                | (Self::Int32(_) | Self::Date(_) | Self::Time(_), Type::Int32)
                | (Self::Int64(_) | Self::Timestamp(_), Type::Int64)
                | (Self::Float32(_), Type::Float32)
                | (Self::Float64(_), Type::Float64)
                | (Self::String(_), Type::String)
                | (Self::Bytes(_) | Self::Decimal(_), Type::Bytes)
                | (Self::Array(_), Type::Array(_))
                | (Self::Map(_), Type::Map { .. })
                | (Self::Struct(_), Type::Struct(_))
        )
    }

    pub(crate) fn unexpected(&self, expected: &str) -> DataError {
        DataError(format!("expected {expected}, found {}", self.type_name()))
    }

    /// Roughly the bytes of a copy that shares nothing.
    pub(crate) fn weight(&self) -> usize {
        let parts = match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Decimal(decimal) => decimal.weight(),
            Self::Array(items) => items.iter().map(Self::weight).sum(),
            Self::Map(map) => map.iter().map(|(key, value)| key.weight() + value.weight()).sum(),
            Self::Struct(it) => it.iter().map(|(field, it)| field.name.len() + it.weight()).sum(),
            _ => 0,
        };
        size_of::<Self>() + parts
    }
}

impl From<Decimal> for Value {
    fn from(decimal: Decimal) -> Self {
        Self::Decimal(Box::new(decimal))
    }
}

/// A value for each field of a schema.
#[derive(Clone, Debug, PartialEq)]
pub struct Struct {
    pub(crate) schema: Arc<Schema>,
    pub(crate) values: Vec<Value>,
}

impl Struct {
    /// Takes the values in the order of the fields. Converters check their types.
    pub fn new(schema: Arc<Schema>, values: Vec<Value>) -> Result<Self, DataError> {
        match &schema.kind {
            Type::Struct(fields) if fields.len() == values.len() => Ok(Self { schema, values }),
            Type::Struct(fields) => refuse!("{} values for {} fields", values.len(), fields.len()),
            other => refuse!("a struct cannot have the schema of {}", other.name()),
        }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// A null is not replaced by the field's default.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.schema.position(name).map(|at| &self.values[at])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Field, &Value)> {
        self.schema.fields().iter().zip(&self.values)
    }

    /// The value at a place, or if so asked, the default in place of a null.
    pub(crate) fn at(&self, place: usize, uses_default: bool) -> &Value {
        match &self.values[place] {
            Value::Null if uses_default => &self.schema.fields()[place].schema.default,
            value => value,
        }
    }

    pub(crate) fn fill_in_defaults(&mut self) {
        for (field, value) in self.schema.fields().iter().zip(&mut self.values) {
            if value.is_null() {
                *value = field.schema.default.clone();
            }
        }
    }
}

/// A key, a value or a header's value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    pub schema: Option<Arc<Schema>>,
    pub value: Value,
}

// One for each thread, so that tasks do not contend for a reference count.
thread_local! {
    static STRING: Arc<Schema> = Schema::new(Type::String).into();
    static BYTES: Arc<Schema> = Schema::new(Type::Bytes).into();
}

impl Data {
    /// With the schema of a required string.
    pub fn string(text: Str) -> Self {
        Self { schema: Some(STRING.with(Arc::clone)), value: Value::String(text) }
    }

    /// With the schema of required bytes.
    pub fn bytes(bytes: Bytes) -> Self {
        Self { schema: Some(BYTES.with(Arc::clone)), value: Value::Bytes(bytes) }
    }

    pub fn schemaless(value: Value) -> Self {
        Self { schema: None, value }
    }
}

impl From<Struct> for Data {
    fn from(value: Struct) -> Self {
        Self { schema: Some(value.schema.clone()), value: Value::Struct(value) }
    }
}
