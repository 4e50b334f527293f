//! ListConfigResources lists the resources that have settings.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    ListConfigResourcesRequest {
        resource_types: Vec<i8> [1..],
    }

    ListConfigResourcesResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        config_resources: Vec<Resource>,
    }

    Resource {
        resource_name: Str,
        resource_type: i8 [1..] = 16,
    }
}
