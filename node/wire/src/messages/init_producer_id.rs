//! InitProducerId gives a producer its id and epoch.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    InitProducerIdRequest {
        transactional_id: Option<Str> = Some(Str::EMPTY),
        transaction_timeout_ms: i32,
        producer_id: i64 [3..] = -1,
        producer_epoch: i16 [3..] = -1,
    }

    InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 = -1,
        producer_epoch: i16,
    }
}
