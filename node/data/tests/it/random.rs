//! Properties over inputs that are made from seeds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use millrace_data::converter::{Converter, header_converters};
use millrace_data::transform::transforms;
use millrace_data::{Data, Decimal, Field, Logical, Record, Schema, Struct, Type, Value};
use serde_json::Value as Json;

use crate::cases::{self, Case, FILES};
use crate::notation::{self, json};

fn for_seeds(count: u64, check: impl Fn(&mut Rng)) {
    for seed in 0..count {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&mut Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "seed {seed} fails");
    }
}

fn several<T>(rng: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..=most)).map(|_| make(rng)).collect()
}

fn text(rng: &mut Rng) -> String {
    let character = |rng: &mut Rng| match rng.u8(..8) {
        0 => rng.char(..),
        1 => rng.choice(['"', '\\', '/', '\n', '\0', '\x1f', '\x7f', 'é', '€']).unwrap(),
        _ => rng.alphanumeric(),
    };
    several(rng, 24, character).into_iter().collect()
}

fn any_json(rng: &mut Rng, depth: u8) -> Json {
    match rng.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Json::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u8(..64)).into(),
        // Of few digits, since serde_json reads others only approximately.
        3 => (f64::from(rng.i32(..)) / f64::from(1 << rng.u8(..6))).into(),
        4 => text(rng).into(),
        5 => several(rng, 4, |rng| any_json(rng, depth - 1)).into(),
        _ => several(rng, 6, |rng| (text(rng), any_json(rng, depth - 1))).into_iter().collect(),
    }
}

fn any_schema(rng: &mut Rng, depth: u8) -> Arc<Schema> {
    use Type::*;
    let plain = [Boolean, Int8, Int16, Int32, Int64, Float32, Float64, String, Bytes];
    let logical = [
        Logical::Date,
        Logical::Time,
        Logical::Timestamp,
        Logical::Decimal { scale: rng.i32(-3..9) },
    ];
    let schema = match rng.u8(..if depth == 0 { 3 } else { 7 }) {
        0 | 1 => Schema::new(rng.choice(plain).unwrap()),
        2 => rng.choice(logical).unwrap().into(),
        3 => Schema::new(Array(any_schema(rng, depth - 1))),
        4 => {
            let keys = Schema::new(rng.choice([String, Int32]).unwrap()).into();
            Schema::new(Map { keys, values: any_schema(rng, depth - 1) })
        }
        _ => {
            let names = ["a", "b", "c", "d"].into_iter().take(rng.usize(..5));
            Schema::new(Struct(
                names.map(|it| Field::new(it, any_schema(rng, depth - 1))).collect(),
            ))
        }
    };
    schema.optional(rng.bool()).into()
}

fn any_value(rng: &mut Rng, schema: &Arc<Schema>) -> Value {
    let bytes = |rng: &mut Rng| several(rng, 20, |rng| rng.u8(..));
    let whole = rng.i64(..) >> rng.u8(..64);
    match (&schema.kind, schema.logical()) {
        _ if schema.is_optional && rng.u8(..4) == 0 => Value::Null,
        (_, Some(Logical::Date)) => Value::Date(whole as i32),
        (_, Some(Logical::Time)) => Value::Time(rng.i32(0..86_400_000)),
        (_, Some(Logical::Timestamp)) => Value::Timestamp(whole),
        (_, Some(Logical::Decimal { scale })) => {
            Decimal::from_bytes(&[bytes(rng), vec![1]].concat(), scale).unwrap().into()
        }
        (Type::Boolean, _) => Value::Boolean(rng.bool()),
        (Type::Int8, _) => Value::Int8(whole as i8),
        (Type::Int16, _) => Value::Int16(whole as i16),
        (Type::Int32, _) => Value::Int32(whole as i32),
        (Type::Int64, _) => Value::Int64(whole),
        // `min` turns NaN, which equals nothing, into infinity.
        (Type::Float32, _) => Value::Float32(f32::from_bits(rng.u32(..)).min(f32::INFINITY)),
        (Type::Float64, _) => Value::Float64(f64::from_bits(rng.u64(..)).min(f64::INFINITY)),
        (Type::String, _) => Value::String(text(rng).into()),
        (Type::Bytes, _) => Value::Bytes(bytes(rng).into()),
        (Type::Array(items), _) => Value::Array(several(rng, 3, |rng| any_value(rng, items))),
        (Type::Map { keys, values }, _) => {
            Value::Map(several(rng, 3, |rng| (any_value(rng, keys), any_value(rng, values))).into())
        }
        (Type::Struct(fields), _) => {
            let values = fields.iter().map(|it| any_value(rng, &it.schema)).collect();
            Value::Struct(Struct::new(schema.clone(), values).unwrap())
        }
    }
}

