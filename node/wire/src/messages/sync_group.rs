//! SyncGroup hands out the assignment that a classic group's leader has made.

use bytes::Bytes;

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    SyncGroupRequest {
        group_id: Str,
        generation_id: i32,
        member_id: Str,
        group_instance_id: Option<Str> [3..],
        protocol_type: Option<Str> [5..],
        protocol_name: Option<Str> [5..],
        assignments: Vec<RequestAssignment>,
    }

    RequestAssignment {
        member_id: Str,
        assignment: Bytes,
    }

    SyncGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        protocol_type: Option<Str> [5..],
        protocol_name: Option<Str> [5..],
        assignment: Bytes,
    }
}
