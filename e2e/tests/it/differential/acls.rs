//! ACLs themselves, and what a user who has some is answered.

use millrace_wire::access::{
    Acl, AclFilter, CLUSTER_NAME, PatternFilter, PatternType, ResourceType,
};
use millrace_wire::batch::{BatchBuilder, Compression};
use millrace_wire::messages::*;
use millrace_wire::{Request, Str};

use super::peer::Peer;
use super::requests::*;

const NAME: &str = "shop.a";
/// Each is for a topic, a group and a transactional id, and is the permission, the user, the
/// operation, the name and perhaps a host. A name that ends in `..` is a prefix.
const RULES: [&[&str]; 13] = [
    &[],
    &["Allow alice Describe shop.a"],
    &["Allow alice Read sh.."],
    &["Allow * Write *"],
    &["Allow alice Create shop..", "Allow alice AlterConfigs shop..."],
    &["Allow alice Alter *", "Allow alice DescribeConfigs shop.b"],
    &["Allow alice All *", "Deny alice Read shop.a"],
    &["Allow alice All shop..", "Deny * Describe s.."],
    &["Allow alice Write shop.a", "Deny alice All shop.."],
    &["Allow alice All * 10.0.0.1", "Allow bob All *"],
    &["Allow alice Describe kafka-cluster"],
    &[
        "Allow alice Alter kafka-cluster",
        "Allow alice Create kafka-cluster",
        "Allow alice Describe *",
    ],
    &[
        "Allow alice AlterConfigs kafka-cluster",
        "Allow alice IdempotentWrite kafka-cluster",
        "Allow alice ClusterAction kafka-cluster",
    ],
];

fn acls(text: &str) -> Vec<Acl> {
    let words = Vec::from_iter(text.split(' '));
    let kinds: &[_] = match words[3] {
        CLUSTER_NAME => &[ResourceType::Cluster],
        _ => &[ResourceType::Topic, ResourceType::Group, ResourceType::TransactionalId],
    };
    let prefix = words[3].strip_suffix("..");
    let of_kind = |&resource_type| Acl {
        resource_type,
        name: prefix.unwrap_or(words[3]).into(),
        pattern: if prefix.is_some() { PatternType::Prefixed } else { PatternType::Literal },
        principal: format!("User:{}", words[1]),
        host: words.get(4).unwrap_or(&"*").to_string(),
        operation: words[2].parse().unwrap(),
        permission: words[0].parse().unwrap(),
    };
    kinds.iter().map(of_kind).collect()
}

/// Replaces all ACLs, and waits until the broker has the new ones.
fn rule(peer: &Peer, rules: &[&str]) {
    let (all, creations) = (
        AclFilter::default().to_wire(),
        Vec::from_iter(rules.iter().flat_map(|it| acls(it)).map(|it| it.to_wire())),
    );
    peer.send(&delete_acls::DeleteAclsRequest { filters: vec![all.clone()] });
    peer.expect(&all, "resources: []");
    let count = creations.len();
    if count > 0 {
        peer.send(&create_acls::CreateAclsRequest { creations });
    }
    peer.repeat(3, &all, |text| text.matches("principal").count() == count);
}

pub(super) fn script(peer: &mut Peer) {
    provide(peer, NAME, 1, &[]);
    peer.send(&commit(NAME, "", -1, NAME, 0));
    peer.send(&producer_id(Some(NAME), TIMEOUT_MS));
    for rules in RULES {
        rule(peer, rules);
        peer.as_alice(|peer| {
            of_topics(peer, &format!("{rules:?}"));
            of_groups(peer, &format!("{rules:?}"));
            of_transactions(peer, &format!("{rules:?}"));
            of_the_cluster(peer, &format!("{rules:?}"));
        });
    }
    administration(peer);
}

/// Notes only the error codes, in their order, for an answer whose rest differs or is compared elsewhere.
fn codes<R: Request>(peer: &mut Peer, version: i16, step: &str, request: &R) {
    let text = format!("{:?}", peer.repeat(version.min(*R::VERSIONS.end()), request, |_| true));
    let codes = text.split("error_code: ").skip(1).flat_map(|rest| rest.split([',', ' ']).next());
    peer.note(&format!("{}, {step}", R::KEY), &Vec::from_iter(codes));
}

const NEWEST: i16 = i16::MAX;

