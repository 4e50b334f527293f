//! The requests that a consumer sends to leaders.

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_wire::messages::{fetch, offset_for_leader_epoch};
use millrace_wire::{BrokerId, ErrorCode};

use super::Config;
use super::chunk::Point;
use crate::cluster::Cluster;
use crate::properties::millis;
use crate::topic_partition::by_topic;
use crate::{Connection, Error, TopicPartition};

/// The last version that names topics.
const NAMED_VERSION: i16 = 12;

/// A position, and the leader epoch that the consumer knows.
pub(super) type Asked = (TopicPartition, Point, i32);

type Parts<T> = BTreeMap<TopicPartition, (ErrorCode, T)>;

fn bytes(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

/// Gives each partition its part of a response, or the failure of the whole.
fn share_out<T>(
    asked: &[Asked],
    answered: Result<(Connection, Parts<T>), Error>,
) -> Vec<Result<T, Error>> {
    let (connection, mut answers) = match answered {
        Ok(answered) => answered,
        Err(error) => return asked.iter().map(|_| Err(error.clone())).collect(),
    };
    let part = |(partition, ..): &Asked| {
        let (code, answer) =
            answers.remove(partition).ok_or_else(|| connection.omitted(partition))?;
        connection.check(|| format!("partition {partition}"), code, None).map(|()| answer)
    };
    asked.iter().map(part).collect()
}

/// Uses and keeps `link`, which is a connection for fetches alone, since they wait.
pub(super) async fn fetch(
    (cluster, config): (&Cluster, &Config),
    broker: BrokerId,
    link: &mut Option<Connection>,
    asked: &[Asked],
    wait: Duration,
    rack: Option<&str>,
) -> Vec<Result<fetch::ResponsePartition, Error>> {
    use fetch::*;
    let parts = asked.iter().map(|(it, point, current_leader_epoch)| {
        let partition = RequestPartition {
            partition: it.partition,
            current_leader_epoch: *current_leader_epoch,
            fetch_offset: point.offset,
            partition_max_bytes: bytes(config.partition_bytes_max),
            ..Default::default()
        };
        (it.topic.clone(), partition)
    });
    let request = FetchRequest {
        max_wait_ms: millis(wait),
        min_bytes: bytes(config.fetch_bytes_min),
        max_bytes: bytes(config.fetch_bytes_max),
        isolation_level: config.isolation as i8,
        topics: by_topic(parts, |topic, partitions| RequestTopic {
            topic,
            partitions,
            ..Default::default()
        }),
        rack_id: rack.unwrap_or_default().into(),
        ..Default::default()
    };
    let answered = async {
        let connection = match link.take().filter(|it| !it.is_closed()) {
            Some(connection) => connection,
            None => cluster.connect(broker).await?,
        };
        let connection = link
            .insert(connection)
            .with_timeout(config.options.request_timeout.saturating_add(wait));
        let version = connection.version::<FetchRequest>()?.min(NAMED_VERSION);
        let response = connection.send_at(version, &request).await?;
        connection.check(|| "a fetch".into(), response.error_code, None)?;
        let answers = response.responses.into_iter().flat_map(
            |ResponseTopic { topic, partitions, .. }| {
                partitions.into_iter().map(move |it| {
                    (TopicPartition::new(topic.clone(), it.partition_index), (it.error_code, it))
                })
            },
        );
        Ok((connection, answers.collect()))
    };
    share_out(asked, answered.await)
}

/// Where each position's epoch ends in the leader's log. An unknown end is -1.
pub(super) async fn epoch_ends(
    cluster: &Cluster,
    leader: BrokerId,
    asked: &[Asked],
) -> Vec<Result<Point, Error>> {
    use offset_for_leader_epoch::*;
    let parts = asked.iter().map(|&(ref it, point, current_leader_epoch)| {
        let leader_epoch = point.epoch.unwrap_or(-1);
        (
            it.topic.clone(),
            RequestPartition { partition: it.partition, current_leader_epoch, leader_epoch },
        )
    });
    let request = OffsetForLeaderEpochRequest {
        replica_id: -1,
        topics: by_topic(parts, |topic, partitions| RequestTopic { topic, partitions }),
    };
    let answered = async {
        let connection = cluster.to(leader).await?;
        let answers = connection.send(&request).await?.topics.into_iter().flat_map(
            |ResponseTopic { topic, partitions }| {
                partitions.into_iter().map(move |it| {
                    let end = Point { offset: it.end_offset, epoch: Some(it.leader_epoch) };
                    (TopicPartition::new(topic.clone(), it.partition), (it.error_code, end))
                })
            },
        );
        Ok((connection, answers.collect()))
    };
    share_out(asked, answered.await)
}
