//! Every advertised API at every advertised version, and clients that are older or newer.

use millrace_wire::messages::api_versions::ApiVersionsRequest;
use millrace_wire::messages::*;
use millrace_wire::{ApiKey, Str};

use crate::fixture::*;
use crate::{configs, topics};

const NONE: ErrorCode = ErrorCode::NONE;
const T: Resource<'_> = (TOPIC, "t");

#[test]
fn every_advertised_version_does_its_job() {
    let (broker, client) = start(&QUICK_COORDINATORS);
    let t = client.create("t", 1, &[]);
    t.write(&["first"]);
    let advertised = t.client.send(&ApiVersionsRequest::default()).api_keys;
    assert_eq!(advertised.len(), ApiKey::ALL.len());
    for api in advertised {
        let key = ApiKey::from_code(api.api_key).unwrap();
        for version in api.min_version..=api.max_version {
            println!("{key} v{version}");
            exercise(&broker, &t, key, version);
        }
    }
}

/// Has an arm for each API, so that a new one cannot go untested.
fn exercise(broker: &Broker, t: &Partition, key: ApiKey, version: i16) {
    let (old, client, name) = (t.at(version), t.client.at(version), format!("{key}-{version}"));
    let (node, status) = (broker.status()["nodeId"].as_i64().unwrap() as i32, broker.status());
    let (topic, fresh) = (Str::from("t"), (7_000_000 + i32::from(version)).to_string());
    match key {
        ApiKey::Produce if version < 3 => {
            assert_eq!(old.produce(batch(&["a"])), Err(ErrorCode::UNSUPPORTED_VERSION));
        }
        ApiKey::Produce => assert_eq!(t.fetch(old.write(&[&name])).values(), [name]),
        ApiKey::Fetch => assert_eq!(old.fetch(0).values()[0], "first"),
        ApiKey::ListOffsets => assert_eq!(t.write(&["a"]) + 1, old.offset(LATEST)),
        ApiKey::OffsetForLeaderEpoch => {
            assert_eq!(old.end_of_epoch(0, 0), Ok((0, t.offset(LATEST))))
        }
        ApiKey::DeleteRecords => assert_eq!(old.delete_before(version.into()), Ok(version.into())),
        ApiKey::InitProducerId => assert_ne!(client.producer_id(), client.producer_id()),
        ApiKey::ApiVersions => {
            let (client_software_name, client_software_version) = ("test".into(), "1".into());
            let request = ApiVersionsRequest { client_software_name, client_software_version };
            assert_eq!(client.send(&request).api_keys.len(), ApiKey::ALL.len());
        }
        ApiKey::Metadata => {
            assert_eq!(client.metadata("t", true).partitions[0].isr_nodes, [node]);
            // Only in version 0 does an empty list ask for all topics.
            let response = client.send(&metadata::MetadataRequest::default());
            assert_eq!(response.topics.is_empty(), version > 0);
            let address = format!("{}:{}", response.brokers[0].host, response.brokers[0].port);
            assert_eq!(address, broker.host().kafka().to_string());
        }
        ApiKey::FindCoordinator => assert_eq!(client.coordinator(GROUP_KEY, "g"), node),
        ApiKey::JoinGroup
        | ApiKey::SyncGroup
        | ApiKey::Heartbeat
        | ApiKey::LeaveGroup
        | ApiKey::OffsetCommit
        | ApiKey::OffsetFetch
        | ApiKey::OffsetDelete
        | ApiKey::DescribeGroups
        | ApiKey::ListGroups
        | ApiKey::DeleteGroups
        | ApiKey::ConsumerGroupHeartbeat
        | ApiKey::ConsumerGroupDescribe => exercise_group(&t.client.group(&name), key, version),
        ApiKey::AddPartitionsToTxn
        | ApiKey::AddOffsetsToTxn
        | ApiKey::TxnOffsetCommit
        | ApiKey::EndTxn
        | ApiKey::WriteTxnMarkers
        | ApiKey::DescribeProducers
        | ApiKey::DescribeTransactions
        | ApiKey::ListTransactions => {
            exercise_transaction(&t.client.create(&name, 1, &[]), key, version)
        }
        ApiKey::CreateTopics => {
            assert_eq!(client.try_create(new_topic(&name, 2, &[])).error_code, NONE);
            assert_eq!(t.client.metadata(&name, false).partitions.len(), 2);
        }
        ApiKey::DeleteTopics => {
            t.client.create(&name, 1, &[]);
            assert_eq!(
                [client.delete(&name), client.delete(&name)],
                [NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]
            );
        }
        ApiKey::CreatePartitions => {
            assert_eq!(topics::grow(&client, "t", i32::from(version) + 2), NONE);
            assert_eq!(t.sibling(i32::from(version) + 1).write(&["a"]), 0);
        }
        ApiKey::DescribeConfigs => assert_eq!(client.value(T, "cleanup.policy"), "delete"),
        ApiKey::AlterConfigs => {
            assert_eq!(configs::replace(&client, "segment.ms", &fresh, false), NONE);
            assert_eq!(t.client.value(T, "segment.ms"), fresh);
        }
        ApiKey::IncrementalAlterConfigs => {
            client.set(T, &[&format!("retention.ms={fresh}")]);
            assert_eq!(t.client.value(T, "retention.ms"), fresh);
        }
        ApiKey::ListConfigResources => {
            let response = client.send(&list_config_resources::ListConfigResourcesRequest {
                resource_types: vec![TOPIC],
            });
            // Version 0 lists only subscriptions to client metrics.
            let listed = response.config_resources.iter().any(|it| it.resource_name == "t");
            assert_eq!((response.error_code, listed), (NONE, version > 0));
        }
        ApiKey::DescribeLogDirs => {
            use describe_log_dirs::*;
            let topics = Some(vec![RequestTopic { topic, partitions: vec![0] }]);
            let found = client.send(&DescribeLogDirsRequest { topics }).results.remove(0);
            assert_eq!(found.log_dir, broker.data_dir().to_str().unwrap());
            let stored = segments(broker)[0].metadata().unwrap().len();
            assert_eq!(found.topics[0].partitions[0].partition_size as u64, stored);
        }
        ApiKey::DescribeTopicPartitions => {
            use describe_topic_partitions::*;
            let topics = vec![RequestTopic { name: topic }];
            let response =
                client.send(&DescribeTopicPartitionsRequest { topics, ..Default::default() });
            assert_eq!(response.topics[0].partitions[0].leader_id, node);
        }
        ApiKey::DescribeCluster => {
            let response = client.send(&describe_cluster::DescribeClusterRequest::default());
            assert_eq!((response.controller_id, response.brokers[0].broker_id), (node, node));
            assert_eq!(status["clusterId"], *response.cluster_id);
        }
        ApiKey::DescribeQuorum => {
            use describe_quorum::*;
            let partitions = vec![RequestPartition::default()];
            let topics = vec![RequestTopic { topic_name: "__cluster_metadata".into(), partitions }];
            let quorum = client
                .send(&DescribeQuorumRequest { topics })
                .topics
                .remove(0)
                .partitions
                .remove(0);
            assert_eq!((quorum.leader_id, quorum.current_voters[0].replica_id), (node, node));
        }
        ApiKey::ElectLeaders => {
            use elect_leaders::*;
            let topic_partitions = Some(vec![RequestTopic { topic, partitions: vec![0] }]);
            let response =
                client.send(&ElectLeadersRequest { topic_partitions, ..Default::default() });
            let code = response.replica_election_results[0].partition_result[0].error_code;
            assert_eq!(code, ErrorCode::ELECTION_NOT_NEEDED);
        }
        ApiKey::AlterPartitionReassignments => {
            use alter_partition_reassignments::*;
            let ask = |replicas| {
                let partitions = vec![RequestPartition { partition_index: 0, replicas }];
                let topics = vec![RequestTopic { name: topic.clone(), partitions }];
                let request = AlterPartitionReassignmentsRequest { topics, ..Default::default() };
                client.send(&request).responses[0].partitions[0].error_code
            };
            assert_eq!(
                [Some(vec![node]), None].map(ask),
                [NONE, ErrorCode::NO_REASSIGNMENT_IN_PROGRESS]
            );
        }
        ApiKey::ListPartitionReassignments => {
            let response = client
                .send(&list_partition_reassignments::ListPartitionReassignmentsRequest::default());
            assert_eq!((response.error_code, response.topics.len()), (NONE, 0));
        }
        // These need a listener with SASL, or ACLs.
        ApiKey::SaslHandshake
        | ApiKey::SaslAuthenticate
        | ApiKey::CreateAcls
        | ApiKey::DescribeAcls
        | ApiKey::DeleteAcls
        | ApiKey::AlterClientQuotas
        | ApiKey::DescribeClientQuotas
        | ApiKey::AlterUserScramCredentials
        | ApiKey::DescribeUserScramCredentials => crate::security::exercise(key, version),
        ApiKey::UnregisterBroker => {
            let response =
                client.send(&unregister_broker::UnregisterBrokerRequest { broker_id: 99 });
            assert_eq!(response.error_code, ErrorCode::BROKER_ID_NOT_REGISTERED);
        }
    }
}

