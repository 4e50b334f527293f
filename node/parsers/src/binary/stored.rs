//! The records of the internal topics, and what consumers tell their group's leader.

use std::time::Instant;

use bytes::Bytes;
use millrace_coordinator::groups::{Groups, Settings, Turn};
use millrace_coordinator::transactions::{Change, Transactions};
use millrace_coordinator::{Connection, Entry, Now};
use millrace_metadata::config::Layers;
use millrace_metadata::{Configs, Image};
use millrace_wire::batch::Stamp;
use millrace_wire::stored::*;
use millrace_wire::{BrokerId, Uuid};

use crate::Parser;

/// Some records, each a key and a value after a byte for their length. A coordinator loads them.
pub(super) const GROUPS: Parser = Parser {
    name: "group-records",
    samples: group_samples,
    check: |input| {
        let (image, mut groups) = (Image::default(), Groups::default());
        let now = Now { instant: Instant::now(), unix_ms: 1 << 41 };
        let is_whole = entries(input).all(|entry| groups.replay(&entry, None, now).is_ok());
        let settings = Settings::resolve(Layers::new(&image, BrokerId(0), &Configs::new()));
        groups.resume(&mut Turn::new(now, &image, &settings, 0), Connection(1));
        is_whole
    },
};

pub(super) const TRANSACTIONS: Parser = Parser {
    name: "transaction-records",
    samples: || {
        let key = TransactionKey { transactional_id: "id".into() }.to_bytes();
        let value =
            TransactionValue { status: 1, partitions: Some(by_name()), ..Default::default() };
        (0..=1).map(|version| entry(&key, &value.to_bytes_at(version))).collect()
    },
    check: |input| {
        let mut transactions = Transactions::default();
        entries(input).all(|entry| {
            let Ok(change) = Change::from_entry(&entry) else { return false };
            let once = change.to_entry();
            assert_eq!(Change::from_entry(&once).unwrap().to_entry(), once);
            transactions.apply(change, Stamp::default());
            true
        })
    },
};

pub(super) const CONSUMERS: Parser = Parser {
    name: "consumer-protocol",
    samples: || {
        let assignment = ConsumerAssignment { partitions: by_name(), user_data: None };
        (0..=3)
            .flat_map(|it| [subscription().to_bytes_at(it), assignment.to_bytes_at(it)])
            .collect()
    },
    check: |input| survives::<ConsumerSubscription>(input) | survives::<ConsumerAssignment>(input),
};

fn survives<S: Stored>(input: &[u8]) -> bool {
    let Ok(read) = S::from_bytes(&Bytes::copy_from_slice(input)) else { return false };
    assert_eq!(S::from_bytes(&read.to_bytes().into()), Ok(read));
    true
}

fn entry(key: &[u8], value: &[u8]) -> Vec<u8> {
    [&[key.len() as u8], key, &[value.len() as u8], value].concat()
}

/// An empty value stands for a deletion.
fn entries(mut input: &[u8]) -> impl Iterator<Item = Entry> {
    let mut field = move || {
        let length = usize::from(*input.split_off_first()?).min(input.len());
        input.split_off(..length).map(Bytes::copy_from_slice)
    };
    std::iter::from_fn(move || {
        Some(Entry { key: field()?, value: field().filter(|it| !it.is_empty()) })
    })
}

fn by_name() -> Vec<PartitionsByName> {
    vec![PartitionsByName { topic: "t".into(), partitions: vec![0, 1] }]
}

fn subscription() -> ConsumerSubscription {
    ConsumerSubscription { topics: vec!["t".into()], owned: by_name(), ..Default::default() }
}

fn group_samples() -> Vec<Vec<u8>> {
    let key = GroupKey { group: "g".into(), topic: "t".into(), partition: 0, member: "m".into() };
    let record = |kind, value: Vec<u8>| entry(&key.to_bytes(kind), &value);
    let member = ClassicMemberValue {
        member_id: "m".into(),
        instance_id: Some("i".into()),
        subscription: subscription().to_bytes().into(),
        ..Default::default()
    };
    let classic = ClassicGroupValue {
        protocol_type: "consumer".into(),
        protocol: Some("range".into()),
        leader: Some("m".into()),
        members: vec![member],
        ..Default::default()
    };
    let topics = vec!["t".into()];
    let partitions = vec![PartitionsById { topic_id: Uuid::from_random(1), partitions: vec![0] }];
    let offset = record(1, OffsetValue::default().to_bytes());
    let consumer = [
        record(3, GroupEpochValue { epoch: 1, metadata_hash: 1 }.to_bytes()),
        record(5, SubscriptionValue { topics, ..Default::default() }.to_bytes()),
        record(6, TargetEpochValue { epoch: 1 }.to_bytes()),
        record(7, TargetValue { partitions: partitions.clone() }.to_bytes()),
        record(8, CurrentValue { assigned: partitions, ..Default::default() }.to_bytes()),
    ];
    let removal = [8, 7, 5, 6, 3].map(|kind| record(kind, Vec::new()));
    vec![
        [record(2, classic.to_bytes()), offset].concat(),
        consumer.concat(),
        [consumer.concat(), removal.concat()].concat(),
    ]
}
