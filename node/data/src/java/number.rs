//! Java's conversions between the types of numbers, and its text for floats.

use std::fmt::{self, Display, LowerExp};

use crate::{Type, Value};

/// Converts a number as Java's casts do: integers wrap, and floats lose their fraction and
/// saturate. `None` if the value or the type is no number.
pub(crate) fn convert(value: &Value, to: &Type) -> Option<Value> {
    let (int, long, float, double) = match *value {
        Value::Float32(it) => (it as i32, it as i64, it, it.into()),
        Value::Float64(it) => (it as i32, it as i64, it as f32, it),
        Value::Decimal(ref it) => {
            let long = it.truncated();
            (long as i32, long, it.to_float(), it.to_float())
        }
        _ => value.as_integer().map(|it| (it as i32, it, it as f32, it as f64))?,
    };
    Some(match to {
        Type::Int8 => Value::Int8(int as i8),
        Type::Int16 => Value::Int16(int as i16),
        Type::Int32 => Value::Int32(int),
        Type::Int64 => Value::Int64(long),
        Type::Float32 => Value::Float32(float),
        Type::Float64 => Value::Float64(double),
        _ => return None,
    })
}

/// `None` unless the type is an integer that can hold the number.
pub(crate) fn exactly(number: i64, to: &Type) -> Option<Value> {
    match to {
        Type::Int8 => number.try_into().ok().map(Value::Int8),
        Type::Int16 => number.try_into().ok().map(Value::Int16),
        Type::Int32 => number.try_into().ok().map(Value::Int32),
        Type::Int64 => Some(Value::Int64(number)),
        _ => None,
    }
}

/// Reads a number as `Integer.parseInt`, `Double.parseDouble` and their like do.
pub(crate) fn parse(text: &str, to: &Type) -> Option<Value> {
    let float = || {
        let text = text.trim_matches(|it| it <= ' ');
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        match unsigned.starts_with(char::is_alphabetic) {
            true => matches!(unsigned, "NaN" | "Infinity").then_some(text),
            false => text.strip_suffix(['f', 'F', 'd', 'D']).or(Some(text)),
        }
    };
    match to {
        Type::Float32 => float()?.parse().ok().map(Value::Float32),
        Type::Float64 => float()?.parse().ok().map(Value::Float64),
        _ => exactly(text.parse().ok()?, to),
    }
}

/// The fewest digits that tell a float from its neighbours, such as `1.0` and `1.5E10`.
pub(crate) fn show_float<F>(f: &mut fmt::Formatter<'_>, float: F) -> fmt::Result
where
    F: Copy + Display + LowerExp + Into<f64>,
{
    let wide: f64 = float.into();
    if wide.is_nan() {
        f.write_str("NaN")
    } else if wide.is_infinite() {
        f.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" })
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        write!(f, "{float}{}", if wide.fract() == 0.0 { ".0" } else { "" })
    } else {
        let text = format!("{float:e}");
        f.write_str(&text.replace('e', if text.contains('.') { "E" } else { ".0E" }))
    }
}