fn any_data(rng: &mut Rng) -> Data {
    let schema = any_schema(rng, 3);
    Data { value: any_value(rng, &schema), schema: Some(schema) }
}

fn encoded(has_schemas: bool, data: &Data) -> Bytes {
    let mut bytes = Vec::new();
    json(has_schemas).append(data, &mut bytes).unwrap();
    bytes.into()
}

fn damaged(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..=bytes.len());
        let end = (at + rng.usize(..3)).min(bytes.len());
        let pieces =
            ["", "\"", "\\", "{", "[", "]", ",", ":", "-", "9999999999", "e", "é", "`", "'"];
        let piece = if rng.bool() { rng.choice(pieces).unwrap().into() } else { vec![rng.u8(..)] };
        bytes.splice(at..end, piece);
    }
    bytes
}

fn all_cases() -> Vec<Case> {
    FILES.into_iter().flat_map(cases::read).filter_map(|(_, case)| case).collect()
}

#[test]
fn plain_json_passes_through_as_serde_json_reads_it() {
    for_seeds(1000, |rng| {
        let given = any_json(rng, 3);
        let text = if rng.bool() { format!("{given}") } else { format!("{given:#}") };
        let data = json(false).decode(Some(text.into())).unwrap();
        assert_eq!(serde_json::from_slice::<Json>(&encoded(false, &data)).unwrap(), given);
    });
}

#[test]
fn damaged_json_that_serde_json_reads_means_the_same_here() {
    for_seeds(3000, |rng| {
        let whole = any_json(rng, 2).to_string();
        let bytes = damaged(rng, whole.as_bytes());
        let ours = json(false).decode(Some(bytes.clone().into()));
        if let Ok(theirs) = serde_json::from_slice::<Json>(&bytes) {
            let ours: Json = serde_json::from_slice(&encoded(false, &ours.unwrap())).unwrap();
            assert_eq!(without_numbers(ours), without_numbers(theirs));
        }
    });
}

fn without_numbers(json: Json) -> Json {
    match json {
        Json::Number(_) => 0.into(),
        Json::Array(items) => items.into_iter().map(without_numbers).collect(),
        Json::Object(map) => map.into_iter().map(|(key, it)| (key, without_numbers(it))).collect(),
        other => other,
    }
}

#[test]
fn data_with_a_schema_survives_its_envelope() {
    for_seeds(1500, |rng| {
        let data = any_data(rng);
        let envelope = encoded(true, &data);
        serde_json::from_slice::<Json>(&envelope).unwrap();
        assert_eq!(json(true).decode(Some(envelope)).unwrap(), data);
    });
}

#[test]
fn no_converter_panics_on_damaged_bytes_or_foreign_data() {
    let cases = Vec::from_iter(all_cases().into_iter().filter(|it| it.action == "decode"));
    for_seeds(10_000, |rng| {
        let case = rng.choice(&cases).unwrap();
        let Ok(mut converter) = case.make(header_converters()) else { return };
        let bytes = damaged(rng, &notation::bytes(&case.input).unwrap_or_default());
        let data = converter.decode(Some(bytes.into())).unwrap_or_else(|_| any_data(rng));
        drop(converter.encode(&data, &mut Vec::new()));
    });
}

#[test]
fn no_transform_panics_on_damaged_settings_or_foreign_records() {
    let cases = all_cases();
    let cases = Vec::from_iter(cases.iter().filter(|it| it.action == "apply"));
    for_seeds(6000, |rng| {
        let given = rng.choice(&cases).unwrap();
        let mut settings = given.settings.clone();
        for value in settings.values_mut() {
            if rng.u8(..4) == 0 {
                *value = String::from_utf8_lossy(&damaged(rng, value.as_bytes())).into();
            }
        }
        let (action, input) = Default::default();
        let case = Case { class: given.class.clone(), settings, action, input };
        let Ok(mut transform) = case.make(transforms()) else { return };
        let own = notation::record(&given.input);
        let value = match own.value.value.as_str() {
            Some(text) => {
                Data::string(millrace_data::converter::lossy(damaged(rng, text.as_bytes()).into()))
            }
            None => any_data(rng),
        };
        let foreign =
            Record { key: any_data(rng), value, timestamp: Some(rng.i64(..)), ..own.clone() };
        for mut record in [own, foreign] {
            if transform.apply(&mut record).is_ok() {
                drop(json(true).append(&record.value, &mut Vec::new()));
            }
        }
    });
}
