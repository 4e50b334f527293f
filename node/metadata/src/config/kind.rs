//! The types of config values, and their checks.

use super::Throttled;

/// The longest value that every version of the protocol can carry.
const VALUE_BYTES_MAX: usize = i16::MAX as usize;
const LEVELS: &[&str] = &["error", "warn", "info", "debug", "trace"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bool,
    /// A 32-bit number within these bounds.
    Int(i64, i64),
    /// A 64-bit number with this lower bound.
    Long(i64),
    /// A number from 0 to 1.
    Ratio,
    Text,
    /// Text that is never shown.
    Secret,
    OneOf(&'static [&'static str]),
    /// The severity of a log line, in either case.
    Level,
    List,
    ListOf(&'static [&'static str]),
    /// `*`, or `partition:broker` pairs.
    Replicas,
    /// A switch for something that Millrace does not have, so it must be off.
    Unsupported,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct InvalidValue(String);

impl Kind {
    pub(super) const fn int_from(min: i64) -> Self {
        Self::Int(min, i32::MAX as i64)
    }

    pub fn is_list(self) -> bool {
        matches!(self, Self::List | Self::ListOf(_) | Self::Replicas)
    }

    /// Checks a value, and returns it in the one spelling that is stored and shown.
    pub fn normalize(self, value: &str) -> Result<String, InvalidValue> {
        if value.len() > VALUE_BYTES_MAX && self != Self::Secret {
            return Err(InvalidValue(format!("at most {VALUE_BYTES_MAX} bytes")));
        }
        let value = value.trim();
        let number = |min, max| {
            let number = value.parse::<i64>().ok().filter(|n| (min..=max).contains(n));
            number.map(|number| number.to_string())
        };
        let list = || split_list(value).collect::<Vec<_>>().join(",");
        let lower = value.to_ascii_lowercase();
        match self {
            Self::Bool => matches!(&*lower, "true" | "false").then_some(lower),
            Self::Unsupported => (lower == "false").then_some(lower),
            Self::Int(min, max) => number(min, max),
            Self::Long(min) => number(min, i64::MAX),
            Self::Ratio => {
                let ratio = value.parse::<f64>().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
                ratio.map(|ratio| format!("{ratio:?}"))
            }
            Self::Text | Self::Secret => Some(value.to_owned()),
            Self::OneOf(choices) => choices.contains(&value).then(|| value.to_owned()),
            Self::Level => LEVELS.contains(&&*lower).then_some(lower),
            Self::List => Some(list()),
            Self::ListOf(choices) => split_list(value).all(|v| choices.contains(&v)).then(list),
            Self::Replicas => Throttled::parse(value).map(|_| list()),
        }
        .ok_or_else(|| InvalidValue(self.describe()))
    }

    fn describe(self) -> String {
        match self {
            Self::Bool => "true or false".into(),
            Self::Unsupported => "false, since Millrace does not have this feature".into(),
            Self::Int(min, max) => format!("a whole number from {min} to {max}"),
            Self::Long(i64::MIN) => "a whole number".into(),
            Self::Long(min) => format!("a whole number of at least {min}"),
            Self::Ratio => "a number from 0 to 1".into(),
            Self::Text | Self::Secret | Self::List => "text".into(),
            Self::OneOf(choices) => format!("one of {}", choices.join(", ").trim_end_matches(", ")),
            Self::Level => Self::OneOf(LEVELS).describe(),
            Self::ListOf(choices) => format!("a list of {}", choices.join(", ")),
            Self::Replicas => "*, or a list of PARTITION:BROKER".into(),
        }
    }
}

/// The items of a comma-separated list, without the space around them.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
