//! The default converter of headers, which writes text and infers a type from it.

use std::fmt::{self, Display};
use std::sync::Arc;

use bytes::Bytes;

use super::{Converter, ConverterClass, lossy};
use crate::java::calendar::DAY_MILLIS;
use crate::java::date_format::{ISO_DATE, ISO_TIME, ISO_TIMESTAMP, iso};
use crate::java::number::{convert, exactly};
use crate::java::text::{append, list};
use crate::{DEPTH_MAX, Data, DataError, Decimal, Logical, Schema, Str, Type, Value};

pub(super) const CLASS: ConverterClass = ConverterClass {
    name: "org.apache.kafka.connect.storage.SimpleHeaderConverter",
    keys: Vec::new,
    make: |_| Ok(Box::new(Simple)),
};

/// Each can stand for those before it.
const NUMBERS: [Type; 6] =
    [Type::Int8, Type::Int16, Type::Int32, Type::Int64, Type::Float32, Type::Float64];

struct Simple;

impl Converter for Simple {
    fn encode<'a>(
        &mut self,
        data: &'a Data,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, DataError> {
        buffer.clear();
        match &data.value {
            Value::Null => return Ok(None),
            Value::String(text) => return Ok(Some(text.as_bytes())),
            value @ Value::Bytes(_) => append(buffer, value),
            value => append(buffer, fmt::from_fn(|f| show(f, value))),
        }
        Ok(Some(buffer))
    }

    fn decode(&mut self, bytes: Option<Bytes>) -> Result<Data, DataError> {
        Ok(bytes.map(lossy).map(infer).unwrap_or_default())
    }
}

fn show(f: &mut fmt::Formatter<'_>, value: &Value) -> fmt::Result {
    let quote = |f: &mut fmt::Formatter<'_>, text: &str| {
        write!(f, "\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
    };
    match value {
        Value::String(text) => quote(f, text),
        Value::Bytes(_) => write!(f, "\"{value}\""),
        Value::Array(items) => list(f, ["[", ",", "]"], items, show),
        Value::Map(map) => list(f, ["{", ",", "}"], map.iter(), |f, (key, value)| {
            show(f, key).and(f.write_str(":")).and(show(f, value))
        }),
        Value::Struct(it) => list(f, ["{", ",", "}"], it.iter().enumerate(), |f, (at, entry)| {
            quote(f, &entry.0.name).and(f.write_str(":")).and(show(f, it.at(at, true)))
        }),
        _ => match value.as_instant() {
            Some(millis) => iso(millis).fmt(f),
            None => value.fmt(f),
        },
    }
}

/// What all of the text spells: a null, boolean, number, date, time, array or map. Else a string.
pub(crate) fn infer(text: Str) -> Data {
    let mut rest = Rest(&text);
    // Only within an array or a map do quotes mark a string.
    let found = if text.trim_start().starts_with('"') { None } else { rest.value(0) };
    found.filter(|_| rest.0.trim_start().is_empty()).unwrap_or_else(|| Data::string(text))
}

