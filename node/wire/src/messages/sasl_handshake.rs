//! SaslHandshake chooses a mechanism. After version 0 the tokens follow as bare frames.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    SaslHandshakeRequest {
        mechanism: Str,
    }

    SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<Str>,
    }
}
