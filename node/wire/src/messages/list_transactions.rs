//! ListTransactions names the transactional ids that one broker coordinates.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    ListTransactionsRequest {
        state_filters: Vec<Str>,
        producer_id_filters: Vec<i64>,
        duration_filter: i64 [1..] = -1,
        transactional_id_pattern: Option<Str> [2..],
    }

    ListTransactionsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        unknown_state_filters: Vec<Str>,
        transaction_states: Vec<TransactionState>,
    }

    TransactionState {
        transactional_id: Str,
        producer_id: i64,
        transaction_state: Str,
    }
}
