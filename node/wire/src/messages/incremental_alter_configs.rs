//! IncrementalAlterConfigs changes single settings of a resource.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    IncrementalAlterConfigsRequest {
        resources: Vec<RequestResource>,
        validate_only: bool,
    }

    RequestResource {
        resource_type: i8,
        resource_name: Str,
        configs: Vec<Config>,
    }

    Config {
        name: Str,
        config_operation: i8,
        value: Option<Str> = Some(Str::EMPTY),
    }

    IncrementalAlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<ResponseResource>,
    }

    ResponseResource {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        resource_type: i8,
        resource_name: Str,
    }
}
