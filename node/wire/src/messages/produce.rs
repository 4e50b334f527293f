//! Produce appends record batches to partitions.

use crate::codec::structs;
use crate::{ErrorCode, Records, Str, Uuid};

structs! {
    ProduceRequest {
        transactional_id: Option<Str> [3..],
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<RequestTopic>,
    }

    RequestTopic {
        name: Str [0..=12],
        topic_id: Uuid [13..],
        partition_data: Vec<RequestPartition>,
    }

    RequestPartition {
        index: i32,
        records: Option<Records>,
    }

    ProduceResponse {
        responses: Vec<ResponseTopic>,
        throttle_time_ms: i32 [1..],
    } + tagged {
        0 => node_endpoints: Vec<NodeEndpoint> [10..],
    }

    ResponseTopic {
        name: Str [0..=12],
        topic_id: Uuid [13..],
        partition_responses: Vec<ResponsePartition>,
    }

    ResponsePartition {
        index: i32,
        error_code: ErrorCode,
        base_offset: i64,
        log_append_time_ms: i64 [2..] = -1,
        log_start_offset: i64 [5..] = -1,
        record_errors: Vec<RecordError> [8..],
        error_message: Option<Str> [8..],
    } + tagged {
        0 => current_leader: CurrentLeader [10..],
    }

    RecordError {
        batch_index: i32,
        batch_index_error_message: Option<Str>,
    }

    CurrentLeader {
        leader_id: i32 = -1,
        leader_epoch: i32 = -1,
    }

    NodeEndpoint {
        node_id: i32,
        host: Str,
        port: i32,
        rack: Option<Str>,
    }
}
