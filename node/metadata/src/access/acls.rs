//! The ACLs, kept so that finding those of one resource and principal does not depend on the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use millrace_wire::access::{Acl, Operation, PatternType, Permission, ResourceType, WILDCARD};
use serde::{Deserialize, Serialize};

/// An ACL without its resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Rule {
    pub(super) principal: String,
    pub(super) host: String,
    pub(super) operation: Operation,
    pub(super) permission: Permission,
}

/// Each name has some rules, in order.
type ByName = OrdMap<String, Arc<Vec<Rule>>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acls {
    by_kind: BTreeMap<(ResourceType, PatternType), ByName>,
    count: usize,
}

fn rule(acl: &Acl) -> Rule {
    let Acl { principal, host, operation, permission, .. } = acl.clone();
    Rule { principal, host, operation, permission }
}

impl Acls {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        let names = self.by_kind.get(&(acl.resource_type, acl.pattern));
        let rules = names.and_then(|names| names.get(&acl.name));
        rules.is_some_and(|rules| rules.binary_search(&rule(acl)).is_ok())
    }

    /// Those of one resource come together.
    pub fn iter(&self) -> impl Iterator<Item = Acl> {
        self.by_kind.iter().flat_map(|(&(resource_type, pattern), names)| {
            names.iter().flat_map(move |(name, rules)| {
                rules.iter().cloned().map(move |Rule { principal, host, operation, permission }| {
                    let name = name.clone();
                    Acl { resource_type, name, pattern, principal, host, operation, permission }
                })
            })
        })
    }

    pub(crate) fn insert(&mut self, acl: &Acl) {
        let names = self.by_kind.entry((acl.resource_type, acl.pattern)).or_default();
        let (rules, new) = (Arc::make_mut(names.entry(acl.name.clone()).or_default()), rule(acl));
        if let Err(at) = rules.binary_search(&new) {
            rules.insert(at, new);
            self.count += 1;
        }
    }

    pub(crate) fn remove(&mut self, acl: &Acl) {
        let Some(names) = self.by_kind.get_mut(&(acl.resource_type, acl.pattern)) else { return };
        let Some(rules) = names.get_mut(&acl.name) else { return };
        if let Ok(at) = rules.binary_search(&rule(acl)) {
            Arc::make_mut(rules).remove(at);
            self.count -= 1;
        }
        if rules.is_empty() {
            names.remove(&acl.name);
        }
    }

    /// The rules of each pattern that covers a resource.
    pub(super) fn covering<'a>(
        &'a self,
        kind: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a [Rule]> {
        let literal = self.by_kind.get(&(kind, PatternType::Literal));
        let literal = [name, WILDCARD].into_iter().filter_map(move |name| literal?.get(name));
        literal.map(|rules| &rules[..]).chain(self.prefixing(kind, name))
    }

    /// The rules of each prefix of `name`, the longest first.
    fn prefixing<'a>(
        &'a self,
        kind: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a [Rule]> {
        let (names, mut rest) = (self.by_kind.get(&(kind, PatternType::Prefixed)), name);
        std::iter::from_fn(move || {
            loop {
                // No prefix that is left can be longer than what `rest` shares with its predecessor.
                let (found, rules) = names?.get_prev(rest).filter(|_| !rest.is_empty())?;
                let shared = found.bytes().zip(rest.bytes()).take_while(|(a, b)| a == b).count();
                let is_prefix = shared == found.len();
                rest = &rest[..rest.floor_char_boundary(shared - usize::from(is_prefix))];
                if is_prefix {
                    return Some(&rules[..]);
                }
            }
        })
    }

    /// Every pattern of one type of resource, with its rules.
    pub(super) fn of_kind(
        &self,
        kind: ResourceType,
    ) -> impl Iterator<Item = (PatternType, &str, &[Rule])> {
        PatternType::ALL.iter().flat_map(move |&pattern| {
            let names = self.by_kind.get(&(kind, pattern)).into_iter().flatten();
            names.map(move |(name, rules)| (pattern, &**name, &rules[..]))
        })
    }
}
