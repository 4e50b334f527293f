//! DeleteTopics deletes topics by name or by id.

use crate::codec::structs;
use crate::{ErrorCode, Str, Uuid};

structs! {
    DeleteTopicsRequest {
        topics: Vec<RequestTopic> [6..],
        topic_names: Vec<Str> [0..=5],
        timeout_ms: i32,
    }

    RequestTopic {
        name: Option<Str>,
        topic_id: Uuid,
    }

    DeleteTopicsResponse {
        throttle_time_ms: i32,
        responses: Vec<ResponseTopic>,
    }

    ResponseTopic {
        name: Option<Str> [0.., null 6..] = Some(Str::EMPTY),
        topic_id: Uuid [6..],
        error_code: ErrorCode,
        error_message: Option<Str> [5..],
    }
}
