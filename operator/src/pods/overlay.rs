//! Merges a resource's `podTemplate` over the operator's own.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Value, json};

/// As in a strategic merge patch. A null cannot remove a field, since kubectl and Helm drop nulls.
const DIRECTIVE: &str = "$patch";

#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidOverlay {
    #[error("podTemplate is not a pod template: {0}")]
    Shape(#[from] serde_json::Error),
    #[error("podTemplate{0} is not a field of a pod template")]
    UnknownField(String),
    #[error("podTemplate has $patch: {0}, where only replace and delete are known")]
    Directive(Value),
}

pub(super) fn merge(mut ours: Value, mut written: Value) -> Result<Value, InvalidOverlay> {
    follow_directives(&mut ours, &mut written)?;
    spell_quantities(&mut written);
    let overlay: Option<PodTemplateSpec> = serde_json::from_value(written.clone())?;
    if let Some(path) = dropped_field(&written, &json!(overlay)) {
        return Err(InvalidOverlay::UnknownField(path));
    }
    let mut template: Option<PodTemplateSpec> = serde_json::from_value(ours)?;
    template.merge_from(overlay);
    Ok(json!(template))
}

/// Takes the directives out of `written`, and what they replace or delete out of `ours`.
fn follow_directives(ours: &mut Value, written: &mut Value) -> Result<(), InvalidOverlay> {
    match written.as_object_mut().and_then(|fields| fields.remove(DIRECTIVE)) {
        None => {}
        Some(directive) if directive == "replace" => *ours = Value::Null,
        Some(directive) if directive == "delete" => (*ours, *written) = (Value::Null, Value::Null),
        Some(directive) => return Err(InvalidOverlay::Directive(directive)),
    }
    match written {
        Value::Object(fields) => {
            for (key, field) in fields.iter_mut() {
                follow_directives(ours.get_mut(key).unwrap_or(&mut Value::Null), field)?;
            }
            // Maps such as the annotations take no null.
            fields.retain(|_, field| !field.is_null());
            ours.as_object_mut().into_iter().for_each(|it| it.retain(|_, field| !field.is_null()));
        }
        Value::Array(items) => {
            let mut kept = ours.as_array().cloned().unwrap_or_default();
            let replace_all = json!({DIRECTIVE: "replace"});
            if items.contains(&replace_all) {
                items.retain(|item| *item != replace_all);
                kept.clear();
            }
            for item in items.iter_mut() {
                let same = kept.iter_mut().find(|ours| is_same_item(ours, item));
                follow_directives(same.unwrap_or(&mut Value::Null), item)?;
            }
            items.retain(|item| !item.is_null());
            kept.retain(|item| !item.is_null());
            if ours.is_array() {
                *ours = kept.into();
            }
        }
        _ => {}
    }
    Ok(())
}

/// By the merge keys of the lists in the operator's template.
fn is_same_item(ours: &Value, written: &Value) -> bool {
    let keys = ["mountPath", "containerPort", "topologyKey", "name"];
    let key = keys.into_iter().find(|key| written.get(key).is_some());
    key.is_some_and(|key| ours[key] == written[key])
}

/// Kubernetes takes `cpu: 1`, but its Rust types take only `cpu: "1"`.
fn spell_quantities(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(spell_quantities),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field.as_object_mut().filter(|_| key == "requests" || key == "limits") {
                    Some(amounts) => (amounts.values_mut().filter(|amount| amount.is_number()))
                        .for_each(|amount| *amount = amount.to_string().into()),
                    None => spell_quantities(field),
                }
            }
        }
        _ => {}
    }
}

/// The path of a field that decoding ignored, which is most likely misspelt.
fn dropped_field(written: &Value, decoded: &Value) -> Option<String> {
    match (written, decoded) {
        (Value::Null, _) => None,
        (_, Value::Null) => Some(String::new()),
        (Value::Object(fields), _) => fields.iter().find_map(|(key, field)| {
            Some(format!(".{key}{}", dropped_field(field, &decoded[key])?))
        }),
        (Value::Array(items), _) => (items.iter().enumerate())
            .find_map(|(i, item)| Some(format!("[{i}]{}", dropped_field(item, &decoded[i])?))),
        _ => None,
    }
}
