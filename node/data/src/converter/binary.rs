//! The converters of bytes as they are, and of one number or boolean in its binary form.

use std::sync::Arc;

use bytes::Bytes;

use super::{Converter, ConverterClass};
use crate::record::refuse;
use crate::{Data, DataError, Schema, Type, Value};

macro_rules! class {
    ($name:literal, $kind:expr) => {
        ConverterClass {
            name: concat!("org.apache.kafka.connect.converters.", $name, "Converter"),
            keys: Vec::new,
            make: |_| Ok(Box::new(Binary(Schema::new($kind).optional(true).into()))),
        }
    };
}

pub(super) const BYTE_ARRAY: ConverterClass = class!("ByteArray", Type::Bytes);
pub(super) const BOOLEAN: ConverterClass = class!("Boolean", Type::Boolean);
pub(super) const SHORT: ConverterClass = class!("Short", Type::Int16);
pub(super) const INTEGER: ConverterClass = class!("Integer", Type::Int32);
pub(super) const LONG: ConverterClass = class!("Long", Type::Int64);
pub(super) const FLOAT: ConverterClass = class!("Float", Type::Float32);
pub(super) const DOUBLE: ConverterClass = class!("Double", Type::Float64);

struct Binary(Arc<Schema>);

impl Converter for Binary {
    fn encode<'a>(
        &mut self,
        data: &'a Data,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, DataError> {
        buffer.clear();
        match (&self.0.kind, &data.value) {
            (_, Value::Null) => return Ok(None),
            (Type::Bytes, Value::Bytes(bytes)) => return Ok(Some(bytes)),
            (Type::Boolean, &Value::Boolean(it)) => buffer.push(it.into()),
            (Type::Int16, Value::Int16(it)) => buffer.extend(it.to_be_bytes()),
            (Type::Int32, Value::Int32(it)) => buffer.extend(it.to_be_bytes()),
            (Type::Int64, Value::Int64(it)) => buffer.extend(it.to_be_bytes()),
            (Type::Float32, Value::Float32(it)) => buffer.extend(it.to_be_bytes()),
            (Type::Float64, Value::Float64(it)) => buffer.extend(it.to_be_bytes()),
            (kind, other) => return Err(other.unexpected(kind.name())),
        }
        Ok(Some(buffer))
    }

    fn decode(&mut self, bytes: Option<Bytes>) -> Result<Data, DataError> {
        let value = match (&self.0.kind, bytes) {
            (_, None) => Value::Null,
            (Type::Int16, Some(bytes)) => Value::Int16(i16::from_be_bytes(sized(&bytes)?)),
            (Type::Int32, Some(bytes)) => Value::Int32(i32::from_be_bytes(sized(&bytes)?)),
            (Type::Int64, Some(bytes)) => Value::Int64(i64::from_be_bytes(sized(&bytes)?)),
            (Type::Float32, Some(bytes)) => Value::Float32(f32::from_be_bytes(sized(&bytes)?)),
            (Type::Float64, Some(bytes)) => Value::Float64(f64::from_be_bytes(sized(&bytes)?)),
            (Type::Boolean, Some(bytes)) => match sized(&bytes)? {
                [byte @ (0 | 1)] => Value::Boolean(byte == 1),
                _ => refuse!("a boolean's byte is 0 or 1"),
            },
            (_, Some(bytes)) => Value::Bytes(bytes),
        };
        Ok(Data { schema: Some(self.0.clone()), value })
    }
}

fn sized<const N: usize>(bytes: &[u8]) -> Result<[u8; N], DataError> {
    bytes.try_into().map_err(|_| DataError(format!("expected {N} bytes, found {}", bytes.len())))
}
