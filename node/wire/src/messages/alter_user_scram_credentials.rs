//! AlterUserScramCredentials sets and removes the passwords of users.

use bytes::Bytes;

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    AlterUserScramCredentialsRequest {
        deletions: Vec<Deletion>,
        upsertions: Vec<Upsertion>,
    }

    Deletion {
        name: Str,
        mechanism: i8,
    }

    Upsertion {
        name: Str,
        mechanism: i8,
        iterations: i32,
        salt: Bytes,
        salted_password: Bytes,
    }

    AlterUserScramCredentialsResponse {
        throttle_time_ms: i32,
        results: Vec<UserResult>,
    }

    UserResult {
        user: Str,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
    }
}
