//! Walks the table of served APIs. No version of any is answered before a login, or without each
//! of the rights that it needs.

use std::fmt::Debug;

use millrace_client::access::{AclFilter, QuotaEntity};
use millrace_wire::messages::*;
use millrace_wire::{ApiKey, Request, Str};

use super::*;

/// A request about the topic, the group and the transactional id that are all named `it`.
struct Probe {
    /// Each as `Read Topic`.
    needs: &'static [&'static str],
    /// Set for an API that does not refuse, but leaves out of its answer what may not be seen.
    hides: Option<&'static str>,
    /// The response as text, or `None` if the connection is closed.
    send: Box<Ask>,
}

type Ask = dyn Fn(&Client) -> Option<String>;

fn needs<R: Request<Response: Debug> + 'static>(
    needs: &'static [&'static str],
    request: R,
) -> Probe {
    Probe {
        needs,
        hides: None,
        send: Box::new(move |client| Some(format!("{:?}", client.try_send(&request)?))),
    }
}

/// Fills in the fields that are not given.
macro_rules! new {
    ($($path:ident)::+ { $($field:ident: $value:expr),* }) => {{
        let mut it = $($path)::+::default();
        $(it.$field = $value;)*
        it
    }};
}

/// Has an arm for each API, so that a new one cannot be forgotten. `None` for those of the login.
#[rustfmt::skip]
fn probe(key: ApiKey, t: &Partition) -> Option<Probe> {
    let it = || Str::from("it");
    Some(match key {
        ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => return None,
        ApiKey::Produce => needs(&["Write TransactionalId", "Write Topic"], produce::ProduceRequest { transactional_id: Some(it()), ..t.produce_request(batch(&["a"])) }),
        ApiKey::Fetch => needs(&["Read Topic"], t.fetch_request(0)),
        ApiKey::ListOffsets => needs(&["Describe Topic"], new!(list_offsets::ListOffsetsRequest { topics: vec![list_offsets::RequestTopic { name: it(), partitions: vec![Default::default()] }] })),
        ApiKey::Metadata => needs(&["Describe Topic"], new!(metadata::MetadataRequest { topics: Some(vec![new!(metadata::RequestTopic { name: Some(it()) })]) })),
        ApiKey::OffsetCommit => needs(&["Read Group", "Read Topic"], new!(offset_commit::OffsetCommitRequest { group_id: it(), topics: vec![offset_commit::RequestTopic { name: it(), partitions: vec![Default::default()] }] })),
        ApiKey::OffsetFetch => {
            let topics = Some(vec![offset_fetch::RequestTopic { name: it(), partition_indexes: vec![0] }]);
            let groups = vec![new!(offset_fetch::RequestGroup { group_id: it(), topics: topics.clone() })];
            needs(&["Describe Group", "Describe Topic"], new!(offset_fetch::OffsetFetchRequest { group_id: it(), topics: topics, groups: groups }))
        }
        ApiKey::FindCoordinator => needs(&["Describe Group"], find_coordinator::FindCoordinatorRequest { key: it(), key_type: GROUP_KEY, coordinator_keys: vec![it()] }),
        ApiKey::JoinGroup => needs(&["Read Group"], new!(join_group::JoinGroupRequest { group_id: it() })),
        ApiKey::Heartbeat => needs(&["Read Group"], new!(heartbeat::HeartbeatRequest { group_id: it() })),
        ApiKey::LeaveGroup => needs(&["Read Group"], new!(leave_group::LeaveGroupRequest { group_id: it() })),
        ApiKey::SyncGroup => needs(&["Read Group"], new!(sync_group::SyncGroupRequest { group_id: it() })),
        ApiKey::DescribeGroups => needs(&["Describe Group"], new!(describe_groups::DescribeGroupsRequest { groups: vec![it()] })),
        ApiKey::ListGroups => Probe { hides: Some("\"it\""), ..needs(&["Describe Group"], list_groups::ListGroupsRequest::default()) },
        ApiKey::CreateTopics => needs(&["Create Topic"], new!(create_topics::CreateTopicsRequest { topics: vec![new_topic("it", 1, &[])] })),
        ApiKey::DeleteTopics => needs(&["Delete Topic"], new!(delete_topics::DeleteTopicsRequest { topic_names: vec![it()], topics: vec![new!(delete_topics::RequestTopic { name: Some(it()) })] })),
        ApiKey::DeleteRecords => needs(&["Delete Topic"], new!(delete_records::DeleteRecordsRequest { topics: vec![delete_records::RequestTopic { name: it(), partitions: vec![Default::default()] }] })),
        ApiKey::InitProducerId => needs(&["Write TransactionalId"], new!(init_producer_id::InitProducerIdRequest { transactional_id: Some(it()) })),
        ApiKey::OffsetForLeaderEpoch => needs(&["Describe Topic"], new!(offset_for_leader_epoch::OffsetForLeaderEpochRequest { topics: vec![offset_for_leader_epoch::RequestTopic { topic: it(), partitions: vec![Default::default()] }] })),
        ApiKey::AddPartitionsToTxn => needs(&["Write TransactionalId", "Write Topic"], new!(add_partitions_to_txn::AddPartitionsToTxnRequest { v3_and_below_transactional_id: it(), v3_and_below_topics: vec![add_partitions_to_txn::RequestTopic { name: it(), partitions: vec![0] }] })),
        ApiKey::AddOffsetsToTxn => needs(&["Write TransactionalId", "Read Group"], new!(add_offsets_to_txn::AddOffsetsToTxnRequest { transactional_id: it(), group_id: it() })),
        ApiKey::EndTxn => needs(&["Write TransactionalId"], new!(end_txn::EndTxnRequest { transactional_id: it() })),
        ApiKey::WriteTxnMarkers => needs(&["Alter Cluster"], write_txn_markers::WriteTxnMarkersRequest { markers: vec![new!(write_txn_markers::RequestMarker { topics: vec![write_txn_markers::RequestTopic { name: it(), partition_indexes: vec![0] }] })] }),
        ApiKey::TxnOffsetCommit => needs(&["Write TransactionalId", "Read Group", "Read Topic"], new!(txn_offset_commit::TxnOffsetCommitRequest { transactional_id: it(), group_id: it(), topics: vec![txn_offset_commit::RequestTopic { name: it(), partitions: vec![Default::default()] }] })),
        ApiKey::DescribeAcls => needs(&["Describe Cluster"], AclFilter::default().to_wire()),
        ApiKey::CreateAcls => needs(&["Alter Cluster"], create_acls::CreateAclsRequest { creations: vec![acl("Allow bob Read Topic other").to_wire()] }),
        ApiKey::DeleteAcls => needs(&["Alter Cluster"], delete_acls::DeleteAclsRequest { filters: vec![AclFilter::from(acl("Allow bob Read Topic other")).to_wire()] }),
        ApiKey::DescribeConfigs => needs(&["DescribeConfigs Topic"], new!(describe_configs::DescribeConfigsRequest { resources: vec![new!(describe_configs::RequestResource { resource_type: TOPIC, resource_name: it() })] })),
        ApiKey::AlterConfigs => needs(&["AlterConfigs Cluster"], new!(alter_configs::AlterConfigsRequest { resources: vec![new!(alter_configs::RequestResource { resource_type: BROKER })] })),
        ApiKey::DescribeLogDirs => Probe { hides: Some("\"it\""), ..needs(&["Describe Cluster"], describe_log_dirs::DescribeLogDirsRequest { topics: None }) },
        ApiKey::CreatePartitions => needs(&["Alter Topic"], new!(create_partitions::CreatePartitionsRequest { topics: vec![new!(create_partitions::RequestTopic { name: it() })] })),
        ApiKey::DeleteGroups => needs(&["Delete Group"], delete_groups::DeleteGroupsRequest { groups_names: vec![it()] }),
        ApiKey::ElectLeaders => needs(&["Alter Cluster"], new!(elect_leaders::ElectLeadersRequest { topic_partitions: Some(vec![elect_leaders::RequestTopic { topic: it(), partitions: vec![0] }]) })),
        ApiKey::IncrementalAlterConfigs => needs(&["AlterConfigs Group"], new!(incremental_alter_configs::IncrementalAlterConfigsRequest { resources: vec![new!(incremental_alter_configs::RequestResource { resource_type: GROUP, resource_name: it() })] })),
        ApiKey::AlterPartitionReassignments => needs(&["Alter Cluster"], new!(alter_partition_reassignments::AlterPartitionReassignmentsRequest { topics: vec![alter_partition_reassignments::RequestTopic { name: it(), partitions: vec![Default::default()] }] })),
        ApiKey::ListPartitionReassignments => needs(&["Describe Cluster"], list_partition_reassignments::ListPartitionReassignmentsRequest::default()),
        ApiKey::OffsetDelete => needs(&["Delete Group", "Read Topic"], offset_delete::OffsetDeleteRequest { group_id: it(), topics: vec![offset_delete::RequestTopic { name: it(), partitions: vec![new!(offset_delete::RequestPartition { partition_index: 1 })] }] }),
        ApiKey::DescribeClientQuotas => needs(&["DescribeConfigs Cluster"], describe_client_quotas::DescribeClientQuotasRequest::default()),
        ApiKey::AlterClientQuotas => needs(&["AlterConfigs Cluster"], new!(alter_client_quotas::AlterClientQuotasRequest { entries: vec![new!(alter_client_quotas::RequestEntry { entity: QuotaEntity::of_user("bob").to_wire() })] })),
        ApiKey::DescribeUserScramCredentials => needs(&["Describe Cluster"], describe_user_scram_credentials::DescribeUserScramCredentialsRequest::default()),
        ApiKey::AlterUserScramCredentials => needs(&["Alter Cluster"], new!(alter_user_scram_credentials::AlterUserScramCredentialsRequest { deletions: vec![alter_user_scram_credentials::Deletion { name: it(), mechanism: 1 }] })),
        ApiKey::DescribeQuorum => needs(&["Describe Cluster"], describe_quorum::DescribeQuorumRequest::default()),
        // Every client needs the brokers' addresses, so only its rights are hidden.
        ApiKey::DescribeCluster => Probe { hides: Some("cluster_authorized_operations: 256"), ..needs(&["Describe Cluster"], new!(describe_cluster::DescribeClusterRequest { include_cluster_authorized_operations: true })) },
        ApiKey::DescribeProducers => needs(&["Read Topic"], describe_producers::DescribeProducersRequest { topics: vec![describe_producers::RequestTopic { name: it(), partition_indexes: vec![0] }] }),
        ApiKey::UnregisterBroker => needs(&["Alter Cluster"], unregister_broker::UnregisterBrokerRequest { broker_id: 99 }),
        ApiKey::DescribeTransactions => needs(&["Describe TransactionalId"], describe_transactions::DescribeTransactionsRequest { transactional_ids: vec![it()] }),
        ApiKey::ListTransactions => Probe { hides: Some("\"it\""), ..needs(&["Describe TransactionalId"], list_transactions::ListTransactionsRequest::default()) },
        ApiKey::ConsumerGroupHeartbeat => needs(&["Read Group", "Describe Topic"], new!(consumer_group_heartbeat::ConsumerGroupHeartbeatRequest { group_id: it(), member_epoch: -1, subscribed_topic_names: Some(vec![it()]) })),
        ApiKey::ConsumerGroupDescribe => needs(&["Describe Group"], new!(consumer_group_describe::ConsumerGroupDescribeRequest { group_ids: vec![it()] })),
        ApiKey::ListConfigResources => needs(&["DescribeConfigs Cluster"], list_config_resources::ListConfigResourcesRequest::default()),
        ApiKey::DescribeTopicPartitions => needs(&["Describe Topic"], new!(describe_topic_partitions::DescribeTopicPartitionsRequest { topics: vec![describe_topic_partitions::RequestTopic { name: it() }] })),
    })
}

