//! DescribeUserScramCredentials says which users have a password, and for which mechanisms.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    DescribeUserScramCredentialsRequest {
        users: Option<Vec<UserName>> = Some(Vec::new()),
    }

    UserName {
        name: Str,
    }

    DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        results: Vec<UserResult>,
    }

    UserResult {
        user: Str,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        credential_infos: Vec<CredentialInfo>,
    }

    CredentialInfo {
        mechanism: i8,
        iterations: i32,
    }
}