fn of_topics(peer: &mut Peer, step: &str) {
    let name = || Str::from(NAME);
    for topic in [NAME, "shop.absent"] {
        let topics =
            Some(vec![metadata::RequestTopic { name: Some(topic.into()), ..Default::default() }]);
        let request = metadata::MetadataRequest {
            topics,
            allow_auto_topic_creation: false,
            include_topic_authorized_operations: true,
            ..Default::default()
        };
        let found = peer.send(&request).topics.remove(0);
        let operations = found.error_code.is_ok().then_some(found.topic_authorized_operations);
        peer.note(
            &format!("Metadata of {topic}, {step}"),
            &(found.error_code, found.partitions.len(), operations),
        );
        codes(
            peer,
            NAMED,
            step,
            &write(topic, 0, batch(BatchBuilder::new(Compression::None), TIME)),
        );
        codes(peer, NAMED, step, &reading(topic, 0, 0, 0));
        codes(peer, NEWEST, step, &lookup(topic, 0, -1, 0));
        codes(
            peer,
            NEWEST,
            step,
            &create_topics::CreateTopicsRequest {
                validate_only: true,
                ..creation(topic, 1, 1, &[])
            },
        );
        let topics = vec![describe_topic_partitions::RequestTopic { name: topic.into() }];
        codes(
            peer,
            NEWEST,
            step,
            &describe_topic_partitions::DescribeTopicPartitionsRequest {
                topics,
                ..Default::default()
            },
        );
    }
    let all = peer.send(&metadata::MetadataRequest { topics: None, ..Default::default() }).topics;
    peer.note(&format!("all topics, {step}"), &all.iter().any(|it| it.name == Some(name())));
    codes(
        peer,
        5,
        step,
        &delete_topics::DeleteTopicsRequest {
            topic_names: vec!["shop.absent".into()],
            timeout_ms: TIMEOUT_MS,
            ..Default::default()
        },
    );
    let topics =
        vec![delete_records::RequestTopic { name: name(), partitions: vec![Default::default()] }];
    codes(
        peer,
        NEWEST,
        step,
        &delete_records::DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS },
    );
    let topics =
        vec![create_partitions::RequestTopic { name: name(), count: 2, assignments: None }];
    codes(
        peer,
        NEWEST,
        step,
        &create_partitions::CreatePartitionsRequest {
            topics,
            timeout_ms: TIMEOUT_MS,
            validate_only: true,
        },
    );
    let topics = vec![offset_for_leader_epoch::RequestTopic {
        topic: name(),
        partitions: vec![Default::default()],
    }];
    codes(
        peer,
        NEWEST,
        step,
        &offset_for_leader_epoch::OffsetForLeaderEpochRequest { topics, ..Default::default() },
    );
    let topics =
        vec![describe_producers::RequestTopic { name: name(), partition_indexes: vec![0] }];
    codes(peer, NEWEST, step, &describe_producers::DescribeProducersRequest { topics });
    for (resource_type, resource_name) in [(2, name()), (32, name()), (4, Str::EMPTY)] {
        let resources = vec![describe_configs::RequestResource {
            resource_type,
            resource_name: resource_name.clone(),
            configuration_keys: None,
        }];
        codes(
            peer,
            NEWEST,
            step,
            &describe_configs::DescribeConfigsRequest { resources, ..Default::default() },
        );
        let resources = vec![incremental_alter_configs::RequestResource {
            resource_type,
            resource_name,
            configs: Vec::new(),
        }];
        codes(
            peer,
            NEWEST,
            step,
            &incremental_alter_configs::IncrementalAlterConfigsRequest {
                resources,
                validate_only: true,
            },
        );
    }
}

