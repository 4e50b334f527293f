//! CreateTopics creates topics.

use crate::codec::structs;
use crate::{ErrorCode, Str, Uuid};

structs! {
    CreateTopicsRequest {
        topics: Vec<RequestTopic>,
        timeout_ms: i32 = 60_000,
        validate_only: bool,
    }

    RequestTopic {
        name: Str,
        num_partitions: i32,
        replication_factor: i16,
        assignments: Vec<Assignment>,
        configs: Vec<RequestConfig>,
    }

    Assignment {
        partition_index: i32,
        broker_ids: Vec<i32>,
    }

    RequestConfig {
        name: Str,
        value: Option<Str> = Some(Str::EMPTY),
    }

    CreateTopicsResponse {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    ResponseTopic {
        name: Str,
        topic_id: Uuid [7..],
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<ResponseConfig>> [5..] = Some(Vec::new()),
    } + tagged {
        0 => topic_config_error_code: ErrorCode [5..],
    }

    ResponseConfig {
        name: Str,
        value: Option<Str> = Some(Str::EMPTY),
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
