//! AlterConfigs replaces all the settings of a resource.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    AlterConfigsRequest {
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
        value: Option<Str> = Some(Str::EMPTY),
    }

    AlterConfigsResponse {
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
