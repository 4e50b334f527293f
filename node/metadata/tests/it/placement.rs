//! How new partitions spread over brokers and racks.

use std::collections::{BTreeMap, BTreeSet};

use millrace_wire::BrokerId;

use crate::script::Cluster;

const THREE_RACKS: &str = "up 1,2 in a; up 3,4 in b; up 5,6 in c";

fn replicas(script: &str) -> Vec<Vec<BrokerId>> {
    Cluster::after(script).image.partitions().map(|(_, it)| it.replicas.clone()).collect()
}

/// How often each broker occurs, in the order of their ids.
fn shares<'a>(brokers: impl Iterator<Item = &'a BrokerId>) -> Vec<usize> {
    let mut counts = BTreeMap::<_, usize>::new();
    brokers.for_each(|id| *counts.entry(id).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn every_partition_uses_as_many_racks_as_it_can() {
    for (brokers, racks) in [(THREE_RACKS, 3), ("up 1,2,3,4 in a; up 5 in b", 2)] {
        let image = Cluster::after(&format!("{brokers}; create t 30x3")).image;
        assert_eq!(image.partition_count(), 30);
        for (_, partition) in image.partitions() {
            let used = partition.replicas.iter().map(|&id| &image.broker(id).unwrap().rack);
            assert_eq!(used.collect::<BTreeSet<_>>().len(), racks, "{partition:?}");
        }
    }
}

#[test]
fn leaders_and_replicas_are_even() {
    for brokers in [THREE_RACKS, "up 1,2,3,4,5,6"] {
        let placed = replicas(&format!("{brokers}; create t 30x3"));
        assert_eq!(shares(placed.iter().map(|replicas| &replicas[0])), [5; 6]);
        assert_eq!(shares(placed.iter().flatten()), [15; 6]);
    }
}

#[test]
fn small_topics_do_not_pile_up_on_one_broker() {
    let placed = replicas("up 1,2,3; create a 1x1; create b 1x1; create c 1x1");
    assert_eq!(shares(placed.iter().flatten()), [1; 3]);
}

#[test]
fn a_dead_brokers_leaderships_spread_over_all_the_others() {
    let image = Cluster::after("up 1,2,3,4; create t 12x2; kill 1").image;
    assert_eq!(shares(image.partitions().flat_map(|(_, it)| &it.leader)), [4; 3]);
}