fn exercise_group(group: &Group, key: ApiKey, version: i16) {
    let (old, group_id) = (group.at(version), group.id.clone());
    match key {
        ApiKey::JoinGroup => assert_eq!(group.sync(&old.join(), "a").unwrap(), "a"),
        ApiKey::SyncGroup => assert_eq!(old.sync(&group.join(), "a").unwrap(), "a"),
        ApiKey::Heartbeat => assert_eq!(old.heartbeat(&group.settle()), NONE),
        ApiKey::LeaveGroup => {
            assert_eq!(old.leave(&group.settle()), NONE);
            assert_eq!(group.describe().group_state, "Empty");
        }
        ApiKey::OffsetCommit => assert_eq!((old.commit(&OUTSIDER, 5), group.offset()), (NONE, 5)),
        ApiKey::OffsetFetch => assert_eq!((group.commit(&OUTSIDER, 5), old.offset()), (NONE, 5)),
        ApiKey::OffsetDelete => {
            use offset_delete::*;
            assert_eq!(group.commit(&OUTSIDER, 5), NONE);
            let topics =
                vec![RequestTopic { name: "t".into(), partitions: vec![Default::default()] }];
            old.client.send(&OffsetDeleteRequest { group_id, topics });
            assert_eq!(group.offset(), -1);
        }
        ApiKey::DescribeGroups => {
            group.settle();
            assert_eq!(old.describe().members[0].member_assignment, "all");
        }
        ApiKey::ListGroups => {
            group.settle();
            let listed = old.client.send(&list_groups::ListGroupsRequest::default()).groups;
            assert!(listed.iter().any(|it| it.group_id == group_id && it.protocol_type == "test"));
        }
        ApiKey::DeleteGroups => {
            assert_eq!(group.commit(&OUTSIDER, 5), NONE);
            assert_eq!([old.delete(), old.delete()], [NONE, ErrorCode::GROUP_ID_NOT_FOUND]);
        }
        ApiKey::ConsumerGroupHeartbeat => {
            let assigned = old.beat(&Member("m".into(), 0)).assignment.unwrap();
            assert!(assigned.topic_partitions[0].partitions.contains(&0));
        }
        ApiKey::ConsumerGroupDescribe => {
            use consumer_group_describe::*;
            group.beat(&Member("m".into(), 0));
            let request =
                ConsumerGroupDescribeRequest { group_ids: vec![group_id], ..Default::default() };
            assert_eq!(old.client.send(&request).groups[0].members[0].member_id, "m");
        }
        other => unreachable!("{other} is not of groups"),
    }
}

