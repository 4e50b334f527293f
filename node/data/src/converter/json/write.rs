//! Writes values as JSON, byte for byte as Kafka does, since a key's bytes choose its partition.

use std::mem;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;

use super::scan::plain_length;
use crate::java::text::append;
use crate::record::refuse;
use crate::{DataError, Decimal, Logical, Map, Schema, Struct, Type, Value};

pub(super) struct Writer<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) uses_default: bool,
    pub(super) has_numeric_decimals: bool,
}

impl Writer<'_> {
    #[inline]
    pub(super) fn raw(&mut self, json: &str) {
        self.out.extend_from_slice(json.as_bytes());
    }

    pub(super) fn value(
        &mut self,
        schema: Option<&Schema>,
        value: &Value,
    ) -> Result<(), DataError> {
        let value = match schema {
            Some(schema) if value.is_null() => schema.for_null(self.uses_default)?,
            Some(Schema { kind, .. }) if !value.is_of(kind) => {
                return Err(value.unexpected(kind.name()));
            }
            _ => value,
        };
        let kind = schema.map(|schema| &schema.kind);
        match *value {
            Value::String(ref text) => self.string(text),
            Value::Int8(it) => self.integer(it.into()),
            Value::Int16(it) => self.integer(it.into()),
            Value::Int32(it) | Value::Date(it) | Value::Time(it) => self.integer(it.into()),
            Value::Int64(it) | Value::Timestamp(it) => self.integer(it),
            Value::Float32(it) if !it.is_finite() => append(self.out, format_args!("\"{value}\"")),
            Value::Float64(it) if !it.is_finite() => append(self.out, format_args!("\"{value}\"")),
            Value::Float32(_) | Value::Float64(_) => append(self.out, value),
            Value::Null => self.raw("null"),
            Value::Boolean(it) => self.raw(if it { "true" } else { "false" }),
            Value::Bytes(ref bytes) => self.base64(bytes),
            Value::Decimal(ref decimal) => self.decimal(schema, decimal)?,
            Value::Array(ref items) => {
                let schema =
                    if let Some(Type::Array(items)) = kind { Some(&**items) } else { None };
                self.list(*b"[]", items, |writer, item| writer.value(schema, item))?;
            }
            Value::Map(ref map) => self.map(kind, map)?,
            Value::Struct(ref it) => self.fields(schema.unwrap_or(&it.schema), it)?,
        }
        Ok(())
    }

    pub(super) fn list<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), DataError>,
    ) -> Result<(), DataError> {
        self.out.push(open);
        let mut is_first = true;
        for item in items {
            if !mem::take(&mut is_first) {
                self.out.push(b',');
            }
            write(self, item)?;
        }
        self.out.push(close);
        Ok(())
    }

    pub(super) fn key(&mut self, name: &str) {
        self.string(name);
        self.out.push(b':');
    }

    pub(super) fn integer(&mut self, number: i64) {
        self.raw(itoa::Buffer::new().format(number));
    }

    pub(super) fn string(&mut self, mut text: &str) {
        self.out.reserve(text.len() + 2);
        self.out.push(b'"');
        loop {
            let (plain, rest) = text.split_at(plain_length::<true>(text.as_bytes()));
            self.raw(plain);
            let mut rest = rest.chars();
            match rest.next() {
                None => return self.out.push(b'"'),
                Some('"') => self.raw("\\\""),
                Some('\\') => self.raw(r"\\"),
                Some('\x08') => self.raw(r"\b"),
                Some('\x0c') => self.raw(r"\f"),
                Some('\n') => self.raw(r"\n"),
                Some('\r') => self.raw(r"\r"),
                Some('\t') => self.raw(r"\t"),
                Some(other) => {
                    for unit in other.encode_utf16(&mut [0; 2]) {
                        append(self.out, format_args!(r"\u{unit:04X}"));
                    }
                }
            }
            text = rest.as_str();
        }
    }

    fn base64(&mut self, bytes: &[u8]) {
        append(self.out, format_args!("\"{}\"", Base64Display::new(bytes, &BASE64_STANDARD)));
    }

    fn decimal(&mut self, schema: Option<&Schema>, decimal: &Decimal) -> Result<(), DataError> {
        match schema.map(Schema::logical) {
            Some(Some(Logical::Decimal { scale })) if !self.has_numeric_decimals => {
                let Some(rescaled) = decimal.rescaled(scale) else {
                    refuse!("a decimal of scale {} does not fit scale {scale}", decimal.scale());
                };
                self.base64(&rescaled.to_bytes());
            }
            Some(None) => refuse!("expected bytes, found Decimal"),
            _ => append(self.out, decimal),
        }
        Ok(())
    }

    /// An object if its keys are strings, and else an array of pairs.
    fn map(&mut self, kind: Option<&Type>, map: &Map) -> Result<(), DataError> {
        let (keys, values) = match kind {
            Some(Type::Map { keys, values }) => (Some(&**keys), Some(&**values)),
            _ => (None, None),
        };
        let is_object = match keys {
            Some(keys) => matches!(keys.kind, Type::String),
            None => map.iter().all(|(key, _)| key.as_str().is_some()),
        };
        if is_object {
            return self.list(*b"{}", map.iter(), |writer, (key, value)| {
                writer.key(key.as_str().ok_or_else(|| key.unexpected("a string as the key"))?);
                writer.value(values, value)
            });
        }
        self.list(*b"[]", map.iter(), |writer, (key, value)| {
            let pair = [(keys, key), (values, value)];
            writer.list(*b"[]", pair, |writer, (schema, part)| writer.value(schema, part))
        })
    }

    fn fields(&mut self, schema: &Schema, it: &Struct) -> Result<(), DataError> {
        if !std::ptr::eq(schema, &*it.schema) && schema.fields() != it.schema.fields() {
            refuse!("a struct has other fields than its schema");
        }
        self.list(*b"{}", it.iter(), |writer, (field, value)| {
            writer.key(&field.name);
            let written = writer.value(Some(&field.schema), value);
            written.map_err(|error| DataError(format!("{:.100}: {error}", field.name)))
        })
    }
}
