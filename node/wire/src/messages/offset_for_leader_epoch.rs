//! OffsetForLeaderEpoch finds where a leader epoch ends.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    OffsetForLeaderEpochRequest {
        replica_id: i32 [3..] = -2,
        topics: Vec<RequestTopic>,
    }

    RequestTopic {
        topic: Str,
        partitions: Vec<RequestPartition>,
    }

    RequestPartition {
        partition: i32,
        current_leader_epoch: i32 = -1,
        leader_epoch: i32,
    }

    OffsetForLeaderEpochResponse {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    ResponseTopic {
        topic: Str,
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        error_code: ErrorCode,
        partition: i32,
        leader_epoch: i32 = -1,
        end_offset: i64 = -1,
    }
}