fn exercise_transaction(t: &Partition, key: ApiKey, version: i16) {
    let (client, group) = (t.client.at(version), t.client.group(&t.topic));
    let protocol = if version < 5 { Protocol::Old } else { Protocol::Kip890 };
    let mut producer = Transactor::new(&t.client, &t.topic, protocol);
    producer.send(t, "a").unwrap();
    let mut old = producer.clone();
    old.client = client.clone();
    match key {
        ApiKey::AddPartitionsToTxn => {
            let other = t.client.partition("t");
            old.add(&other).unwrap();
            producer.deliver(&other, &producer.request(&other, "a")).unwrap();
        }
        ApiKey::AddOffsetsToTxn => old.commit_offset(&group, 5).unwrap(),
        ApiKey::TxnOffsetCommit => producer.commit_offset(&group.at(version), 5).unwrap(),
        ApiKey::EndTxn => producer = old,
        ApiKey::WriteTxnMarkers => {
            use write_txn_markers::*;
            let markers = vec![RequestMarker {
                producer_id: producer.id,
                producer_epoch: producer.epoch,
                topics: vec![RequestTopic { name: t.topic.clone(), partition_indexes: vec![0] }],
                ..Default::default()
            }];
            client.send(&WriteTxnMarkersRequest { markers });
            return assert_eq!(t.read_settled(), [""; 0]);
        }
        ApiKey::DescribeProducers => {
            use describe_producers::*;
            let topics = vec![RequestTopic { name: t.topic.clone(), partition_indexes: vec![0] }];
            let response = client.send(&DescribeProducersRequest { topics });
            let found = &response.topics[0].partitions[0].active_producers[0];
            assert_eq!((found.producer_id, found.current_txn_start_offset), (producer.id, 0));
        }
        ApiKey::DescribeTransactions => assert_eq!(old.state(), "Ongoing"),
        ApiKey::ListTransactions => {
            use list_transactions::*;
            let request = ListTransactionsRequest {
                producer_id_filters: vec![producer.id],
                ..Default::default()
            };
            assert_eq!(client.send(&request).transaction_states[0].transactional_id, t.topic);
        }
        other => unreachable!("{other} is not of transactions"),
    }
    producer.end(true).unwrap();
    assert_eq!(t.read_settled(), ["a"]);
    let commits = matches!(key, ApiKey::AddOffsetsToTxn | ApiKey::TxnOffsetCommit);
    assert_eq!(group.offset(), if commits { 5 } else { -1 });
}

#[test]
fn produce_is_advertised_from_version_0_so_that_older_librdkafka_compresses() {
    let (_broker, client) = start(&[]);
    assert_eq!(client.connection.served(ApiKey::Produce), Some(0..=13));
}

#[test]
fn a_newer_client_is_told_in_version_0_which_versions_to_try() {
    let (broker, _client) = start(&[]);
    let mut socket = Socket::to(broker.host().kafka()).send(&framed(18, 99, b"\0from the future"));
    let (correlation_id, unsupported_version) = (&[0, 0, 0, 7][..], &[0, 35][..]);
    let one_api_with_its_versions = &[0, 0, 0, 1, 0, 18, 0, 0, 0, 4][..];
    assert_eq!(
        socket.receive().unwrap(),
        [correlation_id, unsupported_version, one_api_with_its_versions].concat()
    );

    // A flexible header would put its count of tagged fields before the error code.
    let retried = socket.send(&framed(18, 4, b"\0\x02a\x021\0")).receive().unwrap();
    assert_eq!(retried[4..7], [0, 0, ApiKey::ALL.len() as u8 + 1]);
}