/// Makes the topic, the group and the transactional id, if a probe has deleted them.
fn provide(root: &Client) -> Partition {
    root.try_create(new_topic("it", 1, &[]));
    let topics = vec![offset_commit::RequestTopic {
        name: "it".into(),
        partitions: vec![Default::default()],
    }];
    let commit =
        new!(offset_commit::OffsetCommitRequest { group_id: root.group("it").id, topics: topics });
    until("the group", || root.send(&commit).topics[0].partitions[0].error_code.is_ok());
    root.partition("it")
}

/// Everything that a probe could change.
fn state(it: &Guarded, root: &Client) -> String {
    let acls = block_on(it.admin.describe_acls(&AclFilter::default()));
    let (groups, t) = (root.send(&list_groups::ListGroupsRequest::default()), root.partition("it"));
    format!("{acls:?} {groups:?} {:?} {}", root.topics(), t.offset(LATEST))
}

#[test]
fn no_api_answers_before_a_login() {
    let it = Guarded::start(&[]);
    let t = provide(&it.client("root"));
    it.rule(&[
        "Allow * All Topic *",
        "Allow * All Group *",
        "Allow * All TransactionalId *",
        "Allow * All Cluster",
    ]);
    for (key, probe) in ApiKey::ALL.iter().filter_map(|&key| Some((key, probe(key, &t)?))) {
        for version in key.versions() {
            assert_eq!((probe.send)(&Client::of(&it.broker).at(version)), None, "{key} v{version}");
        }
        await_log(&it.broker, &[&format!("it has sent {key} without logging in")]);
    }
    assert_eq!(t.offset(LATEST), 0);
}

