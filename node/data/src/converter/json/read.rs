//! Reads JSON straight into values, guided by their schema if they have one.

use std::mem;
use std::sync::Arc;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytes::Bytes;
use foldhash::HashMap;

use super::scan::Scanner;
use crate::java::calendar::DAY_MILLIS;
use crate::java::number;
use crate::record::refuse;
use crate::{DataError, Decimal, Field, Logical, Schema, Struct, Type, Value};

/// What nulls, absent fields and their defaults may take in one message. Without a limit, a small
/// message could name a large default any number of times.
const FILLED_BYTES_MAX: usize = 64 << 20;

/// In a struct with more fields, those that come out of order are found by hashing.
const FIELDS_SEARCHED_MAX: usize = 64;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub(super) struct Reader<'a> {
    pub(super) scan: Scanner<'a>,
    uses_default: bool,
    filled_bytes: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(input: &'a Bytes, uses_default: bool) -> Self {
        Self { scan: Scanner::new(input), uses_default, filled_bytes: 0 }
    }

    pub(super) fn value(&mut self, schema: Option<&Arc<Schema>>) -> Result<Value, DataError> {
        match schema {
            Some(schema) => self.typed(schema),
            None => self.untyped(),
        }
    }

    /// Reads a value that was set aside.
    pub(super) fn value_at(
        &mut self,
        place: Scanner<'a>,
        schema: Option<&Arc<Schema>>,
    ) -> Result<Value, DataError> {
        let here = mem::replace(&mut self.scan, place);
        let value = self.value(schema);
        self.scan = here;
        value
    }

    fn untyped(&mut self) -> Result<Value, DataError> {
        match self.scan.peek() {
            Some(b'"') => self.scan.string().map(Value::String),
            Some(b'[') => self.array(|reader| reader.untyped()).map(Value::Array),
            Some(b'{') => self.object(None),
            Some(b'-' | b'0'..=b'9') => match self.scan.number()? {
                (text, true) => match text.parse() {
                    Ok(number) => Ok(Value::Int64(number)),
                    Err(_) => Ok(text.parse::<Decimal>()?.into()),
                },
                (text, false) => Ok(Value::Float64(text.parse().unwrap_or(f64::NAN))),
            },
            _ if self.scan.take(b"null") => Ok(Value::Null),
            _ => self.boolean().map_err(|_| self.scan.expected("a value")),
        }
    }

    fn typed(&mut self, schema: &Arc<Schema>) -> Result<Value, DataError> {
        if self.scan.take(b"null") {
            return self.null(schema, "");
        }
        match (&schema.kind, schema.logical()) {
            (_, Some(logical)) => self.logical(logical),
            (Type::Boolean, _) => self.boolean(),
            (Type::String, _) => self.scan.string().map(Value::String),
            (Type::Bytes, _) => Ok(Value::Bytes(self.base64()?.into())),
            (Type::Array(items), _) => self.array(|reader| reader.typed(items)).map(Value::Array),
            (Type::Map { keys, values }, _) if keys.kind == Type::String => {
                self.object(Some(values))
            }
            (Type::Map { keys, values }, _) => {
                Ok(Value::Map(self.array(|reader| reader.pair(keys, values))?.into()))
            }
            (Type::Struct(fields), _) => {
                Ok(Value::Struct(Struct { values: self.fields(fields)?, schema: schema.clone() }))
            }
            (kind @ (Type::Float32 | Type::Float64), _) => self.float(kind),
            (kind, _) => {
                let value = number::exactly(self.integer()?, kind);
                value.ok_or_else(|| self.scan.expected(&format!("an {} to end", kind.name())))
            }
        }
    }

    fn null(&mut self, schema: &Schema, name: &str) -> Result<Value, DataError> {
        // A transform or a converter may put the default in later.
        self.filled_bytes += name.len() + schema.default.weight();
        if self.filled_bytes > FILLED_BYTES_MAX {
            refuse!("nulls and defaults would take more than {FILLED_BYTES_MAX} bytes");
        }
        schema.for_null(self.uses_default).cloned()
    }

    fn boolean(&mut self) -> Result<Value, DataError> {
        match self.scan.take(b"true") {
            false if !self.scan.take(b"false") => Err(self.scan.expected("a boolean")),
            truth => Ok(Value::Boolean(truth)),
        }
    }

    fn integer(&mut self) -> Result<i64, DataError> {
        let number = match self.scan.number()? {
            (text, true) => text.parse().ok(),
            (text, false) => text.parse::<Decimal>()?.to_i64(),
        };
        number.ok_or_else(|| self.scan.expected("a whole number of 64 bits to end"))
    }

    /// What JSON has no number for comes as a string.
    fn float(&mut self, kind: &Type) -> Result<Value, DataError> {
        let special = ["\"NaN\"", "\"Infinity\"", "\"-Infinity\""];
        let text = match special.into_iter().find(|it| self.scan.take(it.as_bytes())) {
            Some(quoted) => quoted.trim_matches('"'),
            None => self.scan.number()?.0,
        };
        number::parse(text, kind).ok_or_else(|| self.scan.expected("a number to end"))
    }

    fn base64(&mut self) -> Result<Vec<u8>, DataError> {
        let mut text = self.scan.unquoted()?;
        if text.iter().any(u8::is_ascii_whitespace) {
            text.to_mut().retain(|it| !it.is_ascii_whitespace());
        }
        BASE64.decode(text).map_err(|_| self.scan.expected("Base64 in the string that ends"))
    }

    fn logical(&mut self, logical: Logical) -> Result<Value, DataError> {
        match logical {
            Logical::Decimal { scale } if self.scan.peek() == Some(b'"') => {
                Ok(Decimal::from_bytes(&self.base64()?, scale)?.into())
            }
            Logical::Decimal { .. } => Ok(self.scan.number()?.0.parse::<Decimal>()?.into()),
            Logical::Date => match self.integer()?.try_into() {
                Ok(days) => Ok(Value::Date(days)),
                Err(_) => refuse!("a date's days do not fit in 32 bits"),
            },
            Logical::Time => match self.integer()? {
                millis @ 0..=DAY_MILLIS => Ok(Value::Time(millis as i32)),
                _ => refuse!("a time has from 0 to {DAY_MILLIS} milliseconds"),
            },
            Logical::Timestamp => self.integer().map(Value::Timestamp),
        }
    }

    pub(super) fn array<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, DataError>,
    ) -> Result<Vec<T>, DataError> {
        let (mut items, mut more) = (Vec::new(), self.scan.open(b'[')?);
        while more {
            items.push(item(self)?);
            more = self.scan.more(b']')?;
        }
        Ok(items)
    }

    fn object(&mut self, values: Option<&Arc<Schema>>) -> Result<Value, DataError> {
        let (mut entries, mut more) = (Vec::new(), self.scan.open(b'{')?);
        while more {
            let key = self.scan.key()?;
            entries.push((Value::String(self.scan.text(key)?), self.value(values)?));
            more = self.scan.more(b'}')?;
        }
        Ok(Value::Map(entries.into()))
    }

    fn pair(
        &mut self,
        key: &Arc<Schema>,
        value: &Arc<Schema>,
    ) -> Result<(Value, Value), DataError> {
        if self.scan.open(b'[')? {
            let key = self.typed(key)?;
            if self.scan.more(b']')? {
                let value = self.typed(value)?;
                if !self.scan.more(b']')? {
                    return Ok((key, value));
                }
            }
        }
        Err(self.scan.expected("an array of just a key and a value"))
    }

    /// Members that are no fields are passed over.
    fn fields(&mut self, fields: &[Field]) -> Result<Vec<Value>, DataError> {
        let within = |field: &Field, error| DataError(format!("{:.100}: {error}", field.name));
        let mut values = vec![Value::Null; fields.len()];
        let (mut next, mut index) = (0, None);
        let mut more = self.scan.open(b'{')?;
        while more {
            let key = &*self.scan.key()?;
            let is_named = |field: &Field| field.name.as_bytes() == key;
            let place = if fields.get(next).is_some_and(is_named) {
                Some(next)
            } else if fields.len() <= FIELDS_SEARCHED_MAX {
                fields.iter().position(is_named)
            } else {
                let names = fields.iter().map(|field| field.name.as_bytes());
                let index: &HashMap<_, _> = index.get_or_insert_with(|| names.zip(0..).collect());
                index.get(key).copied()
            };
            match place {
                Some(at) if self.scan.take(b"null") => (values[at], next) = (Value::Null, at + 1),
                Some(at) => {
                    let value = self.typed(&fields[at].schema);
                    (values[at], next) = (value.map_err(|it| within(&fields[at], it))?, at + 1);
                }
                None => drop(self.scan.skip()?),
            }
            more = self.scan.more(b'}')?;
        }
        for (field, value) in fields.iter().zip(&mut values).filter(|(_, value)| value.is_null()) {
            *value = self.null(&field.schema, &field.name).map_err(|it| within(field, it))?;
        }
        Ok(values)
    }
}
