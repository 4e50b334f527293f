//! Values as Java's `toString` gives them.

use std::fmt::{self, Display};
use std::io::Write;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;

use super::date_format::TO_STRING;
use super::number::show_float;
use crate::Value;

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(it) => write!(f, "{it}"),
            Self::Int8(_) | Self::Int16(_) | Self::Int32(_) | Self::Int64(_) => {
                f.write_str(itoa::Buffer::new().format(self.as_integer().unwrap_or_default()))
            }
            Self::Float32(it) => show_float(f, *it),
            Self::Float64(it) => show_float(f, *it),
            Self::String(it) => f.write_str(it),
            Self::Bytes(it) => Base64Display::new(it, &BASE64_STANDARD).fmt(f),
            Self::Decimal(it) => it.fmt(f),
            Self::Date(_) | Self::Time(_) | Self::Timestamp(_) => {
                TO_STRING.show(self.as_instant().unwrap_or_default()).fmt(f)
            }
            Self::Array(items) => list(f, ["[", ", ", "]"], items, |f, item| item.fmt(f)),
            Self::Map(map) => list(f, ["{", ", ", "}"], map.iter(), |f, (key, value)| {
                key.fmt(f).and(f.write_str("=")).and(value.fmt(f))
            }),
            Self::Struct(it) => {
                let present = it.iter().filter(|(_, value)| !value.is_null());
                list(f, ["Struct{", ",", "}"], present, |f, (field, value)| {
                    f.write_str(&field.name).and(f.write_str("=")).and(value.fmt(f))
                })
            }
        }
    }
}

pub(crate) fn list<T>(
    f: &mut fmt::Formatter<'_>,
    [open, between, close]: [&str; 3],
    items: impl IntoIterator<Item = T>,
    show: impl Fn(&mut fmt::Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    f.write_str(open)?;
    for (at, item) in items.into_iter().enumerate() {
        if at > 0 {
            f.write_str(between)?;
        }
        show(f, item)?;
    }
    f.write_str(close)
}

pub(crate) fn append(buffer: &mut Vec<u8>, text: impl Display) {
    write!(buffer, "{text}").expect("a vector takes every write");
}