#[test]
fn no_api_works_without_each_right_that_it_needs() {
    let it = Guarded::start(&[]);
    let (root, alice) = (it.client("root"), it.client("alice"));
    Transactor::new(&root, "it", Protocol::Kip890);
    for &key in ApiKey::ALL {
        let Some(probe) = probe(key, &provide(&root)) else { continue };
        let allow = |but: &str| {
            let rights = probe.needs.iter().filter(|&&right| right != but);
            it.rule(&Vec::from_iter(rights.map(|right| format!("Allow alice {right} it"))));
        };
        let ask = |version| (probe.send)(&alice.at(version)).unwrap();
        for lacking in probe.needs {
            allow(lacking);
            let kind = lacking.split_once(' ').unwrap().1.replace("Id", "_ID").to_uppercase();
            let before = state(&it, &root);
            for (version, answer) in key.versions().map(|version| (version, ask(version))) {
                let is_refused = match probe.hides {
                    // These are advertised only for librdkafka's sake, and work for nobody.
                    _ if key == ApiKey::Produce && version < 3 => {
                        answer.contains("UNSUPPORTED_VERSION")
                    }
                    Some(text) => !answer.contains(text),
                    None => answer.contains(&format!("{kind}_AUTHORIZATION_FAILED")),
                };
                assert!(is_refused, "{key} v{version} without {lacking}: {answer}");
            }
            assert_eq!(state(&it, &root), before, "{key} without {lacking}");
        }
        allow("");
        let answer = ask(*key.versions().end());
        assert!(
            !answer.contains("AUTHORIZATION_FAILED") && answer.contains(probe.hides.unwrap_or("")),
            "{key}: {answer}"
        );
    }
}
