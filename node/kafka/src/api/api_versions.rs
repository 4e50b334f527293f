//! ApiVersions: what this broker speaks.

use millrace_wire::messages::api_versions::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use millrace_wire::{ApiKey, ErrorCode, Output, RequestHeader, encode_response};

use crate::connection::Close;
use crate::server::Context;

fn versions(key: ApiKey) -> ApiVersion {
    let versions = key.versions();
    ApiVersion { api_key: key.code(), min_version: *versions.start(), max_version: *versions.end() }
}

pub(super) async fn answer(_: &Context, _: i16, _: ApiVersionsRequest) -> ApiVersionsResponse {
    ApiVersionsResponse {
        api_keys: ApiKey::ALL.iter().copied().map(versions).collect(),
        ..Default::default()
    }
}

/// Tells a newer client, in the one version that all can read, which versions to try.
pub(super) fn refuse(header: &RequestHeader, output: &mut Output) -> Result<(), Close> {
    let response = ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: vec![versions(ApiKey::ApiVersions)],
        ..Default::default()
    };
    Ok(encode_response::<ApiVersionsRequest>(output, header.correlation_id, 0, &response)?)
}
