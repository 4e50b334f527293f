//! DeleteAcls removes the ACLs that filters match.

use super::describe_acls::DescribeAclsRequest;
use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    DeleteAclsRequest {
        filters: Vec<DescribeAclsRequest>,
    }

    DeleteAclsResponse {
        throttle_time_ms: i32,
        filter_results: Vec<FilterResult>,
    }

    FilterResult {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        matching_acls: Vec<MatchingAcl>,
    }

    MatchingAcl {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        resource_type: i8,
        resource_name: Str,
        pattern_type: i8 = 3,
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }
}
