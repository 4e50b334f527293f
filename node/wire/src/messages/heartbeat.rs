//! Heartbeat keeps a member of a classic group alive, and tells it of rebalances.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    HeartbeatRequest {
        group_id: Str,
        generation_id: i32,
        member_id: Str,
        group_instance_id: Option<Str> [3..],
    }

    HeartbeatResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
    }
}
