//! AddOffsetsToTxn announces that a transaction of the old protocol will commit a group's offsets.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    AddOffsetsToTxnRequest {
        transactional_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        group_id: Str,
    }

    AddOffsetsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}
