//! Fetches and commits, for the tests that need to see the broker's first answer.

use anyhow::{Context, Result};
use millrace_wire::batch::Batch;
use millrace_wire::messages::{fetch, offset_commit};

/// From the first `partitions` of a topic, with no wait.
pub(crate) fn fetch(topic: &str, partitions: i32, fetch_offset: i64) -> fetch::FetchRequest {
    let partition = |partition| fetch::RequestPartition {
        partition,
        fetch_offset,
        partition_max_bytes: 1,
        ..Default::default()
    };
    let partitions = (0..partitions).map(partition).collect();
    let topics =
        vec![fetch::RequestTopic { topic: topic.into(), partitions, ..Default::default() }];
    fetch::FetchRequest { topics, max_bytes: i32::MAX, ..Default::default() }
}

pub(crate) fn first_value(mut response: fetch::FetchResponse) -> Result<Vec<u8>> {
    let partition = response.responses.remove(0).partitions.remove(0);
    let bytes = partition.records.context("the records are null")?.into_bytes()?;
    let batch = Batch::parse(&bytes).context(partition.error_code)?;
    let records = batch.decompress(usize::MAX)?;
    let record = records.records().next().context("the batch is empty")??;
    Ok(record.value.unwrap_or_default().into())
}

/// For the first `partitions` of a topic, from outside the group.
pub(crate) fn commit(
    group: &str,
    topic: &str,
    partitions: i32,
    metadata_bytes: usize,
) -> offset_commit::OffsetCommitRequest {
    let partition = |partition_index| offset_commit::RequestPartition {
        partition_index,
        committed_metadata: Some("m".repeat(metadata_bytes).into()),
        ..Default::default()
    };
    let partitions = (0..partitions).map(partition).collect();
    let topics = vec![offset_commit::RequestTopic { name: topic.into(), partitions }];
    offset_commit::OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() }
}
