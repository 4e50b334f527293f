//! Reads Secrets, and builds those that the operator writes.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::apply::{ApplyError, MANAGED_BY, Manifest};
use super::{MANAGER, Namespaced};
use crate::resources::security::SecretKey;

/// A Secret's entries as text. It has no `Debug`, so that none reaches a log.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Entries(pub BTreeMap<String, String>);

pub(crate) struct Found {
    pub entries: Entries,
    pub version: String,
    /// Whether the operator has written it.
    is_ours: bool,
    owners: Vec<String>,
}

impl Entries {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|it| !it.is_empty())
    }

    pub(crate) fn set(&mut self, key: &str, text: impl Into<String>) {
        self.0.insert(key.into(), text.into());
    }

    pub(crate) fn manifest(
        &self,
        name: String,
        labels: impl serde::Serialize,
        owners: &Value,
    ) -> Manifest {
        let data = BTreeMap::from_iter(
            self.0.iter().map(|(key, text)| (key, ByteString(text.clone().into()))),
        );
        Manifest::new::<Secret>(
            name,
            json!({"metadata": {"labels": labels, "ownerReferences": owners}, "data": data}),
        )
    }
}

/// In the namespace of `neighbour`.
pub(crate) async fn read(
    client: &Client,
    neighbour: &impl Resource,
    name: &str,
) -> kube::Result<Option<Found>> {
    let secret = Secret::beside(client, neighbour).get_opt(name).await?;
    Ok(secret.map(|secret| Found {
        version: secret.resource_version().unwrap_or_default(),
        is_ours: secret.labels().get(MANAGED_BY).is_some_and(|it| it == MANAGER),
        owners: secret.owner_references().iter().map(|it| it.uid.clone()).collect(),
        entries: Entries(
            secret
                .data
                .into_iter()
                .flatten()
                .map(|(key, it)| (key, String::from_utf8_lossy(&it.0).into()))
                .collect(),
        ),
    }))
}

/// One that the operator writes. Empty if it has yet to.
pub(crate) async fn read_own(
    client: &Client,
    neighbour: &impl Resource,
    name: &str,
) -> Result<Entries, ApplyError> {
    unless_foreign(read(client, neighbour, name).await?, name, |it| it.is_ours)
}

/// The same where a spec chooses the name, which could be that of any other Secret of the operator's.
pub(crate) async fn read_owned(
    client: &Client,
    owner: &impl Resource,
    name: &str,
) -> Result<Entries, ApplyError> {
    let uid = owner.uid().unwrap_or_default();
    unless_foreign(read(client, owner, name).await?, name, |it| it.owners.contains(&uid))
}

fn unless_foreign(
    found: Option<Found>,
    name: &str,
    is_own: impl Fn(&Found) -> bool,
) -> Result<Entries, ApplyError> {
    match found {
        Some(found) if !is_own(&found) => Err(ApplyError::Foreign(format!("Secret {name}"))),
        found => Ok(found.map(|it| it.entries).unwrap_or_default()),
    }
}

/// A value that a spec points to, without the mark and the line's end that an editor adds.
pub(crate) async fn read_key(
    client: &Client,
    neighbour: &impl Resource,
    at: &SecretKey,
) -> Result<String, ApplyError> {
    let SecretKey { secret_name, key } = at;
    let found = read(client, neighbour, secret_name).await?;
    let found =
        found.ok_or_else(|| ApplyError::Secret(format!("there is no Secret {secret_name}")))?;
    let text = found.entries.get(key).unwrap_or_default().trim_start_matches('\u{feff}');
    match text.trim_end_matches(['\r', '\n']) {
        "" => Err(ApplyError::Secret(format!("Secret {secret_name} has nothing under {key}"))),
        text => Ok(text.into()),
    }
}
