//! Metadata lists brokers, topics and the leaders of their partitions.

use crate::codec::structs;
use crate::{ErrorCode, Str, Uuid};

structs! {
    MetadataRequest {
        topics: Option<Vec<RequestTopic>> [0.., null 1..] = Some(Vec::new()),
        allow_auto_topic_creation: bool [4..] = true,
        include_cluster_authorized_operations: bool [8..=10],
        include_topic_authorized_operations: bool [8..],
    }

    RequestTopic {
        topic_id: Uuid [10..],
        name: Option<Str> [0.., null 10..] = Some(Str::EMPTY),
    }

    MetadataResponse {
        throttle_time_ms: i32 [3..],
        brokers: Vec<Broker>,
        cluster_id: Option<Str> [2..],
        controller_id: i32 [1..] = -1,
        topics: Vec<ResponseTopic>,
        cluster_authorized_operations: i32 [8..=10] = i32::MIN,
        error_code: ErrorCode [13..],
    }

    Broker {
        node_id: i32,
        host: Str,
        port: i32,
        rack: Option<Str> [1..],
    }

    ResponseTopic {
        error_code: ErrorCode,
        name: Option<Str> [0.., null 12..] = Some(Str::EMPTY),
        topic_id: Uuid [10..],
        is_internal: bool [1..],
        partitions: Vec<ResponsePartition>,
        topic_authorized_operations: i32 [8..] = i32::MIN,
    }

    ResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: i32 [7..] = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        offline_replicas: Vec<i32> [5..],
    }
}
