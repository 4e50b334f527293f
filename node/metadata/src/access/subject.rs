//! Decides what a client may do, by Kafka's rules: a denial wins, and then an allowance is needed.

use std::net::{IpAddr, Ipv4Addr};

use millrace_wire::access::{Operation, PatternType, Permission, ResourceType, WILDCARD};

use super::acls::Rule;
use crate::Image;

/// A principal is this, and a user's name.
pub const USER_PREFIX: &str = "User:";
const EVERY_USER: &str = "User:*";

/// How a broker that checks ACLs does so.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Principals.
    pub super_users: Vec<String>,
    /// Whether a resource that no ACL covers is open to all.
    pub is_lenient: bool,
    /// Whether ACLs are only kept, and refuse nothing.
    pub is_dormant: bool,
}

/// A client as ACLs see it. The default may do everything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    principal: String,
    address: IpAddr,
    is_checked: bool,
    is_lenient: bool,
}

impl Default for Subject {
    fn default() -> Self {
        Self::new("", Ipv4Addr::UNSPECIFIED.into(), None)
    }
}

fn grants(given: Operation, wanted: Operation) -> bool {
    use Operation::*;
    given == wanted
        || matches!(
            (given, wanted),
            (All, _) | (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        )
}

impl Rule {
    fn allows(&self, wanted: Operation) -> bool {
        self.permission == Permission::Allow && grants(self.operation, wanted)
    }

    /// A denial implies no other.
    fn denies(&self, wanted: Operation) -> bool {
        self.permission == Permission::Deny && [wanted, Operation::All].contains(&self.operation)
    }
}

impl Subject {
    pub fn new(user: &str, address: IpAddr, policy: Option<&Policy>) -> Self {
        let principal = format!("{USER_PREFIX}{user}");
        Self {
            is_checked: policy
                .is_some_and(|it| !it.is_dormant && !it.super_users.contains(&principal)),
            is_lenient: policy.is_some_and(|it| it.is_lenient),
            principal,
            address: address.to_canonical(),
        }
    }

    pub fn principal(&self) -> &str {
        &self.principal
    }

    pub fn user(&self) -> &str {
        &self.principal[USER_PREFIX.len()..]
    }

    /// Whether ACLs hold for it at all.
    pub fn is_checked(&self) -> bool {
        self.is_checked
    }

    pub fn may(&self, image: &Image, operation: Operation, kind: ResourceType, name: &str) -> bool {
        if !self.is_checked {
            return true;
        }
        let (mut is_covered, mut is_allowed) = (false, false);
        for rules in image.access().acls.covering(kind, name) {
            is_covered = true;
            for rule in self.concerning(rules) {
                if rule.denies(operation) {
                    return false;
                }
                is_allowed |= rule.allows(operation);
            }
        }
        is_allowed || (self.is_lenient && !is_covered)
    }

    /// Whether there is any name for which it [`Self::may`], be there such a resource or not.
    pub fn may_on_some(&self, image: &Image, operation: Operation, kind: ResourceType) -> bool {
        // No pattern but the wildcard covers a name that ends so.
        let sample = |prefix: &str| self.may(image, operation, kind, &format!("{prefix}\0"));
        sample("")
            || image.access().acls.of_kind(kind).any(|(pattern, name, rules)| {
                self.concerning(rules).any(|rule| rule.allows(operation))
                    && match pattern {
                        PatternType::Literal => self.may(image, operation, kind, name),
                        PatternType::Prefixed => sample(name),
                    }
            })
    }

    fn concerning<'a>(&'a self, rules: &'a [Rule]) -> impl Iterator<Item = &'a Rule> {
        let own = [&self.principal, EVERY_USER].into_iter().flat_map(|principal| {
            let first = rules.partition_point(|rule| *rule.principal < *principal);
            rules[first..].iter().take_while(move |rule| rule.principal == principal)
        });
        own.filter(|rule| {
            rule.host == WILDCARD
                || rule.host.parse::<IpAddr>().is_ok_and(|it| it.to_canonical() == self.address)
        })
    }
}