fn of_groups(peer: &mut Peer, step: &str) {
    let group_id = || Str::from(NAME);
    for topic in [NAME, "other"] {
        peer.ask(step, &commit(NAME, "", -1, topic, 0));
        peer.ask(step, &committed(NAME, Some(topic)));
    }
    peer.ask(step, &committed(NAME, None));
    peer.ask(step, &forgetting(NAME, "other"));
    peer.ask(step, &describing(NAME));
    peer.ask(step, &describing_consumers(NAME));
    peer.ask(step, &deleting("shop.absent"));
    let all = peer.send(&list_groups::ListGroupsRequest::default()).groups;
    peer.note(&format!("all groups, {step}"), &all.iter().any(|it| it.group_id == NAME));
    codes(
        peer,
        NEWEST,
        step,
        &join_group::JoinGroupRequest { group_id: group_id(), ..Default::default() },
    );
    codes(
        peer,
        4,
        step,
        &sync_group::SyncGroupRequest { group_id: group_id(), ..Default::default() },
    );
    codes(
        peer,
        NEWEST,
        step,
        &heartbeat::HeartbeatRequest { group_id: group_id(), ..Default::default() },
    );
    codes(
        peer,
        2,
        step,
        &leave_group::LeaveGroupRequest {
            group_id: group_id(),
            member_id: "m".into(),
            ..Default::default()
        },
    );
    let subscribed_topic_names = Some(vec!["other".into()]);
    codes(
        peer,
        NEWEST,
        step,
        &consumer_group_heartbeat::ConsumerGroupHeartbeatRequest {
            group_id: group_id(),
            subscribed_topic_names,
            ..Default::default()
        },
    );
}

fn producer_id(
    id: Option<&str>,
    transaction_timeout_ms: i32,
) -> init_producer_id::InitProducerIdRequest {
    init_producer_id::InitProducerIdRequest {
        transactional_id: id.map(Into::into),
        transaction_timeout_ms,
        ..Default::default()
    }
}

/// As a producer that the coordinator does not know, so that nothing changes.
fn of_transactions(peer: &mut Peer, step: &str) {
    let (id, unknown) = (|| Str::from(NAME), 1 << 40);
    for key_type in [0, 1] {
        codes(
            peer,
            NEWEST,
            step,
            &find_coordinator::FindCoordinatorRequest {
                key_type,
                coordinator_keys: vec![id()],
                ..Default::default()
            },
        );
    }
    [None, Some(NAME)]
        .into_iter()
        .for_each(|id| codes(peer, NEWEST, step, &producer_id(id, TIMEOUT_MS)));
    for topic in [NAME, "other"] {
        codes(
            peer,
            NEWEST,
            step,
            &add_partitions_to_txn::AddPartitionsToTxnRequest {
                v3_and_below_transactional_id: id(),
                v3_and_below_producer_id: unknown,
                v3_and_below_producer_epoch: 0,
                v3_and_below_topics: vec![add_partitions_to_txn::RequestTopic {
                    name: topic.into(),
                    partitions: vec![0],
                }],
            },
        );
    }
    let (transactional_id, group_id) = (id(), id());
    codes(
        peer,
        NEWEST,
        step,
        &add_offsets_to_txn::AddOffsetsToTxnRequest {
            transactional_id,
            group_id,
            producer_id: unknown,
            producer_epoch: 0,
        },
    );
    let topics = vec![txn_offset_commit::RequestTopic {
        name: "other".into(),
        partitions: vec![Default::default()],
    }];
    codes(
        peer,
        NEWEST,
        step,
        &txn_offset_commit::TxnOffsetCommitRequest {
            transactional_id: id(),
            group_id: id(),
            producer_id: unknown,
            topics,
            ..Default::default()
        },
    );
    codes(
        peer,
        NEWEST,
        step,
        &end_txn::EndTxnRequest {
            transactional_id: id(),
            producer_id: unknown,
            ..Default::default()
        },
    );
    codes(
        peer,
        NEWEST,
        step,
        &describe_transactions::DescribeTransactionsRequest { transactional_ids: vec![id()] },
    );
    let all = peer.send(&list_transactions::ListTransactionsRequest::default()).transaction_states;
    peer.note(
        &format!("all transactions, {step}"),
        &all.iter().any(|it| it.transactional_id == NAME),
    );
}

