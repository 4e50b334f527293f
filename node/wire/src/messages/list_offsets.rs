//! ListOffsets finds the offset of a timestamp, or of either end of a log.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    ListOffsetsRequest {
        replica_id: i32,
        isolation_level: i8 [2..],
        topics: Vec<RequestTopic>,
        timeout_ms: i32 [10..],
    }

    RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    RequestPartition {
        partition_index: i32,
        current_leader_epoch: i32 [4..] = -1,
        timestamp: i64,
    }

    ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ResponseTopic>,
    }

    ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        timestamp: i64 = -1,
        offset: i64 = -1,
        leader_epoch: i32 [4..] = -1,
    }
}
