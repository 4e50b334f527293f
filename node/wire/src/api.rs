//! The table of APIs: each one's key, versions and pair of messages.

use std::fmt;
use std::ops::RangeInclusive;

use crate::Message;

/// A message that a client sends.
pub trait Request: Message {
    const KEY: ApiKey;
    /// The versions that can be encoded and decoded. Produce starts at 0, although a broker
    /// refuses 0 to 2, because some clients only compress when version 0 is advertised.
    const VERSIONS: RangeInclusive<i16>;
    /// The first version with compact lengths and tagged fields.
    const FLEXIBLE_FROM: i16;
    type Response: Message;
}

/// Work that can be done for any API. See [`ApiKey::visit`].
pub trait Visitor {
    type Output;

    fn visit<R: Request>(self) -> Self::Output;
}

macro_rules! apis {
    ($(
        $name:ident = $key:literal, $versions:expr, flexible $flexible:literal,
        $module:ident::{$request:ident, $response:ident};
    )*) => {
        /// Names a pair of request and response.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i16)]
        pub enum ApiKey {
            $($name = $key,)*
        }

        impl ApiKey {
            /// Every API declared here, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub const fn from_code(code: i16) -> Option<Self> {
                match code {
                    $($key => Some(Self::$name),)*
                    _ => None,
                }
            }

            pub const fn code(self) -> i16 {
                self as i16
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            pub const fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$name => $versions,)*
                }
            }

            pub const fn flexible_from(self) -> i16 {
                match self {
                    $(Self::$name => $flexible,)*
                }
            }

            /// Calls `visitor` with the type of this API's request.
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self {
                    $(Self::$name => visitor.visit::<crate::messages::$module::$request>(),)*
                }
            }
        }

        $(impl Request for crate::messages::$module::$request {
            const KEY: ApiKey = ApiKey::$name;
            const VERSIONS: RangeInclusive<i16> = $versions;
            const FLEXIBLE_FROM: i16 = $flexible;
            type Response = crate::messages::$module::$response;
        })*

        /// Calls `$check::<ours, the kafka-protocol crate's>(key)` for every message.
        #[cfg(test)]
        macro_rules! for_each_message {
            ($check:ident) => {$(
                $check::<crate::messages::$module::$request, kafka_protocol::messages::$request>(
                    crate::ApiKey::$name,
                );
                $check::<crate::messages::$module::$response, kafka_protocol::messages::$response>(
                    crate::ApiKey::$name,
                );
            )*};
        }
    };
}

impl fmt::Display for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

