//! OffsetFetch returns the offsets that groups have committed.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    OffsetFetchRequest {
        group_id: Str [1..=7],
        topics: Option<Vec<RequestTopic>> [1..=7, null 2..=7] = Some(Vec::new()),
        groups: Vec<RequestGroup> [8..],
        require_stable: bool [7..],
    }

    RequestTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    RequestGroup {
        group_id: Str,
        member_id: Option<Str> [9..],
        member_epoch: i32 [9..] = -1,
        topics: Option<Vec<RequestTopic>> = Some(Vec::new()),
    }

    OffsetFetchResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<ResponseTopic> [1..=7],
        error_code: ErrorCode [2..=7],
        groups: Vec<ResponseGroup> [8..],
    }

    ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [5..] = -1,
        metadata: Option<Str> = Some(Str::EMPTY),
        error_code: ErrorCode,
    }

    ResponseGroup {
        group_id: Str,
        topics: Vec<ResponseTopic>,
        error_code: ErrorCode,
    }
}
