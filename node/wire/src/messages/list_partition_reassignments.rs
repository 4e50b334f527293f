//! ListPartitionReassignments lists the moves of replicas under way.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    ListPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        topics: Option<Vec<RequestTopic>>,
    }

    RequestTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    ListPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        topics: Vec<ResponseTopic>,
    }

    ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        replicas: Vec<i32>,
        adding_replicas: Vec<i32>,
        removing_replicas: Vec<i32>,
    }
}
