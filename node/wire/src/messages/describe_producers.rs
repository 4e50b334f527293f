//! DescribeProducers shows the producers that partitions remember.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    DescribeProducersRequest {
        topics: Vec<RequestTopic>,
    }

    RequestTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    DescribeProducersResponse {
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
        error_message: Option<Str>,
        active_producers: Vec<ProducerState>,
    }

    ProducerState {
        producer_id: i64,
        producer_epoch: i32,
        last_sequence: i32 = -1,
        last_timestamp: i64 = -1,
        coordinator_epoch: i32,
        current_txn_start_offset: i64 = -1,
    }
}