fn typed(schema: Schema, value: Value) -> Data {
    Data { schema: Some(schema.into()), value }
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl Rest<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> Option<Data> {
        if depth > DEPTH_MAX {
            None
        } else if self.take("\"") {
            self.quoted()
        } else if self.take("[") {
            self.array(depth + 1)
        } else if self.take("{") {
            self.map(depth + 1)
        } else if self.take("null") {
            Some(Data::default())
        } else if self.take("true") {
            Some(typed(Schema::new(Type::Boolean), Value::Boolean(true)))
        } else if self.take("false") {
            Some(typed(Schema::new(Type::Boolean), Value::Boolean(false)))
        } else {
            self.temporal().or_else(|| self.number())
        }
    }

    /// As in Kafka, the backslashes of escapes stay in the string.
    fn quoted(&mut self) -> Option<Data> {
        let mut is_escaped = false;
        let text;
        (text, self.0) = self.0.split_once(|it| {
            let is_end = it == '"' && !is_escaped;
            is_escaped = it == '\\' && !is_escaped;
            is_end
        })?;
        let mut inside = Rest(text);
        let temporal = inside.temporal().filter(|_| inside.0.is_empty());
        Some(temporal.unwrap_or_else(|| Data::string(text.into())))
    }

    fn array(&mut self, depth: usize) -> Option<Data> {
        let mut items = Vec::new();
        while !self.take("]") {
            items.push(self.value(depth)?);
            if !self.take(",") && !self.0.starts_with(']') {
                return None;
            }
        }
        let (schema, items) = unify(items)?;
        let schema = schema.map(|items| Schema::new(Type::Array(items)).into());
        Some(Data { schema, value: Value::Array(items) })
    }

    fn map(&mut self, depth: usize) -> Option<Data> {
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        while !self.take("}") {
            keys.push(self.value(depth).filter(|key| !key.value.is_null() && self.take(":"))?);
            values.push(self.value(depth)?);
            self.take(",");
        }
        let ((key_schema, keys), (value_schema, values)) = (unify(keys)?, unify(values)?);
        let kind = key_schema.zip(value_schema).map(|(keys, values)| Type::Map { keys, values });
        let entries: Vec<_> = keys.into_iter().zip(values).collect();
        Some(Data {
            schema: kind.map(|it| Schema::new(it).into()),
            value: Value::Map(entries.into()),
        })
    }

    fn temporal(&mut self) -> Option<Data> {
        if !self.0.starts_with(|it: char| it.is_ascii_digit()) {
            return None;
        }
        let forms = [
            (24, &ISO_TIMESTAMP, Logical::Timestamp),
            (13, &ISO_TIME, Logical::Time),
            (10, &ISO_DATE, Logical::Date),
        ];
        forms.into_iter().find_map(|(length, format, logical)| {
            let (text, rest) = self.0.split_at_checked(length)?;
            let millis = format.parse(text).filter(|&it| format.show(it).to_string() == text)?;
            self.0 = rest;
            let value = match logical {
                Logical::Date => Value::Date((millis / DAY_MILLIS) as i32),
                Logical::Time => Value::Time(millis as i32),
                _ => Value::Timestamp(millis),
            };
            Some(typed(logical.into(), value))
        })
    }

    /// Of the narrowest type that has its range.
    fn number(&mut self) -> Option<Data> {
        if !self.0.starts_with(|it: char| it.is_ascii_digit() || it == '+' || it == '-') {
            return None;
        }
        let text;
        (text, self.0) = self.0.split_at(self.0.find([',', ':', ']', '}']).unwrap_or(self.0.len()));
        let decimal: Decimal = text.trim_end().parse().ok()?;
        let (whole, scale) = (decimal.to_i64(), decimal.scale());
        let narrowest = NUMBERS.into_iter().find_map(|kind| {
            let value = match kind {
                Type::Float32 | Type::Float64 if scale == 0 => None,
                Type::Float32 => {
                    Some(decimal.to_float()).filter(|it: &f32| it.is_finite()).map(Value::Float32)
                }
                Type::Float64 => {
                    Some(decimal.to_float()).filter(|it: &f64| it.is_finite()).map(Value::Float64)
                }
                _ => exactly(whole?, &kind),
            };
            Some(typed(Schema::new(kind), value?))
        });
        Some(narrowest.unwrap_or_else(|| typed(Logical::Decimal { scale }.into(), decimal.into())))
    }
}

/// The values, and the schema that suits them all if there is one. That never allows a null.
fn unify(items: Vec<Data>) -> Option<(Option<Arc<Schema>>, Vec<Value>)> {
    let rank = |it: &Schema| {
        NUMBERS.iter().position(|kind| *kind == it.kind).filter(|_| it.name.is_none())
    };
    let schemas = items.iter().filter(|it| !it.value.is_null()).map(|it| it.schema.as_ref());
    let common = schemas.reduce(|left, right| match (left?, right?) {
        (left, right) if left == right => Some(left),
        (left, right) => Some(if rank(left)? < rank(right)? { right } else { left }),
    });
    let common = common.flatten().cloned();
    let values = items.into_iter().map(|Data { value, .. }| match &common {
        Some(_) if value.is_null() => None,
        Some(schema) => Some(convert(&value, &schema.kind).unwrap_or(value)),
        None => Some(value),
    });
    let values = values.collect::<Option<_>>()?;
    Some((common, values))
}
