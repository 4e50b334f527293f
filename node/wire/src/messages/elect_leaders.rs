//! ElectLeaders asks for preferred or unclean elections.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    ElectLeadersRequest {
        election_type: i8 [1..],
        topic_partitions: Option<Vec<RequestTopic>> = Some(Vec::new()),
        timeout_ms: i32 = 60_000,
    }

    RequestTopic {
        topic: Str,
        partitions: Vec<i32>,
    }

    ElectLeadersResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [1..],
        replica_election_results: Vec<ResponseTopic>,
    }

    ResponseTopic {
        topic: Str,
        partition_result: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_id: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
    }
}
