//! Keeps a user's ACLs and quotas as its spec has them.

use std::collections::BTreeSet;

use millrace_client::access::{
    Acl, AclFilter, CLUSTER_NAME, PatternType, Permission, QuotaEntity, QuotaKey, WILDCARD,
};
use millrace_client::{Admin, Error};
use millrace_metadata::access::USER_PREFIX;

use crate::admins::replace_acls;
use crate::resources::user::{Grant, Quotas, UserSpec};

const SAME: &str = "the resource's words are Kafka's";

fn acls(user: &str, grants: &[Grant]) -> BTreeSet<Acl> {
    let each = grants.iter().flat_map(|grant| grant.operations.iter().map(move |it| (grant, it)));
    let acl = |(grant, operation): (&Grant, _)| Acl {
        resource_type: format!("{:?}", grant.resource).parse().expect(SAME),
        name: grant.name.clone().unwrap_or(CLUSTER_NAME.into()),
        pattern: if grant.prefixed { PatternType::Prefixed } else { PatternType::Literal },
        principal: format!("{USER_PREFIX}{user}"),
        host: grant.host.clone().unwrap_or(WILDCARD.into()),
        operation: format!("{operation:?}").parse().expect(SAME),
        permission: if grant.deny { Permission::Deny } else { Permission::Allow },
    };
    each.map(acl).collect()
}

/// Says whether it has changed anything.
pub(super) async fn keep(admin: &Admin, user: &str, spec: &UserSpec) -> Result<bool, Error> {
    set(admin, user, &spec.acls, spec.quotas.unwrap_or_default()).await
}

pub(super) async fn remove(admin: &Admin, user: &str) -> Result<(), Error> {
    set(admin, user, &[], Quotas::default()).await.map(drop)
}

async fn set(admin: &Admin, user: &str, grants: &[Grant], quotas: Quotas) -> Result<bool, Error> {
    let entity = QuotaEntity::of_user(user);
    let present = admin.describe_quota(&entity).await?;
    let mut rates = vec![
        (QuotaKey::Produce, quotas.producer_byte_rate),
        (QuotaKey::Fetch, quotas.consumer_byte_rate),
    ];
    rates.retain(|(key, rate)| present.get(key) != rate.as_ref());
    if !rates.is_empty() {
        admin.alter_quota(&entity, &rates).await?;
    }
    let own = AclFilter { principal: Some(format!("{USER_PREFIX}{user}")), ..AclFilter::default() };
    Ok(replace_acls(admin, admin.describe_acls(&own).await?, &acls(user, grants)).await?
        || !rates.is_empty())
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;

    #[test]
    fn every_word_of_the_resource_becomes_an_acl() {
        let grants = "[{resource: Topic, name: shop., prefixed: true, operations: [Read, Write, Create, Delete, Alter]},
            {resource: Group, name: '*', deny: true, host: 10.0.0.1, operations: [All]},
            {resource: TransactionalId, name: t, operations: [Describe]},
            {resource: Cluster, operations: [DescribeConfigs, AlterConfigs, ClusterAction, IdempotentWrite]}]";
        let all = acls("ann", &serde_yaml::from_str::<Vec<Grant>>(grants).unwrap());
        expect![[r#"
            Allow User:ann from * to Read Prefixed Topic shop.
            Allow User:ann from * to Write Prefixed Topic shop.
            Allow User:ann from * to Create Prefixed Topic shop.
            Allow User:ann from * to Delete Prefixed Topic shop.
            Allow User:ann from * to Alter Prefixed Topic shop.
            Deny User:ann from 10.0.0.1 to All Literal Group *
            Allow User:ann from * to ClusterAction Literal Cluster kafka-cluster
            Allow User:ann from * to DescribeConfigs Literal Cluster kafka-cluster
            Allow User:ann from * to AlterConfigs Literal Cluster kafka-cluster
            Allow User:ann from * to IdempotentWrite Literal Cluster kafka-cluster
            Allow User:ann from * to Describe Literal TransactionalId t"#]]
        .assert_eq(&Vec::from_iter(all.iter().map(Acl::to_string)).join("\n"));
    }
}
