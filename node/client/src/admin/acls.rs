//! Lists, creates and deletes ACLs.

use millrace_wire::access::{Acl, AclFilter};
use millrace_wire::messages::create_acls::{CreateAclsRequest, Creation};
use millrace_wire::messages::delete_acls::DeleteAclsRequest;

use super::Admin;
use crate::Error;

fn subject() -> String {
    "the ACLs".into()
}

impl Admin {
    /// In order. Those with a type or an operation that this client does not know are left out.
    pub async fn describe_acls(&self, filter: &AclFilter) -> Result<Vec<Acl>, Error> {
        let connection = self.connection().await?;
        let response = connection.send(&filter.to_wire()).await?;
        connection.check(subject, response.error_code, response.error_message.as_ref())?;
        let found = response.resources.into_iter().flat_map(|resource| {
            resource.acls.into_iter().map(move |rule| Creation {
                resource_type: resource.resource_type,
                resource_name: resource.resource_name.clone(),
                resource_pattern_type: resource.pattern_type,
                principal: rule.principal,
                host: rule.host,
                operation: rule.operation,
                permission_type: rule.permission_type,
            })
        });
        Ok(sorted(found))
    }

    /// One that exists already is no error. If some are refused, the others are still created.
    pub async fn create_acls(&self, acls: &[Acl]) -> Result<(), Error> {
        let request = CreateAclsRequest { creations: acls.iter().map(Acl::to_wire).collect() };
        let (connection, response) =
            self.change(&request, |it| it.results.iter().map(|it| it.error_code).collect()).await?;
        acls.iter().enumerate().try_for_each(|(nth, acl)| {
            let it = response.results.get(nth).ok_or_else(|| connection.omitted(acl))?;
            connection.check(|| acl.to_string(), it.error_code, it.error_message.as_ref())
        })
    }

    /// Returns the ACLs that any of the filters has matched.
    pub async fn delete_acls(&self, filters: &[AclFilter]) -> Result<Vec<Acl>, Error> {
        let request =
            DeleteAclsRequest { filters: filters.iter().map(AclFilter::to_wire).collect() };
        let (connection, response) = self
            .change(&request, |it| it.filter_results.iter().map(|it| it.error_code).collect())
            .await?;
        let mut deleted = Vec::new();
        for result in response.filter_results {
            connection.check(subject, result.error_code, result.error_message.as_ref())?;
            for it in result.matching_acls {
                connection.check(subject, it.error_code, it.error_message.as_ref())?;
                deleted.push(Creation {
                    resource_type: it.resource_type,
                    resource_name: it.resource_name,
                    resource_pattern_type: it.pattern_type,
                    principal: it.principal,
                    host: it.host,
                    operation: it.operation,
                    permission_type: it.permission_type,
                });
            }
        }
        Ok(sorted(deleted.into_iter()))
    }
}

fn sorted(found: impl Iterator<Item = Creation>) -> Vec<Acl> {
    let mut acls = Vec::from_iter(found.filter_map(|it| Acl::from_wire(&it).ok()));
    acls.sort();
    acls.dedup();
    acls
}
