//! DeleteGroups removes empty groups with their offsets.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    DeleteGroupsRequest {
        groups_names: Vec<Str>,
    }

    DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<ResponseGroup>,
    }

    ResponseGroup {
        group_id: Str,
        error_code: ErrorCode,
    }
}
