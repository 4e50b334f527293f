//! CreatePartitions adds partitions to topics.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    CreatePartitionsRequest {
        topics: Vec<RequestTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    RequestTopic {
        name: Str,
        count: i32,
        assignments: Option<Vec<Assignment>> = Some(Vec::new()),
    }

    Assignment {
        broker_ids: Vec<i32>,
    }

    CreatePartitionsResponse {
        throttle_time_ms: i32,
        results: Vec<ResponseTopic>,
    }

    ResponseTopic {
        name: Str,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
