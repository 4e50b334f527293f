//! The fields that the resources with pods have in common.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const NAME_RULE: &str =
    "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,43}[a-z0-9])?$')";
pub(super) const NAME_MESSAGE: &str = "the name becomes part of Service names: use up to 45 lower-case letters, digits and '-', starting with a letter";

pub(super) const QUANTITY_PATTERN: &str =
    r"^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$";

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
pub(crate) struct Resources {
    /// What each pod is guaranteed, such as cpu: 1 and memory: 1Gi.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub requests: BTreeMap<String, Value>,
    /// The most that each pod may use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub limits: BTreeMap<String, Value>,
}

pub(super) fn one() -> i32 {
    1
}

pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Untyped, since no type takes all of `1`, `0.5` and `500m`.
fn quantities(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {"x-kubernetes-preserve-unknown-fields": true, "pattern": QUANTITY_PATTERN},
    })
}
