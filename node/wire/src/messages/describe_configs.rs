//! DescribeConfigs lists settings with their sources.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    DescribeConfigsRequest {
        resources: Vec<RequestResource>,
        include_synonyms: bool,
        include_documentation: bool [3..],
    }

    RequestResource {
        resource_type: i8,
        resource_name: Str,
        configuration_keys: Option<Vec<Str>> = Some(Vec::new()),
    }

    DescribeConfigsResponse {
        throttle_time_ms: i32,
        results: Vec<ResponseResource>,
    }

    ResponseResource {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        resource_type: i8,
        resource_name: Str,
        configs: Vec<Config>,
    }

    Config {
        name: Str,
        value: Option<Str> = Some(Str::EMPTY),
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
        synonyms: Vec<Synonym>,
        config_type: i8 [3..],
        documentation: Option<Str> [3..] = Some(Str::EMPTY),
    }

    Synonym {
        name: Str,
        value: Option<Str> = Some(Str::EMPTY),
        source: i8,
    }
}
