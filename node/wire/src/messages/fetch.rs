//! Fetch reads record batches from partitions.

use crate::codec::structs;
use crate::{ErrorCode, Records, Str, Uuid};

structs! {
    FetchRequest {
        replica_id: i32 [0..=14] = -1,
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        isolation_level: i8,
        session_id: i32 [7..],
        session_epoch: i32 [7..] = -1,
        topics: Vec<RequestTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        rack_id: Str [11..],
    } + tagged {
        0 => cluster_id: Option<Str> [12..],
        1 => replica_state: ReplicaState [15..],
    }

    ReplicaState {
        replica_id: i32 = -1,
        replica_epoch: i64 = -1,
    }

    RequestTopic {
        topic: Str [0..=12],
        topic_id: Uuid [13..],
        partitions: Vec<RequestPartition>,
    }

    RequestPartition {
        partition: i32,
        current_leader_epoch: i32 [9..] = -1,
        fetch_offset: i64,
        last_fetched_epoch: i32 [12..] = -1,
        log_start_offset: i64 [5..] = -1,
        partition_max_bytes: i32,
    } + tagged {
        0 => replica_directory_id: Uuid [17..],
        1 => high_watermark: i64 [18..] = i64::MAX,
    }

    ForgottenTopic {
        topic: Str [7..=12],
        topic_id: Uuid [13..],
        partitions: Vec<i32>,
    }

    FetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [7..],
        session_id: i32 [7..],
        responses: Vec<ResponseTopic>,
    } + tagged {
        0 => node_endpoints: Vec<NodeEndpoint> [16..],
    }

    ResponseTopic {
        topic: Str [0..=12],
        topic_id: Uuid [13..],
        partitions: Vec<ResponsePartition>,
    }

    ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        high_watermark: i64,
        last_stable_offset: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        aborted_transactions: Option<Vec<AbortedTransaction>> = Some(Vec::new()),
        preferred_read_replica: i32 [11..] = -1,
        records: Option<Records>,
    } + tagged {
        0 => diverging_epoch: DivergingEpoch [12..],
        1 => current_leader: CurrentLeader [12..],
        2 => snapshot_id: SnapshotId [12..],
    }

    DivergingEpoch {
        epoch: i32 = -1,
        end_offset: i64 = -1,
    }

    CurrentLeader {
        leader_id: i32 = -1,
        leader_epoch: i32 = -1,
    }

    SnapshotId {
        end_offset: i64 = -1,
        epoch: i32 = -1,
    }

    AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }

    NodeEndpoint {
        node_id: i32,
        host: Str,
        port: i32,
        rack: Option<Str>,
    }
}
