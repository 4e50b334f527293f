//! DescribeQuorum reports the voters and observers of the metadata log.

use crate::codec::structs;
use crate::{ErrorCode, Str, Uuid};

structs! {
    DescribeQuorumRequest {
        topics: Vec<RequestTopic>,
    }

    RequestTopic {
        topic_name: Str,
        partitions: Vec<RequestPartition>,
    }

    RequestPartition {
        partition_index: i32,
    }

    DescribeQuorumResponse {
        error_code: ErrorCode,
        error_message: Option<Str> [2..] = Some(Str::EMPTY),
        topics: Vec<ResponseTopic>,
        nodes: Vec<Node> [2..],
    }

    ResponseTopic {
        topic_name: Str,
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str> [2..] = Some(Str::EMPTY),
        leader_id: i32,
        leader_epoch: i32,
        high_watermark: i64,
        current_voters: Vec<ReplicaState>,
        observers: Vec<ReplicaState>,
    }

    Node {
        node_id: i32,
        listeners: Vec<Listener>,
    }

    Listener {
        name: Str,
        host: Str,
        port: u16,
    }

    ReplicaState {
        replica_id: i32,
        replica_directory_id: Uuid [2..],
        log_end_offset: i64,
        last_fetch_timestamp: i64 [1..] = -1,
        last_caught_up_timestamp: i64 [1..] = -1,
    }
}