fn of_the_cluster(peer: &mut Peer, step: &str) {
    let cluster = peer.send(&describe_cluster::DescribeClusterRequest {
        include_cluster_authorized_operations: true,
        ..Default::default()
    });
    peer.note(&format!("DescribeCluster, {step}"), &cluster.cluster_authorized_operations);
    let carols =
        AclFilter { principal: Some("User:carol".into()), ..AclFilter::default() }.to_wire();
    codes(peer, NEWEST, step, &carols);
    codes(peer, NEWEST, step, &delete_acls::DeleteAclsRequest { filters: vec![carols] });
    codes(
        peer,
        NEWEST,
        step,
        &create_acls::CreateAclsRequest { creations: vec![acls("Allow dave Read x")[0].to_wire()] },
    );
    codes(peer, NEWEST, step, &describe_log_dirs::DescribeLogDirsRequest { topics: None });
    codes(peer, NEWEST, step, &describe_client_quotas::DescribeClientQuotasRequest::default());
    codes(
        peer,
        NEWEST,
        step,
        &describe_user_scram_credentials::DescribeUserScramCredentialsRequest::default(),
    );
    let deletions =
        vec![alter_user_scram_credentials::Deletion { name: "nobody".into(), mechanism: 1 }];
    codes(
        peer,
        NEWEST,
        step,
        &alter_user_scram_credentials::AlterUserScramCredentialsRequest {
            deletions,
            upsertions: Vec::new(),
        },
    );
    let entries = vec![alter_client_quotas::RequestEntry::default()];
    codes(
        peer,
        NEWEST,
        step,
        &alter_client_quotas::AlterClientQuotasRequest { entries, validate_only: true },
    );
    codes(peer, NEWEST, step, &list_config_resources::ListConfigResourcesRequest::default());
    codes(
        peer,
        NEWEST,
        step,
        &list_partition_reassignments::ListPartitionReassignmentsRequest::default(),
    );
    let topics = vec![alter_partition_reassignments::RequestTopic {
        name: NAME.into(),
        partitions: vec![Default::default()],
    }];
    codes(
        peer,
        NEWEST,
        step,
        &alter_partition_reassignments::AlterPartitionReassignmentsRequest {
            topics,
            ..Default::default()
        },
    );
    let topic_partitions =
        Some(vec![elect_leaders::RequestTopic { topic: NAME.into(), partitions: vec![0] }]);
    codes(
        peer,
        NEWEST,
        step,
        &elect_leaders::ElectLeadersRequest { topic_partitions, ..Default::default() },
    );
    codes(peer, NEWEST, step, &unregister_broker::UnregisterBrokerRequest { broker_id: 99 });
}

fn administration(peer: &mut Peer) {
    let sound = acls("Allow alice Read t")[0].clone();
    for (step, acl) in [
        ("no name", Acl { name: String::new(), ..sound.clone() }),
        ("another cluster", Acl { resource_type: ResourceType::Cluster, ..sound.clone() }),
        ("a bare user", Acl { principal: "alice".into(), ..sound.clone() }),
    ] {
        peer.ask(step, &create_acls::CreateAclsRequest { creations: vec![acl.to_wire()] });
    }
    let named_host = Acl { host: "example.com".into(), ..sound };
    peer.differs(
        &create_acls::CreateAclsRequest { creations: vec![named_host.to_wire()] },
        ["INVALID_REQUEST", "NONE"],
    );
    rule(
        peer,
        &[
            "Allow alice Read shop.a",
            "Deny * All sh..",
            "Allow bob Write * 10.0.0.1",
            "Allow bob Read shop.a..",
        ],
    );
    let topics = AclFilter { resource_type: Some(ResourceType::Topic), ..AclFilter::default() };
    let patterns =
        [PatternFilter::Any, PatternFilter::Covering, PatternFilter::Only(PatternType::Prefixed)];
    let by_name = [None, Some(NAME), Some("*"), Some("shop")].into_iter().flat_map(|name| {
        patterns.map(|pattern| AclFilter { name: name.map(Into::into), pattern, ..topics.clone() })
    });
    let others = [
        AclFilter { principal: Some("User:alice".into()), ..AclFilter::default() },
        AclFilter { host: Some("10.0.0.1".into()), ..topics.clone() },
        AclFilter {
            operation: "Read".parse().ok(),
            permission: "Allow".parse().ok(),
            ..topics.clone()
        },
    ];
    for filter in by_name.chain(others) {
        let found = peer.send(&filter.to_wire()).resources;
        let mut found = Vec::from_iter(found.iter().map(|it| format!("{it:?}")));
        found.sort();
        peer.note(&format!("DescribeAcls {filter:?}"), &found);
    }
    peer.ask(
        "one",
        &delete_acls::DeleteAclsRequest {
            filters: vec![AclFilter { name: Some("sh".into()), ..topics }.to_wire()],
        },
    );
}
