//! ApiVersions lists the requests and features that a broker serves.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    ApiVersionsRequest {
        client_software_name: Str [3..],
        client_software_version: Str [3..],
    }

    ApiVersionsResponse {
        error_code: ErrorCode,
        api_keys: Vec<ApiVersion>,
        throttle_time_ms: i32 [1..],
    } + tagged {
        0 => supported_features: Vec<SupportedFeature> [3..],
        1 => finalized_features_epoch: i64 [3..] = -1,
        2 => finalized_features: Vec<FinalizedFeature> [3..],
        3 => zk_migration_ready: bool [3..],
    }

    ApiVersion {
        api_key: i16,
        min_version: i16,
        max_version: i16,
    }

    SupportedFeature {
        name: Str,
        min_version: i16,
        max_version: i16,
    }

    FinalizedFeature {
        name: Str,
        max_version_level: i16,
        min_version_level: i16,
    }
}
