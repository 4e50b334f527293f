//! Lists what the worker has, and validates a config without storing it.

use axum::Json;
use axum::extract::State;
use bytes::Bytes;
use millrace_data::config::{Class, Key, Kind, Parsed, names};
use millrace_data::converter::{converters, header_converters};
use millrace_data::transform::{predicates, transforms};
use serde_json::{Value, json};

use super::request::{Names, Query, Refusal, Reply, text};
use super::{Shared, view};
use crate::definition;
use crate::spec::{Chain, Spec, common};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMMON: &str = "Common";
const OWN: &str = "Connector";
const TRANSFORMS: &str = "Transforms";

/// The name, the type and the keys of something that is no connector.
type Part = (&'static str, &'static str, fn() -> Vec<Key>);

fn parts() -> impl Iterator<Item = Part> {
    fn of<F>(kind: &'static str) -> impl Fn(&Class<F>) -> Part {
        move |class| (class.name, kind, class.keys)
    }
    (converters().map(of("converter")).chain(header_converters().map(of("header_converter"))))
        .chain(transforms().map(of("transformation")))
        .chain(predicates().map(of("predicate")))
}

pub(super) async fn list(State(worker): Shared, query: Query) -> Json<Value> {
    let connectors = worker.catalog.0.iter().map(|it| it.description()).map(|it| {
        json!({"class": it.class, "type": view::kind(Some(it.direction)), "version": it.version})
    });
    let parts = parts().filter(|_| query.flag("connectorsOnly") == Some(false));
    Json(
        connectors
            .chain(
                parts.map(
                    |(class, kind, _)| json!({"class": class, "type": kind, "version": VERSION}),
                ),
            )
            .collect(),
    )
}

fn definition(key: &Key, group: Option<&str>, order: usize) -> Value {
    json!({
        "name": key.name,
        "type": format!("{:?}", key.kind).to_uppercase(),
        "required": key.is_required,
        "default_value": key.default,
        "importance": if key.is_required { "HIGH" } else { "MEDIUM" },
        "documentation": key.documentation,
        "group": group,
        "order_in_group": order + 1,
        "width": "NONE",
        "display_name": key.name,
        "dependents": [],
    })
}

pub(super) async fn keys(State(worker): Shared, Names(class, _): Names) -> Reply {
    let keys = match worker.catalog.find(&class).map(|it| it.description()) {
        Some(connector) => [common(Some(connector.direction)), connector.keys.clone()].concat(),
        None => {
            let part = parts().find(|(name, ..)| names(name, &class, "Converter"));
            part.ok_or_else(|| Refusal::missing(format!("Plugin {class}")))?.2()
        }
    };
    Ok(Json(keys.iter().enumerate().map(|(nth, key)| definition(key, None, nth)).collect()))
}

pub(super) async fn validate(State(worker): Shared, Names(class, _): Names, body: Bytes) -> Reply {
    let mut raw = definition::settings(&text(&body)?)?;
    let connector =
        worker.catalog.find(&class).ok_or_else(|| Refusal::bad(worker.catalog.lacks(&class)))?;
    let connector = connector.description();
    let given = raw.entry("connector.class".into()).or_insert(class).clone();
    if worker.catalog.find(&given).is_none_or(|it| it.description().class != connector.class) {
        return Err(Refusal::bad(format!(
            "the config has the class {given:.255}, and the path {}",
            connector.class
        )));
    }
    let problems =
        Spec::validate(&worker.config, &worker.catalog, &worker.resolve(&raw).await).await.0;
    let groups = [
        (COMMON, common(Some(connector.direction))),
        (TRANSFORMS, Chain::keys(&raw)),
        (OWN, connector.keys.clone()),
    ];
    let mut keys: Vec<_> = groups
        .iter()
        .flat_map(|(group, keys)| keys.iter().map(|key| (*group, key.clone())))
        .collect();
    for problem in &problems {
        if keys.iter().all(|(_, key)| key.name != problem.key) {
            keys.push((COMMON, Key::new(&problem.key, Kind::String, "")));
        }
    }
    let config = |(nth, (group, key)): (usize, &(&str, Key))| {
        let errors: Vec<_> =
            problems.iter().filter(|it| it.key == key.name).map(|it| &it.message).collect();
        // As it was given, so never what a placeholder stands for.
        let value = raw.get(&key.name).or(key.default.as_ref());
        let has_its_type = || Parsed::new(&[Key::new(&key.name, key.kind, "")], &raw).is_ok();
        let value = value.filter(|_| errors.is_empty() || has_its_type());
        let value = value.map(|it| if key.kind == Kind::Password { "[hidden]" } else { it });
        json!({
            "definition": definition(key, Some(group), nth),
            "value": {"name": key.name, "value": value, "recommended_values": key.choices, "errors": errors, "visible": true},
        })
    };
    Ok(Json(json!({
        "name": given,
        "error_count": problems.len(),
        "groups": [COMMON, TRANSFORMS, OWN],
        "configs": Vec::from_iter(keys.iter().enumerate().map(config)),
    })))
}
