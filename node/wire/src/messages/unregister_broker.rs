//! UnregisterBroker removes a broker from the cluster.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    UnregisterBrokerRequest {
        broker_id: i32,
    }

    UnregisterBrokerResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
    }
}
