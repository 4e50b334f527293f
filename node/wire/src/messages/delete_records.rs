//! DeleteRecords moves the start of partitions forward.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    DeleteRecordsRequest {
        topics: Vec<RequestTopic>,
        timeout_ms: i32,
    }

    RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    RequestPartition {
        partition_index: i32,
        offset: i64,
    }

    DeleteRecordsResponse {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        low_watermark: i64,
        error_code: ErrorCode,
    }
}
