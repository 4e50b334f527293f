//! WriteTxnMarkers ends a transaction on single partitions.

use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    WriteTxnMarkersRequest {
        markers: Vec<RequestMarker>,
    }

    RequestMarker {
        producer_id: i64,
        producer_epoch: i16,
        transaction_result: bool,
        topics: Vec<RequestTopic>,
        coordinator_epoch: i32,
    }

    RequestTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    WriteTxnMarkersResponse {
        markers: Vec<ResponseMarker>,
    }

    ResponseMarker {
        producer_id: i64,
        topics: Vec<ResponseTopic>,
    }

    ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
