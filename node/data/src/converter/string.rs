//! The converter of text, in one of Java's encodings.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::{Converter, ConverterClass};
use crate::config::{Key, Kind, Parsed, Problems, Settings};
use crate::java::text::append;
use crate::{Data, DataError, Schema, Str, Type, Value};

pub(super) const CLASS: ConverterClass =
    ConverterClass { name: "org.apache.kafka.connect.storage.StringConverter", keys, make };

const ENCODING: &str = "converter.encoding";
const UNKNOWN: char = char::REPLACEMENT_CHARACTER;

fn keys() -> Vec<Key> {
    vec![Key::new(ENCODING, Kind::String, "The encoding of the text.").default("UTF-8")]
}

fn make(settings: &Settings) -> Result<Box<dyn Converter>, Problems> {
    let parsed = Parsed::new(&keys(), settings)?;
    let name = parsed.text(ENCODING);
    let encoding = Encoding::named(name).ok_or_else(|| {
        let known = "UTF-8, UTF-16, US-ASCII, or one of a byte a character such as ISO-8859-1";
        Problems::of(ENCODING, format!("expected {known}, not '{name:.100}'"))
    })?;
    let schema = Schema::new(Type::String).optional(true).into();
    Ok(Box::new(StringConverter { encoding, schema }))
}

enum Encoding {
    Utf8,
    Utf16 {
        is_big_endian: bool,
        has_mark: bool,
    },
    /// ASCII, and these characters for the bytes from 128 on.
    Table(Vec<char>),
}

impl Encoding {
    fn named(name: &str) -> Option<Self> {
        let bare = |name: &str| name.to_ascii_lowercase().replace(['-', '_'], "");
        let wanted = bare(name).replace("cp125", "windows125");
        Some(match wanted.as_str() {
            "utf8" => Self::Utf8,
            "utf16" => Self::Utf16 { is_big_endian: true, has_mark: true },
            "utf16be" => Self::Utf16 { is_big_endian: true, has_mark: false },
            "utf16le" => Self::Utf16 { is_big_endian: false, has_mark: false },
            "usascii" | "ascii" => Self::Table(vec![UNKNOWN; 128]),
            "iso88591" | "latin1" => Self::Table(('\u{80}'..='\u{ff}').collect()),
            _ => {
                // On the web, some names stand for another encoding than in Java.
                let web = encoding_rs::Encoding::for_label(name.as_bytes())
                    .filter(|web| web.is_single_byte() && bare(web.name()) == wanted)?;
                let upper: Vec<_> = (128..=255).collect();
                let is_gap = |it: char| it.is_control() && wanted.starts_with("windows");
                let (text, _) = web.decode_without_bom_handling(&upper);
                Self::Table(text.chars().map(|it| if is_gap(it) { UNKNOWN } else { it }).collect())
            }
        })
    }

    fn decode(&self, bytes: Bytes) -> Str {
        match *self {
            Self::Utf8 => lossy(bytes),
            Self::Utf16 { is_big_endian, has_mark } => {
                let (is_big_endian, units) = match &bytes[..] {
                    [0xfe, 0xff, units @ ..] if has_mark => (true, units),
                    [0xff, 0xfe, units @ ..] if has_mark => (false, units),
                    units => (is_big_endian, units),
                };
                let web = if is_big_endian { encoding_rs::UTF_16BE } else { encoding_rs::UTF_16LE };
                web.decode_without_bom_handling(units).0.into_owned().into()
            }
            Self::Table(ref upper) => {
                let character = |&byte: &u8| match byte.checked_sub(128) {
                    Some(place) => upper[usize::from(place)],
                    None => byte.into(),
                };
                bytes.iter().map(character).collect::<String>().into()
            }
        }
    }

    fn encode(&self, text: &str, buffer: &mut Vec<u8>) {
        match *self {
            Self::Utf8 => buffer.extend_from_slice(text.as_bytes()),
            Self::Utf16 { is_big_endian, has_mark } => {
                let mark = (has_mark && !text.is_empty()).then_some(0xfeff);
                let order = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                buffer.extend(mark.into_iter().chain(text.encode_utf16()).flat_map(order));
            }
            Self::Table(ref upper) => buffer.extend(text.chars().map(|it| match it {
                '\0'..='\x7f' => it as u8,
                UNKNOWN => b'?',
                _ => upper.iter().position(|&known| known == it).map_or(b'?', |at| 128 + at as u8),
            })),
        }
    }
}

/// Shares the bytes if they are UTF-8, and else puts U+FFFD for what is not.
pub fn lossy(bytes: Bytes) -> Str {
    Str::from_utf8(bytes.clone())
        .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned().into())
}

struct StringConverter {
    encoding: Encoding,
    schema: Arc<Schema>,
}

impl Converter for StringConverter {
    fn encode<'a>(
        &mut self,
        data: &'a Data,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, DataError> {
        buffer.clear();
        match (&self.encoding, &data.value) {
            (_, Value::Null) => return Ok(None),
            (Encoding::Utf8, Value::String(text)) => return Ok(Some(text.as_bytes())),
            (Encoding::Utf8, value) => append(buffer, value),
            (encoding, value) => {
                let text = value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed);
                encoding.encode(&text, buffer);
            }
        }
        Ok(Some(buffer))
    }

    fn decode(&mut self, bytes: Option<Bytes>) -> Result<Data, DataError> {
        let value = bytes.map_or(Value::Null, |bytes| Value::String(self.encoding.decode(bytes)));
        Ok(Data { schema: Some(self.schema.clone()), value })
    }
}
