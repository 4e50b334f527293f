//! DescribeAcls lists the ACLs that a filter matches.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    /// DeleteAcls has a list of these.
    DescribeAclsRequest {
        resource_type_filter: i8,
        resource_name_filter: Option<Str> = Some(Str::EMPTY),
        pattern_type_filter: i8 = 3,
        principal_filter: Option<Str> = Some(Str::EMPTY),
        host_filter: Option<Str> = Some(Str::EMPTY),
        operation: i8,
        permission_type: i8,
    }

    DescribeAclsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        resources: Vec<Resource>,
    }

    Resource {
        resource_type: i8,
        resource_name: Str,
        pattern_type: i8 = 3,
        acls: Vec<Rule>,
    }

    Rule {
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }
}
