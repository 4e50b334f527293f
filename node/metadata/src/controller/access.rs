//! Changing ACLs, SCRAM credentials and quotas.

use std::collections::BTreeSet;
use std::net::IpAddr;

use millrace_wire::access::{
    Acl, AclFilter, CLUSTER_NAME, QuotaEntity, QuotaKey, QuotaName, ResourceType, ScramCredential,
    ScramMechanism, WILDCARD,
};
use serde::{Deserialize, Serialize};

use super::{Draft, Outcome, Reason};
use crate::Record;

const ACLS_MAX: usize = 100_000;
/// Of users with credentials, and of entities with quotas.
const ENTRIES_MAX: usize = 50_000;
const NAME_BYTES_MAX: usize = 1024;
const SALT_BYTES_MAX: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreateAcls(pub Vec<Acl>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeleteAcls(pub Vec<AclFilter>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlterCredentials(pub Vec<CredentialChange>);

/// All of it is done, or none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CredentialChange {
    pub user: String,
    /// `None` removes a credential.
    pub edits: Vec<(ScramMechanism, Option<ScramCredential>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlterQuotas {
    pub changes: Vec<QuotaChange>,
    pub validate_only: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuotaChange {
    pub entity: QuotaEntity,
    /// `None` removes a quota.
    pub edits: Vec<(QuotaKey, Option<u64>)>,
}

fn check(reason: Reason, faults: &[(bool, &str)]) -> Outcome<()> {
    match faults.iter().find(|(is_at_fault, _)| *is_at_fault) {
        Some((_, rule)) => Err(reason.because(rule)),
        None => Ok(()),
    }
}

fn is_name(text: &str) -> bool {
    (1..=NAME_BYTES_MAX).contains(&text.len())
}

fn check_acl(acl: &Acl) -> Outcome<()> {
    let is_cluster = acl.resource_type == ResourceType::Cluster;
    let is_address = acl.host == WILDCARD || acl.host.parse::<IpAddr>().is_ok();
    check(
        Reason::InvalidRequest,
        &[
            (!is_name(&acl.name), "a resource's name has 1 to 1024 bytes"),
            (is_cluster && acl.name != CLUSTER_NAME, "the cluster's name is kafka-cluster"),
            (!acl.principal.contains(':'), "a principal is written as User:NAME"),
            (!is_name(&acl.principal), "a principal has at most 1024 bytes"),
            // It would never match, and a denial would then protect nothing.
            (!is_address, "a host is an IP address, or *"),
        ],
    )
}

fn check_room(count: usize, max: usize, what: &str) -> Outcome<()> {
    match count < max {
        true => Ok(()),
        false => Err(Reason::OverLimit.because(format!("a cluster has at most {max} {what}"))),
    }
}

impl Draft<'_> {
    pub(super) fn create_acls(&mut self, CreateAcls(acls): CreateAcls) -> Vec<Outcome<()>> {
        let create = |acl: Acl| {
            check_acl(&acl)?;
            let present = &self.image().access().acls;
            if !present.contains(&acl) {
                check_room(present.count(), ACLS_MAX, "ACLs")?;
                self.push(Record::Acl(acl));
            }
            Ok(())
        };
        acls.into_iter().map(create).collect()
    }

    /// Each ACL is reported under the first filter that matches it.
    pub(super) fn delete_acls(
        &mut self,
        DeleteAcls(filters): DeleteAcls,
    ) -> Vec<Outcome<Vec<Acl>>> {
        let mut deleted = vec![Vec::new(); filters.len()];
        for acl in self.image().access().acls.clone().iter() {
            if let Some(first) = filters.iter().position(|filter| filter.matches(&acl)) {
                deleted[first].push(acl.clone());
                self.push(Record::AclRemoved(acl));
            }
        }
        deleted.into_iter().map(Ok).collect()
    }

    pub(super) fn alter_credentials(&mut self, request: AlterCredentials) -> Vec<Outcome<()>> {
        request.0.into_iter().map(|change| self.alter_user(change)).collect()
    }

    fn alter_user(&mut self, CredentialChange { user, edits }: CredentialChange) -> Outcome<()> {
        check(Reason::BadCredential, &[(!is_name(&user), "a user's name has 1 to 1024 bytes")])?;
        let all = &self.image().access().credentials;
        let mut own = all.get(&user).cloned().unwrap_or_default();
        for (mechanism, edit) in edits {
            let Some(new) = edit else {
                let missing = format!("{user} has no password for {mechanism}");
                own.remove(&mechanism).ok_or(Reason::NoCredential.because(missing))?;
                continue;
            };
            let is_usual = ScramCredential::ITERATIONS.contains(&new.iterations);
            let is_salted = (1..=SALT_BYTES_MAX).contains(&new.salt.len());
            let faults = [
                (!is_usual, "the iterations number from 4096 to 16384"),
                (!is_salted, "a salt has 1 to 256 bytes"),
            ];
            check(Reason::BadCredential, &faults)?;
            own.insert(mechanism, new);
        }
        if !all.contains_key(&user) {
            check_room(all.len(), ENTRIES_MAX, "users with passwords")?;
        }
        self.push(Record::Credentials(user, own));
        Ok(())
    }

    pub(super) fn alter_quotas(&mut self, request: AlterQuotas) -> Vec<Outcome<()>> {
        self.attempt(request.validate_only, |draft| {
            request.changes.into_iter().map(|change| draft.alter_quota(change)).collect()
        })
    }

    fn alter_quota(&mut self, QuotaChange { entity, edits }: QuotaChange) -> Outcome<()> {
        let is_misnamed = |half: &QuotaName| matches!(half, QuotaName::Named(it) if !is_name(it));
        let keys = BTreeSet::from_iter(edits.iter().map(|&(key, _)| key));
        let faults = [
            (entity == QuotaEntity::default(), "a quota is for a user, a client-id, or both"),
            (
                is_misnamed(&entity.user) || is_misnamed(&entity.client_id),
                "a name has 1 to 1024 bytes",
            ),
            (keys.len() < edits.len(), "a quota is named twice"),
            (edits.iter().any(|&(_, rate)| rate == Some(0)), "a quota is above 0"),
        ];
        check(Reason::InvalidRequest, &faults)?;
        let all = &self.image().access().quotas;
        let before = all.get(&entity).cloned().unwrap_or_default();
        let mut quota = before.clone();
        for (key, rate) in edits {
            match rate {
                Some(rate) => quota.insert(key, rate),
                None => quota.remove(&key),
            };
        }
        if quota != before {
            if before.is_empty() {
                check_room(all.len(), ENTRIES_MAX, "entities with quotas")?;
            }
            self.push(Record::Quota(entity, quota));
        }
        Ok(())
    }
}
