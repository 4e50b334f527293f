//! DescribeLogDirs reports the disk space that replicas take.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    DescribeLogDirsRequest {
        topics: Option<Vec<RequestTopic>> = Some(Vec::new()),
    }

    RequestTopic {
        topic: Str,
        partitions: Vec<i32>,
    }

    DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [3..],
        results: Vec<LogDir>,
    }

    LogDir {
        error_code: ErrorCode,
        log_dir: Str,
        topics: Vec<ResponseTopic>,
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
    }

    ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        partition_size: i64,
        offset_lag: i64,
        is_future_key: bool,
    }
}
