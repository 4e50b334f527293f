//! CreateAcls adds ACLs.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    CreateAclsRequest {
        creations: Vec<Creation>,
    }

    Creation {
        resource_type: i8,
        resource_name: Str,
        resource_pattern_type: i8 = 3,
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }

    CreateAclsResponse {
        throttle_time_ms: i32,
        results: Vec<CreationResult>,
    }

    CreationResult {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
    }
}
