//! DescribeTransactions shows the state of transactional ids.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    DescribeTransactionsRequest {
        transactional_ids: Vec<Str>,
    }

    DescribeTransactionsResponse {
        throttle_time_ms: i32,
        transaction_states: Vec<TransactionState>,
    }

    TransactionState {
        error_code: ErrorCode,
        transactional_id: Str,
        transaction_state: Str,
        transaction_timeout_ms: i32,
        transaction_start_time_ms: i64,
        producer_id: i64,
        producer_epoch: i16,
        topics: Vec<TopicData>,
    }

    TopicData {
        topic: Str,
        partitions: Vec<i32>,
    }
}
