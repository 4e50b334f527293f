//! TxnOffsetCommit stores a group's offsets as part of a transaction.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    TxnOffsetCommitRequest {
        transactional_id: Str,
        group_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        generation_id: i32 [3..] = -1,
        member_id: Str [3..],
        group_instance_id: Option<Str> [3..],
        topics: Vec<RequestTopic>,
    }

    RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    RequestPartition {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [2..] = -1,
        committed_metadata: Option<Str> = Some(Str::EMPTY),
    }

    TxnOffsetCommitResponse {
        throttle_time_ms: i32,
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
