//! What a broker keeps of a password.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::coded;

coded! { ScramMechanism, "SCRAM mechanism": Sha256 = 1 "SCRAM-SHA-256", Sha512 = 2 "SCRAM-SHA-512" }

/// Enough to check a login, but not to make one (RFC 5802).
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScramCredential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl ScramCredential {
    /// Kafka's bounds.
    pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
}

impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}