apis! {
    Produce = 0, 0..=13, flexible 9, produce::{ProduceRequest, ProduceResponse};
    Fetch = 1, 4..=18, flexible 12, fetch::{FetchRequest, FetchResponse};
    ListOffsets = 2, 1..=10, flexible 6, list_offsets::{ListOffsetsRequest, ListOffsetsResponse};
    Metadata = 3, 0..=13, flexible 9, metadata::{MetadataRequest, MetadataResponse};
    OffsetCommit = 8, 2..=9, flexible 8, offset_commit::{OffsetCommitRequest, OffsetCommitResponse};
    OffsetFetch = 9, 1..=9, flexible 6, offset_fetch::{OffsetFetchRequest, OffsetFetchResponse};
    FindCoordinator = 10, 0..=6, flexible 3, find_coordinator::{FindCoordinatorRequest, FindCoordinatorResponse};
    JoinGroup = 11, 0..=9, flexible 6, join_group::{JoinGroupRequest, JoinGroupResponse};
    Heartbeat = 12, 0..=4, flexible 4, heartbeat::{HeartbeatRequest, HeartbeatResponse};
    LeaveGroup = 13, 0..=5, flexible 4, leave_group::{LeaveGroupRequest, LeaveGroupResponse};
    SyncGroup = 14, 0..=5, flexible 4, sync_group::{SyncGroupRequest, SyncGroupResponse};
    DescribeGroups = 15, 0..=6, flexible 5, describe_groups::{DescribeGroupsRequest, DescribeGroupsResponse};
    ListGroups = 16, 0..=5, flexible 3, list_groups::{ListGroupsRequest, ListGroupsResponse};
    SaslHandshake = 17, 0..=1, flexible 32767, sasl_handshake::{SaslHandshakeRequest, SaslHandshakeResponse};
    ApiVersions = 18, 0..=4, flexible 3, api_versions::{ApiVersionsRequest, ApiVersionsResponse};
    CreateTopics = 19, 2..=7, flexible 5, create_topics::{CreateTopicsRequest, CreateTopicsResponse};
    DeleteTopics = 20, 1..=6, flexible 4, delete_topics::{DeleteTopicsRequest, DeleteTopicsResponse};
    DeleteRecords = 21, 0..=2, flexible 2, delete_records::{DeleteRecordsRequest, DeleteRecordsResponse};
    InitProducerId = 22, 0..=5, flexible 2, init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
    OffsetForLeaderEpoch = 23, 2..=4, flexible 4, offset_for_leader_epoch::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
    AddPartitionsToTxn = 24, 0..=3, flexible 3, add_partitions_to_txn::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
    AddOffsetsToTxn = 25, 0..=4, flexible 3, add_offsets_to_txn::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
    EndTxn = 26, 0..=5, flexible 3, end_txn::{EndTxnRequest, EndTxnResponse};
    WriteTxnMarkers = 27, 1..=1, flexible 1, write_txn_markers::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
    TxnOffsetCommit = 28, 0..=5, flexible 3, txn_offset_commit::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
    DescribeAcls = 29, 1..=3, flexible 2, describe_acls::{DescribeAclsRequest, DescribeAclsResponse};
    CreateAcls = 30, 1..=3, flexible 2, create_acls::{CreateAclsRequest, CreateAclsResponse};
    DeleteAcls = 31, 1..=3, flexible 2, delete_acls::{DeleteAclsRequest, DeleteAclsResponse};
    DescribeConfigs = 32, 1..=4, flexible 4, describe_configs::{DescribeConfigsRequest, DescribeConfigsResponse};
    AlterConfigs = 33, 0..=2, flexible 2, alter_configs::{AlterConfigsRequest, AlterConfigsResponse};
    DescribeLogDirs = 35, 1..=4, flexible 2, describe_log_dirs::{DescribeLogDirsRequest, DescribeLogDirsResponse};
    SaslAuthenticate = 36, 0..=2, flexible 2, sasl_authenticate::{SaslAuthenticateRequest, SaslAuthenticateResponse};
    CreatePartitions = 37, 0..=3, flexible 2, create_partitions::{CreatePartitionsRequest, CreatePartitionsResponse};
    DeleteGroups = 42, 0..=2, flexible 2, delete_groups::{DeleteGroupsRequest, DeleteGroupsResponse};
    ElectLeaders = 43, 0..=2, flexible 2, elect_leaders::{ElectLeadersRequest, ElectLeadersResponse};
    IncrementalAlterConfigs = 44, 0..=1, flexible 1, incremental_alter_configs::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
    AlterPartitionReassignments = 45, 0..=1, flexible 0, alter_partition_reassignments::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};
    ListPartitionReassignments = 46, 0..=0, flexible 0, list_partition_reassignments::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};
    OffsetDelete = 47, 0..=0, flexible 32767, offset_delete::{OffsetDeleteRequest, OffsetDeleteResponse};
    DescribeClientQuotas = 48, 0..=1, flexible 1, describe_client_quotas::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
    AlterClientQuotas = 49, 0..=1, flexible 1, alter_client_quotas::{AlterClientQuotasRequest, AlterClientQuotasResponse};
    DescribeUserScramCredentials = 50, 0..=0, flexible 0, describe_user_scram_credentials::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};
    AlterUserScramCredentials = 51, 0..=0, flexible 0, alter_user_scram_credentials::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
    DescribeQuorum = 55, 0..=2, flexible 0, describe_quorum::{DescribeQuorumRequest, DescribeQuorumResponse};
    DescribeCluster = 60, 0..=2, flexible 0, describe_cluster::{DescribeClusterRequest, DescribeClusterResponse};
    DescribeProducers = 61, 0..=0, flexible 0, describe_producers::{DescribeProducersRequest, DescribeProducersResponse};
    UnregisterBroker = 64, 0..=0, flexible 0, unregister_broker::{UnregisterBrokerRequest, UnregisterBrokerResponse};
    DescribeTransactions = 65, 0..=0, flexible 0, describe_transactions::{DescribeTransactionsRequest, DescribeTransactionsResponse};
    ListTransactions = 66, 0..=2, flexible 0, list_transactions::{ListTransactionsRequest, ListTransactionsResponse};
    ConsumerGroupHeartbeat = 68, 0..=1, flexible 0, consumer_group_heartbeat::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
    ConsumerGroupDescribe = 69, 0..=1, flexible 0, consumer_group_describe::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};
    ListConfigResources = 74, 0..=1, flexible 0, list_config_resources::{ListConfigResourcesRequest, ListConfigResourcesResponse};
    DescribeTopicPartitions = 75, 0..=0, flexible 0, describe_topic_partitions::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};
}
