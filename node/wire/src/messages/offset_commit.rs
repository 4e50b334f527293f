//! OffsetCommit stores how far a group has read.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    OffsetCommitRequest {
        group_id: Str,
        generation_id_or_member_epoch: i32 = -1,
        member_id: Str,
        group_instance_id: Option<Str> [7..],
        retention_time_ms: i64 [2..=4] = -1,
        topics: Vec<RequestTopic>,
    }

    RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    RequestPartition {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [6..] = -1,
        committed_metadata: Option<Str> = Some(Str::EMPTY),
    }

    OffsetCommitResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<ResponseTopic>,
    }

    ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
