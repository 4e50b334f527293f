//! Writes with no retry, for the tests that need to see the broker's first answer.

use anyhow::Result;
use millrace_client::{Connection, ErrorCode};
use millrace_testkit::PATIENCE;
use millrace_wire::Records;
use millrace_wire::batch::{BatchBuilder, Compression, Producer};
use millrace_wire::messages::produce::{ProduceRequest, RequestPartition, RequestTopic};

const LAST_VERSION_WITH_NAMES: i16 = 12;

pub(crate) fn batch(
    codec: Compression,
    producer: Option<Producer>,
    value: &[u8],
) -> Result<Records> {
    let mut batch = producer.into_iter().fold(BatchBuilder::new(codec), BatchBuilder::producer);
    batch.push(0, None, Some(value), &[]);
    Ok(Records::Bytes(batch.finish()?))
}

/// To the first partition of a topic, with `acks=all`.
pub(crate) fn request(topic: &str, batches: impl IntoIterator<Item = Records>) -> ProduceRequest {
    let partition = |batch| RequestPartition { index: 0, records: Some(batch) };
    let partition_data = batches.into_iter().map(partition).collect();
    let topic_data =
        vec![RequestTopic { name: topic.into(), partition_data, ..Default::default() }];
    let timeout_ms = PATIENCE.as_millis() as i32;
    ProduceRequest { acks: -1, timeout_ms, topic_data, ..Default::default() }
}

/// Writes one record to `t`.
pub(crate) async fn once(
    connection: &Connection,
    codec: Compression,
    value: &[u8],
) -> Result<ErrorCode> {
    let request = request("t", [batch(codec, None, value)?]);
    let response =
        connection.with_timeout(PATIENCE).send_at(LAST_VERSION_WITH_NAMES, &request).await?;
    Ok(response.responses[0].partition_responses[0].error_code)
}
