//! How cases write their inputs and results. `DataCases.java` has the same for Kafka's classes.
//!
//! Bytes are text with `%XX`, or `<null>` or `<empty>`. Data is JSON, or `SCHEMA :: JSON`. A record
//! is its value, and after each ` | ` one of `key DATA`, `header NAME DATA`, `topic NAME`,
//! `timestamp MILLIS`, and `source` for one without partition, offset and timestamp.

use bytes::Bytes;
use millrace_data::converter::{Converter, JsonConverter};
use millrace_data::{Data, Header, Record, Schema, Type, Value};

pub(crate) fn json(has_schemas: bool) -> JsonConverter {
    let settings = [("schemas.enable", has_schemas), ("replace.null.with.default", false)];
    JsonConverter::new(&settings.map(|(key, flag)| (key.into(), flag.to_string())).into()).unwrap()
}

pub(crate) fn bytes(text: &str) -> Option<Bytes> {
    let mut pieces = text.strip_prefix("<empty>").unwrap_or(text).split('%');
    let mut bytes = Vec::from(pieces.next().filter(|&it| it != "<null>")?);
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(piece[2..].bytes());
    }
    Some(bytes.into())
}

pub(crate) fn data(text: &str) -> Data {
    let (schema, payload) = text.split_once(" :: ").unwrap_or(("null", text));
    let envelope = format!(r#"{{"schema":{schema},"payload":{payload}}}"#);
    json(true).decode(Some(envelope.into())).unwrap_or_else(|error| panic!("{text}: {error}"))
}

pub(crate) fn record(text: &str) -> Record {
    let mut parts = text.split(" | ");
    let mut record = Record {
        topic: "t".into(),
        partition: Some(1),
        offset: Some(2),
        timestamp: Some(1_700_000_000_123),
        value: data(parts.next().unwrap()),
        ..Record::default()
    };
    for part in parts {
        match part.split_once(' ').unwrap_or((part, "")) {
            ("key", rest) => record.key = data(rest),
            ("topic", rest) => record.topic = rest.into(),
            ("timestamp", rest) => record.timestamp = Some(rest.parse().unwrap()),
            ("source", _) => {
                (record.partition, record.offset, record.timestamp) = (None, None, None)
            }
            ("header", rest) => {
                let (key, rest) = rest.split_once(' ').unwrap();
                record.headers.push(Header { key: key.into(), data: data(rest) });
            }
            (other, _) => assert_eq!(other, "key-bytes"),
        }
    }
    record
}

fn escape(bytes: &[u8]) -> String {
    let show = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'%' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    bytes.iter().map(show).collect()
}

pub(crate) fn show_bytes(bytes: Option<&[u8]>) -> String {
    match bytes {
        None => "<null>".into(),
        Some([]) => "<empty>".into(),
        Some(bytes) => escape(bytes),
    }
}

pub(crate) fn show_as_json(data: &Data) -> String {
    show_bytes(json(false).encode(data, &mut Vec::new()).unwrap())
}

pub(crate) fn show_data(data: &Data) -> String {
    match &data.schema {
        Some(schema) => format!("{} :: {}", show_schema(schema), show_value(&data.value)),
        None => show_value(&data.value),
    }
}

fn joined(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(" ")
}

fn show_schema(schema: &Schema) -> String {
    let mut text = match &schema.kind {
        Type::Array(items) => format!("[{}]", show_schema(items)),
        Type::Map { keys, values } => format!("map({} {})", show_schema(keys), show_schema(values)),
        Type::Struct(fields) => {
            let fields = fields.iter().map(|it| format!("{}:{}", it.name, show_schema(&it.schema)));
            format!("({})", joined(fields))
        }
        kind => kind.name().into(),
    };
    let name = schema.name.as_ref().map(|it| it.replace("org.apache.kafka.connect.data.", ""));
    text.extend(name.map(|it| format!("/{it}")));
    text.extend(schema.version.map(|it| format!("/v{it}")));
    text.extend(schema.doc.iter().map(|it| format!("/'{it}'")));
    text.extend(schema.parameters.iter().map(|(name, value)| format!("/{name}={value}")));
    text.extend(schema.is_optional.then_some('?'));
    text.extend((!schema.default.is_null()).then(|| format!("={}", show_value(&schema.default))));
    text
}

/// A map's entries are sorted, since Kafka's are in the order of their hashes.
fn show_value(value: &Value) -> String {
    match value {
        Value::Null | Value::Boolean(_) | Value::Int64(_) => value.to_string(),
        Value::Int8(_) => format!("{value}i8"),
        Value::Int16(_) => format!("{value}i16"),
        Value::Int32(_) => format!("{value}i32"),
        Value::Float32(_) => format!("{value}f32"),
        Value::Float64(_) => format!("{value}f64"),
        Value::Decimal(_) => format!("{value}dec"),
        Value::String(text) => format!("\"{}\"", escape(text.as_bytes())),
        Value::Bytes(bytes) => format!("b\"{}\"", escape(bytes)),
        Value::Date(_) | Value::Time(_) | Value::Timestamp(_) => {
            format!("{}ms", value.as_instant().unwrap())
        }
        Value::Array(items) => format!("[{}]", joined(items.iter().map(show_value))),
        Value::Struct(it) => format!("({})", joined(it.iter().map(|(_, it)| show_value(it)))),
        Value::Map(map) => {
            let entries = map.iter().map(|(key, it)| [key, it].map(show_value).join(":"));
            let mut entries = Vec::from_iter(entries);
            entries.sort();
            format!("{{{}}}", joined(entries))
        }
    }
}

fn show_parts(record: &Record) -> [String; 6] {
    let schema = |data: &Data| data.schema.as_deref().map_or("null".into(), show_schema);
    let headers = record.headers.iter().map(|it| format!("{}={}", it.key, show_data(&it.data)));
    [
        format!("topic {}", record.topic),
        format!("key-schema {}", schema(&record.key)),
        format!("key {}", show_value(&record.key.value)),
        format!("schema {}", schema(&record.value)),
        format!("value {}", show_value(&record.value.value)),
        format!("headers [{}]", Vec::from_iter(headers).join(", ")),
    ]
}

pub(crate) fn show_changes(before: &Record, after: &Record) -> String {
    let before = show_parts(before);
    let changed = Vec::from_iter(show_parts(after).into_iter().filter(|it| !before.contains(it)));
    if changed.is_empty() { "unchanged".into() } else { changed.join(" | ") }
}
