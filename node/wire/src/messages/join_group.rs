//! JoinGroup enters a classic group's next generation.

use bytes::Bytes;

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    JoinGroupRequest {
        group_id: Str,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32 [1..] = -1,
        member_id: Str,
        group_instance_id: Option<Str> [5..],
        protocol_type: Str,
        protocols: Vec<RequestProtocol>,
        reason: Option<Str> [8..],
    }

    RequestProtocol {
        name: Str,
        metadata: Bytes,
    }

    JoinGroupResponse {
        throttle_time_ms: i32 [2..],
        error_code: ErrorCode,
        generation_id: i32 = -1,
        protocol_type: Option<Str> [7..],
        protocol_name: Option<Str> [0.., null 7..] = Some(Str::EMPTY),
        leader: Str,
        skip_assignment: bool [9..],
        member_id: Str,
        members: Vec<ResponseMember>,
    }

    ResponseMember {
        member_id: Str,
        group_instance_id: Option<Str> [5..],
        metadata: Bytes,
    }
}
