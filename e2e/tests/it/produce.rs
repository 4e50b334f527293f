//! Writes one record with no retry, for the tests that need to see the broker's first answer.

use anyhow::Result;
use millrace_client::{Connection, ErrorCode};
use millrace_testkit::PATIENCE;
use millrace_wire::Records;
use millrace_wire::batch::{BatchBuilder, Compression};
use millrace_wire::messages::produce::{ProduceRequest, RequestPartition, RequestTopic};

const LAST_VERSION_WITH_NAMES: i16 = 12;

/// Writes to the first partition of `t`, with `acks=all`.
pub(crate) async fn once(
    connection: &Connection,
    codec: Compression,
    value: &[u8],
) -> Result<ErrorCode> {
    let mut batch = BatchBuilder::new(codec);
    batch.push(0, None, Some(value), &[]);
    let records = Some(Records::Bytes(batch.finish()?));
    let partition_data = vec![RequestPartition { index: 0, records }];
    let topic_data = vec![RequestTopic { name: "t".into(), partition_data, ..Default::default() }];
    let timeout_ms = PATIENCE.as_millis() as i32;
    let request = ProduceRequest { acks: -1, timeout_ms, topic_data, ..Default::default() };
    let response =
        connection.with_timeout(PATIENCE).send_at(LAST_VERSION_WITH_NAMES, &request).await?;
    Ok(response.responses[0].partition_responses[0].error_code)
}
