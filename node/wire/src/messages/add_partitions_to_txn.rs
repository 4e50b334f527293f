//! AddPartitionsToTxn announces where a transaction of the old protocol will write.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: Str,
        v3_and_below_producer_id: i64,
        v3_and_below_producer_epoch: i16,
        v3_and_below_topics: Vec<RequestTopic>,
    }

    RequestTopic {
        name: Str,
        partitions: Vec<i32>,
    }

    AddPartitionsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [4..],
        results_by_topic_v3_and_below: Vec<ResponseTopic>,
    }

    ResponseTopic {
        name: Str,
        results_by_partition: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        partition_error_code: ErrorCode,
    }
}
