//! ACLs, the filters that select them, and their form in messages.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Unrecognized, coded};
use crate::Str;
use crate::messages::create_acls::Creation;
use crate::messages::describe_acls::DescribeAclsRequest;

/// As a host or a literal name it matches all, and so does `User:*` as a principal.
pub const WILDCARD: &str = "*";
/// The name of the one resource of the type [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";
const ANY: i8 = 1;
const MATCH: i8 = 2;

coded! {
    ResourceType, "type of resource":
    Topic = 2 "Topic", Group = 3 "Group", Cluster = 4 "Cluster", TransactionalId = 5 "TransactionalId",
    DelegationToken = 6 "DelegationToken", User = 7 "User"
}
coded! { PatternType, "type of pattern": Literal = 3 "Literal", Prefixed = 4 "Prefixed" }
coded! { Permission, "permission": Deny = 2 "Deny", Allow = 3 "Allow" }
coded! {
    Operation, "operation":
    All = 2 "All", Read = 3 "Read", Write = 4 "Write", Create = 5 "Create", Delete = 6 "Delete",
    Alter = 7 "Alter", Describe = 8 "Describe", ClusterAction = 9 "ClusterAction",
    DescribeConfigs = 10 "DescribeConfigs", AlterConfigs = 11 "AlterConfigs",
    IdempotentWrite = 12 "IdempotentWrite", CreateTokens = 13 "CreateTokens",
    DescribeTokens = 14 "DescribeTokens", TwoPhaseCommit = 15 "TwoPhaseCommit"
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Acl {
    pub resource_type: ResourceType,
    pub name: String,
    pub pattern: PatternType,
    /// Such as `User:alice`.
    pub principal: String,
    /// An IP address, or `*`.
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

impl Acl {
    /// Whether a resource of its type with this name falls under it.
    pub fn covers(&self, name: &str) -> bool {
        match self.pattern {
            PatternType::Literal => self.name == name || self.name == WILDCARD,
            PatternType::Prefixed => name.starts_with(&self.name),
        }
    }

    pub fn from_wire(it: &Creation) -> Result<Self, Unrecognized> {
        Ok(Self {
            resource_type: ResourceType::from_code(it.resource_type)?,
            name: it.resource_name.to_string(),
            pattern: PatternType::from_code(it.resource_pattern_type)?,
            principal: it.principal.to_string(),
            host: it.host.to_string(),
            operation: Operation::from_code(it.operation)?,
            permission: Permission::from_code(it.permission_type)?,
        })
    }

    pub fn to_wire(&self) -> Creation {
        Creation {
            resource_type: self.resource_type.code(),
            resource_name: self.name.as_str().into(),
            resource_pattern_type: self.pattern.code(),
            principal: self.principal.as_str().into(),
            host: self.host.as_str().into(),
            operation: self.operation.code(),
            permission_type: self.permission.code(),
        }
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource_type, name, pattern, principal, host, operation, permission } = self;
        write!(
            f,
            "{permission} {principal} from {host} to {operation} {pattern} {resource_type} {name}"
        )
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PatternFilter {
    #[default]
    Any,
    /// Every ACL that covers the filter's name.
    Covering,
    Only(PatternType),
}

/// A field that is `None` matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AclFilter {
    pub resource_type: Option<ResourceType>,
    pub name: Option<String>,
    pub pattern: PatternFilter,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

impl AclFilter {
    pub fn matches(&self, acl: &Acl) -> bool {
        fn fits<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        }
        let is_named = match self.pattern {
            PatternFilter::Any => fits(&self.name, &acl.name),
            PatternFilter::Covering => self.name.as_ref().is_none_or(|name| acl.covers(name)),
            PatternFilter::Only(pattern) => pattern == acl.pattern && fits(&self.name, &acl.name),
        };
        is_named
            && fits(&self.resource_type, &acl.resource_type)
            && fits(&self.principal, &acl.principal)
            && fits(&self.host, &acl.host)
            && fits(&self.operation, &acl.operation)
            && fits(&self.permission, &acl.permission)
    }

    pub fn from_wire(it: &DescribeAclsRequest) -> Result<Self, Unrecognized> {
        let chosen = |code| Some(code).filter(|&code| code != ANY);
        let text = |text: &Option<Str>| text.as_deref().map(String::from);
        Ok(Self {
            resource_type: chosen(it.resource_type_filter)
                .map(ResourceType::from_code)
                .transpose()?,
            name: text(&it.resource_name_filter),
            pattern: match it.pattern_type_filter {
                ANY => PatternFilter::Any,
                MATCH => PatternFilter::Covering,
                code => PatternFilter::Only(PatternType::from_code(code)?),
            },
            principal: text(&it.principal_filter),
            host: text(&it.host_filter),
            operation: chosen(it.operation).map(Operation::from_code).transpose()?,
            permission: chosen(it.permission_type).map(Permission::from_code).transpose()?,
        })
    }

    pub fn to_wire(&self) -> DescribeAclsRequest {
        let text = |text: &Option<String>| text.as_deref().map(Str::from);
        DescribeAclsRequest {
            resource_type_filter: self.resource_type.map_or(ANY, ResourceType::code),
            resource_name_filter: text(&self.name),
            pattern_type_filter: match self.pattern {
                PatternFilter::Any => ANY,
                PatternFilter::Covering => MATCH,
                PatternFilter::Only(pattern) => pattern.code(),
            },
            principal_filter: text(&self.principal),
            host_filter: text(&self.host),
            operation: self.operation.map_or(ANY, Operation::code),
            permission_type: self.permission.map_or(ANY, Permission::code),
        }
    }
}

/// Matches that ACL and no other.
impl From<Acl> for AclFilter {
    fn from(acl: Acl) -> Self {
        Self {
            resource_type: Some(acl.resource_type),
            name: Some(acl.name),
            pattern: PatternFilter::Only(acl.pattern),
            principal: Some(acl.principal),
            host: Some(acl.host),
            operation: Some(acl.operation),
            permission: Some(acl.permission),
        }
    }
}
