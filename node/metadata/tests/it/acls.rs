//! The index of ACLs and the decisions on it, against a scan of a plain set.

use std::collections::BTreeSet;

use fastrand::Rng;
use millrace_metadata::access::{Policy, Subject};
use millrace_metadata::{Image, Record};
use millrace_wire::access::Operation::{self, *};
use millrace_wire::access::{Acl, PatternType, Permission, ResourceType};

const OPERATIONS: [Operation; 6] = [All, Read, Describe, Create, AlterConfigs, DescribeConfigs];
/// Some begin with others, and two letters share their first byte.
const NAMES: [&str; 9] = ["*", "a", "aa", "ab", "abé", "abè", "b", "é", "èa"];

fn any_acl(rng: &mut Rng) -> Acl {
    Acl {
        resource_type: if rng.u8(..5) == 0 { ResourceType::Group } else { ResourceType::Topic },
        name: rng.choice(NAMES).unwrap().into(),
        pattern: *rng.choice(PatternType::ALL).unwrap(),
        principal: rng.choice(["User:ann", "User:ann", "User:an", "User:*"]).unwrap().into(),
        host: rng.choice(["*", "*", "192.0.2.1", "192.0.2.2"]).unwrap().into(),
        operation: rng.choice(OPERATIONS).unwrap(),
        permission: *rng.choice(Permission::ALL).unwrap(),
    }
}

/// Whether ann, from 192.0.2.1, may do that to a topic.
fn scan(acls: &BTreeSet<Acl>, is_lenient: bool, wanted: Operation, name: &str) -> bool {
    let covering =
        acls.iter().filter(|it| it.resource_type == ResourceType::Topic && it.covers(name));
    let hers = covering.clone().filter(|it| it.principal != "User:an" && it.host != "192.0.2.2");
    let has = |permission, operations: &[Operation]| {
        hers.clone().any(|it| it.permission == permission && operations.contains(&it.operation))
    };
    let implying = match wanted {
        Describe => Read,
        DescribeConfigs => AlterConfigs,
        other => other,
    };
    !has(Permission::Deny, &[All, wanted])
        && (has(Permission::Allow, &[All, wanted, implying]) || is_lenient && covering.count() == 0)
}

#[test]
fn decisions_agree_with_a_scan_while_acls_come_and_go() {
    // One for each set of patterns that can cover a name.
    let names = NAMES.into_iter().chain([""]).flat_map(|name| [name.into(), format!("{name}z")]);
    let names = Vec::from_iter(names.filter(|name| !name.is_empty()));
    for seed in 0..150 {
        let (mut rng, mut image, mut acls) =
            (Rng::with_seed(seed), Image::default(), BTreeSet::new());
        let policy = Policy { is_lenient: rng.bool(), ..Policy::default() };
        let ann = Subject::new("ann", "::ffff:192.0.2.1".parse().unwrap(), Some(&policy));
        for _ in 0..20 {
            let known = rng.choice(&acls).filter(|_| rng.u8(..3) == 0).cloned();
            let acl = known.clone().unwrap_or_else(|| any_acl(&mut rng));
            if rng.u8(..8) < if known.is_some() { 6 } else { 1 } {
                acls.remove(&acl);
                image.replay(&Record::AclRemoved(acl));
            } else {
                acls.insert(acl.clone());
                image.replay(&Record::Acl(acl));
            }
            let index = &image.access().acls;
            assert_eq!(
                (index.count(), index.iter().collect()),
                (acls.len(), acls.clone()),
                "seed {seed}"
            );
            assert!(acls.iter().all(|acl| index.contains(acl)), "seed {seed}");

            let wanted = rng.choice(&OPERATIONS[1..]).copied().unwrap();
            let mut on_some = false;
            for name in &names {
                let may = scan(&acls, policy.is_lenient, wanted, name);
                assert_eq!(
                    ann.may(&image, wanted, ResourceType::Topic, name),
                    may,
                    "seed {seed}, {name}"
                );
                on_some |= may;
            }
            assert_eq!(
                ann.may_on_some(&image, wanted, ResourceType::Topic),
                on_some,
                "seed {seed}"
            );
        }
    }
}
