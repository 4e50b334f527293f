//! SaslAuthenticate carries one token of the chosen mechanism each way.

use bytes::Bytes;

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        auth_bytes: Bytes,
        session_lifetime_ms: i64 [1..],
    }
}
