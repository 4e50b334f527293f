//! The `config` maps of resources, which take strings, numbers and booleans alike.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Whole numbers up to this size are exact as floating point, so they can be written in full.
const EXACT_FLOAT_MAX: f64 = (1u64 << 53) as f64;

/// Kafka settings as the user wrote them.
///
/// A schema cannot say "any scalar", so other values decode too and are refused by
/// [`Config::settings`], where the refusal can name the key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Config(BTreeMap<String, Value>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum InvalidConfig {
    #[error("config key {0:?} may only have letters, digits, '.', '_' and '-'")]
    Key(String),
    #[error("config key {0} needs a string, a number or a boolean")]
    Value(String),
}

impl Config {
    /// The same as [`Self::texts`], where keys have to fit a properties file as they are.
    pub(crate) fn settings(&self) -> Result<BTreeMap<String, String>, InvalidConfig> {
        let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        match self.0.keys().find(|key| key.is_empty() || !key.chars().all(legal)) {
            Some(key) => Err(InvalidConfig::Key(key.clone())),
            None => self.texts(),
        }
    }

    /// Every value as the text that Kafka takes.
    pub(crate) fn texts(&self) -> Result<BTreeMap<String, String>, InvalidConfig> {
        let setting = |(key, value): (&String, &Value)| {
            let text = match value {
                Value::String(text) => text.clone(),
                Value::Bool(_) | Value::Number(_) => value.to_string(),
                _ => return Err(InvalidConfig::Value(key.clone())),
            };
            // Helm writes large numbers as 6.048e+08, quoted or not.
            let is_float = value.is_f64() || text.contains("e+");
            Ok((key.clone(), is_float.then(|| whole_number(&text)).flatten().unwrap_or(text)))
        };
        self.0.iter().map(setting).collect()
    }

    pub(crate) fn number(&self, key: &str) -> Option<u32> {
        self.texts().ok()?.get(key)?.parse().ok()
    }

    /// CEL cannot see the keys of an untyped map, so each `owned` key is a field that is never valid.
    pub(super) fn schema_without(generator: &mut SchemaGenerator, owned: &[&str]) -> Schema {
        let refusal = json!({
            "description": "Not allowed: the operator sets this key.",
            "x-kubernetes-int-or-string": true,
            "x-kubernetes-validations": [{"rule": "false", "message": "the operator sets this key"}],
        });
        let owned: Map<_, _> = owned.iter().map(|&key| (key.into(), refusal.clone())).collect();
        let mut schema = Self::json_schema(generator);
        schema.insert("properties".into(), owned.into());
        schema
    }
}

fn whole_number(text: &str) -> Option<String> {
    let number = text.parse::<f64>().ok().filter(|number| number.fract() == 0.0)?;
    if number.abs() <= EXACT_FLOAT_MAX {
        return Some(format!("{number:.0}"));
    }
    // Kafka's "never" is the largest long, which floating point rounds up to 2^63.
    (number == i64::MAX as f64).then(|| i64::MAX.to_string())
}

impl JsonSchema for Config {
    fn schema_name() -> Cow<'static, str> {
        "Config".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(yaml: &str) -> Result<BTreeMap<String, String>, InvalidConfig> {
        serde_yaml::from_str::<Config>(yaml).unwrap().settings()
    }

    #[test]
    fn scalars_become_the_text_that_kafka_takes() {
        for (written, text) in [
            ("604800000", "604800000"),
            ("6.048e+08", "604800000"),
            ("'6.048e+08'", "604800000"),
            ("9223372036854775807", "9223372036854775807"),
            ("9.223372036854776e+18", "9223372036854775807"),
            ("-1", "-1"),
            ("0.5", "0.5"),
            ("true", "true"),
            ("'007'", "007"),
            ("one+two", "one+two"),
        ] {
            assert_eq!(settings(&format!("key: {written}")).unwrap()["key"], text, "{written}");
        }
    }

    #[test]
    fn structures_and_odd_keys_are_refused_by_name() {
        assert_eq!(settings("key: [a]"), Err(InvalidConfig::Value("key".into())));
        assert_eq!(settings("'a=b': c"), Err(InvalidConfig::Key("a=b".into())));
    }
}
