//! The Secret that holds a Cluster's CA, what it has revoked, and the CAs that Users have brought.
//!
//! Each of those is an entry of its own, which is patched alone, so no writer undoes another.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::{Map, Value, json};

use super::Authority;
use crate::pods::names::Names;
use crate::resources::cluster::{Cluster, RENEW_CA};
use crate::resources::user::Issued;
use crate::runtime::Namespaced;
use crate::runtime::apply::{ApplyError, digest};
use crate::runtime::secrets::{self, Entries};

const STATE: &str = "authority.json";
/// Before a serial number. The value is when its certificate expires.
const REVOKED: &str = "revoked.";
/// Before the uid of a User.
const BROUGHT: &str = "client-ca.";
const LISTS: &str = "revoked.crl";
const LISTS_RECIPE: &str = "revoked.digest";

pub(crate) struct Ledger {
    pub authority: Authority,
    entries: Entries,
}

fn name(cluster: &Cluster) -> String {
    format!("{}-authority", cluster.name_any())
}

impl Ledger {
    /// `None` until the Cluster has had its first pass.
    pub(crate) async fn read(
        client: &Client,
        cluster: &Cluster,
    ) -> Result<Option<Self>, ApplyError> {
        let entries = secrets::read_own(client, cluster, &name(cluster)).await?;
        let damaged = || {
            ApplyError::Secret(format!(
                "Secret {} is damaged; restore it, or delete it to get a new CA",
                name(cluster)
            ))
        };
        let authority = entries
            .get(STATE)
            .map(|text| Authority::decode(text).ok_or_else(damaged))
            .transpose()?;
        Ok(authority.map(|authority| Self { authority, entries }))
    }

    /// Makes the CA, or renews it. It stays when the Cluster goes, as the data does.
    pub(crate) async fn keep(
        client: &Client,
        cluster: &Cluster,
        now: i64,
    ) -> Result<Self, ApplyError> {
        let (names, asked) = (Names::of(cluster), cluster.asks(RENEW_CA));
        let fresh = || Self { authority: Authority::new(asked, now), entries: Entries::default() };
        let mut ledger = Self::read(client, cluster).await?.unwrap_or_else(fresh);
        ledger.authority.advance(asked, cluster.certificates().overlap_seconds(), now);
        let owners =
            if cluster.spec.storage.delete_claims { names.owners.clone() } else { json!([]) };
        let state = Entries([(STATE.into(), json!(ledger.authority).to_string())].into());
        state
            .manifest(name(cluster), names.labels(), &owners)
            .apply(client, &names.namespace)
            .await?;
        let expired = ledger.revoked().into_iter().filter(|it| it.expires < now);
        let expired = Vec::from_iter(expired.map(|it| (format!("{REVOKED}{}", it.serial), None)));
        ledger.patch(client, cluster, expired).await?;
        Ok(ledger)
    }

    fn under(&self, prefix: &'static str) -> impl Iterator<Item = (&str, &str)> {
        self.entries
            .0
            .iter()
            .filter_map(move |(key, text)| Some((key.strip_prefix(prefix)?, &**text)))
    }

    fn revoked(&self) -> Vec<Issued> {
        let issued = |(serial, expires): (&str, &str)| {
            Some(Issued { serial: serial.into(), expires: expires.parse().ok()? })
        };
        self.under(REVOKED).filter_map(issued).collect()
    }

    /// The CAs whose certificates the listeners for clients admit, as PEM.
    pub(crate) fn client_bundle(&self) -> String {
        let brought =
            std::collections::BTreeSet::from_iter(self.under(BROUGHT).map(|(_, text)| text));
        brought.into_iter().fold(self.authority.bundle(), |all, text| all + text + "\n")
    }

    /// Writes the revocation lists into `entries`. Those in `present` are kept while they hold.
    pub(crate) fn write_lists(&self, present: &Entries, entries: &mut Entries, now: i64) {
        let revoked = self.revoked();
        let recipe = |lists: &str| digest(&json!([self.authority.bundle(), revoked, lists]));
        let kept =
            present.get(LISTS).filter(|lists| present.get(LISTS_RECIPE) == Some(&recipe(lists)));
        let lists =
            kept.map_or_else(|| self.authority.revocation_lists(&revoked, now), String::from);
        entries.set(LISTS_RECIPE, recipe(&lists));
        entries.set(LISTS, lists);
    }

    pub(crate) async fn revoke(
        &mut self,
        client: &Client,
        cluster: &Cluster,
        all: &[Issued],
    ) -> kube::Result<()> {
        let entries =
            all.iter().map(|it| (format!("{REVOKED}{}", it.serial), Some(it.expires.to_string())));
        self.patch(client, cluster, entries.collect()).await
    }

    /// `None` takes back what the User with this uid has brought.
    pub(crate) async fn bring(
        &mut self,
        client: &Client,
        cluster: &Cluster,
        uid: &str,
        ca: Option<String>,
    ) -> kube::Result<()> {
        self.patch(client, cluster, vec![(format!("{BROUGHT}{uid}"), ca)]).await
    }

    async fn patch(
        &mut self,
        client: &Client,
        cluster: &Cluster,
        edits: Vec<(String, Option<String>)>,
    ) -> kube::Result<()> {
        let mut data = Map::new();
        for (key, text) in edits {
            let before = match &text {
                Some(text) => self.entries.0.insert(key.clone(), text.clone()),
                None => self.entries.0.remove(&key),
            };
            if before != text {
                data.insert(key, json!(text.map(|it| ByteString(it.into()))));
            }
        }
        if !data.is_empty() {
            let patch = Patch::Merge(json!({"data": Value::Object(data)}));
            Secret::beside(client, cluster)
                .patch_metadata(&name(cluster), &PatchParams::default(), &patch)
                .await?;
        }
        Ok(())
    }
}
