//! DescribeTopicPartitions describes partitions a page at a time.

use crate::codec::structs;
use crate::{ErrorCode, Str, Uuid};

structs! {
    DescribeTopicPartitionsRequest {
        topics: Vec<RequestTopic>,
        response_partition_limit: i32 = 2000,
        cursor: Option<Cursor>,
    }

    RequestTopic {
        name: Str,
    }

    Cursor {
        topic_name: Str,
        partition_index: i32,
    }

    DescribeTopicPartitionsResponse {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
        next_cursor: Option<Cursor>,
    }

    ResponseTopic {
        error_code: ErrorCode,
        name: Option<Str> = Some(Str::EMPTY),
        topic_id: Uuid,
        is_internal: bool,
        partitions: Vec<ResponsePartition>,
        topic_authorized_operations: i32 = i32::MIN,
    }

    ResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: i32 = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        eligible_leader_replicas: Option<Vec<i32>>,
        last_known_elr: Option<Vec<i32>>,
        offline_replicas: Vec<i32>,
    }
}
