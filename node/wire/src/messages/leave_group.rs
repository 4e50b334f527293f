//! LeaveGroup takes members out of a group.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    LeaveGroupRequest {
        group_id: Str,
        member_id: Str [0..=2],
        members: Vec<MemberIdentity> [3..],
    }

    MemberIdentity {
        member_id: Str,
        group_instance_id: Option<Str>,
        reason: Option<Str> [5..],
    }

    LeaveGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        members: Vec<MemberResponse> [3..],
    }

    MemberResponse {
        member_id: Str,
        group_instance_id: Option<Str> = Some(Str::EMPTY),
        error_code: ErrorCode,
    }
}
