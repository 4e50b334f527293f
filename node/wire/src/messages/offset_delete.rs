//! OffsetDelete removes some of a group's offsets.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    OffsetDeleteRequest {
        group_id: Str,
        topics: Vec<RequestTopic>,
    }

    RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    RequestPartition {
        partition_index: i32,
    }

    OffsetDeleteResponse {
        error_code: ErrorCode,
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
