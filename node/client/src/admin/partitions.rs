//! Partitions' offsets, sizes, leaders and replicas, and the quorum that decides on those.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use millrace_wire::messages::{
    alter_partition_reassignments, describe_log_dirs, describe_quorum, elect_leaders,
    list_partition_reassignments,
};
use millrace_wire::{BrokerId, ErrorCode, Str};

use super::{Admin, Outcomes, in_order, known_broker};
use crate::retry::Backoff;
use crate::topic_partition::by_topic;
use crate::{Connection, Error, Isolation, Place, TopicPartition, offsets};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Election {
    /// The first replica leads, if it is in sync.
    Preferred = 0,
    /// A partition without a leader gets one, even if that loses records.
    Unclean = 1,
}

/// A move that is under way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reassignment {
    pub partition: TopicPartition,
    /// The old and the new.
    pub replicas: Vec<BrokerId>,
    pub adding: Vec<BrokerId>,
    pub removing: Vec<BrokerId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quorum {
    pub leader: Option<BrokerId>,
    pub voters: Vec<BrokerId>,
}

fn answer(
    connection: &Connection,
    topic: &Str,
    index: i32,
    code: ErrorCode,
    message: Option<&Str>,
) -> (TopicPartition, Result<(), Error>) {
    let partition = TopicPartition::new(topic.clone(), index);
    let checked = connection.check(|| format!("partition {partition}"), code, message);
    (partition, checked)
}

impl Admin {
    /// The offset of a place in each partition. A partition may be named once.
    pub async fn find_offsets(
        &self,
        places: &[(TopicPartition, Place)],
        isolation: Isolation,
    ) -> Outcomes<i64> {
        let (start, mut backoff) = (tokio::time::Instant::now(), Backoff::default());
        let mut found: Vec<Option<Result<i64, Error>>> = vec![None; places.len()];
        loop {
            let open: Vec<_> = (0..places.len()).filter(|&nth| found[nth].is_none()).collect();
            let names: BTreeSet<_> = open.iter().map(|&nth| places[nth].0.topic.clone()).collect();
            let topics = self.cluster.topics(Some(names.into_iter().collect()), false).await?;
            let mut by_leader = BTreeMap::<_, Vec<_>>::new();
            for nth in open {
                let partition = &places[nth].0;
                let refused = |code| {
                    Error::refused(
                        &self.cluster.address(None),
                        format!("partition {partition}"),
                        code,
                        None,
                    )
                };
                let leader =
                    topics[&partition.topic].as_ref().map_err(Error::clone).and_then(|topic| {
                        let leader = topic.leaders.get(partition.partition as usize);
                        let leader =
                            leader.ok_or_else(|| refused(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
                        leader.broker.ok_or_else(|| refused(ErrorCode::LEADER_NOT_AVAILABLE))
                    });
                match leader {
                    Ok(leader) => by_leader.entry(leader).or_default().push(nth),
                    // It may stay so for hours, and the others should not wait.
                    Err(error) => found[nth] = Some(Err(error)),
                }
            }
            let asked = by_leader.iter().map(async |(&leader, nths)| {
                let places: Vec<_> = nths.iter().map(|&nth| places[nth].clone()).collect();
                offsets::find(&self.cluster, leader, &places, isolation).await
            });
            let is_last = start.elapsed() >= self.cluster.options.connect_timeout;
            for (&nth, outcome) in
                by_leader.values().flatten().zip(join_all(asked).await.into_iter().flatten())
            {
                found[nth] = Some(outcome)
                    .filter(|it| is_last || !it.as_ref().is_err_and(Error::is_retriable));
            }
            if found.iter().all(Option::is_some) {
                return Ok(found.into_iter().flatten().collect());
            }
            backoff.pause().await;
        }
    }

    /// The bytes of each replica on a broker.
    pub async fn replica_sizes(
        &self,
        broker: BrokerId,
    ) -> Result<BTreeMap<TopicPartition, u64>, Error> {
        self.cluster.topics(Some(Vec::new()), false).await?;
        let connection = self.cluster.to(broker).await?;
        let response =
            connection.send(&describe_log_dirs::DescribeLogDirsRequest { topics: None }).await?;
        connection.check(|| format!("broker {broker}"), response.error_code, None)?;
        let sizes = response.results.iter().flat_map(|it| &it.topics).flat_map(|topic| {
            let size = |it: &describe_log_dirs::ResponsePartition| {
                (
                    TopicPartition::new(topic.name.clone(), it.partition_index),
                    it.partition_size.max(0) as u64,
                )
            };
            topic.partitions.iter().map(size)
        });
        Ok(sizes.collect())
    }

    /// A partition that needs no election gives `ELECTION_NOT_NEEDED`.
    pub async fn elect_leaders(
        &self,
        election: Election,
        partitions: &[TopicPartition],
    ) -> Outcomes<()> {
        use elect_leaders::*;
        let asked = partitions.iter().map(|it| (it.topic.clone(), it.partition));
        let request = ElectLeadersRequest {
            election_type: election as i8,
            topic_partitions: Some(by_topic(asked, |topic, partitions| RequestTopic {
                topic,
                partitions,
            })),
            timeout_ms: self.broker_timeout_ms(),
        };
        let (connection, response) = self.change(&request, |it| vec![it.error_code]).await?;
        connection.check(|| "the election".into(), response.error_code, None)?;
        let answers = response.replica_election_results.iter().flat_map(|topic| {
            let results = topic.partition_result.iter();
            results.map(|it| {
                answer(
                    &connection,
                    &topic.topic,
                    it.partition_id,
                    it.error_code,
                    it.error_message.as_ref(),
                )
            })
        });
        Ok(in_order(&connection, partitions.iter().cloned(), answers))
    }

    /// Starts to move each partition to the given replicas. `None` cancels its move.
    pub async fn reassign(
        &self,
        moves: &[(TopicPartition, Option<Vec<BrokerId>>)],
    ) -> Outcomes<()> {
        use alter_partition_reassignments::*;
        let asked = moves.iter().map(|(it, replicas)| {
            let replicas = replicas.as_ref().map(|ids| ids.iter().map(|id| id.0).collect());
            (it.topic.clone(), RequestPartition { partition_index: it.partition, replicas })
        });
        let request = AlterPartitionReassignmentsRequest {
            timeout_ms: self.broker_timeout_ms(),
            topics: by_topic(asked, |name, partitions| RequestTopic { name, partitions }),
            ..Default::default()
        };
        let (connection, response) = self.change(&request, |it| vec![it.error_code]).await?;
        connection.check(
            || "the moves".into(),
            response.error_code,
            response.error_message.as_ref(),
        )?;
        let answers = response.responses.iter().flat_map(|topic| {
            let results = topic.partitions.iter();
            results.map(|it| {
                answer(
                    &connection,
                    &topic.name,
                    it.partition_index,
                    it.error_code,
                    it.error_message.as_ref(),
                )
            })
        });
        Ok(in_order(&connection, moves.iter().map(|(it, _)| it.clone()), answers))
    }

    pub async fn reassignments(&self) -> Result<Vec<Reassignment>, Error> {
        let request = list_partition_reassignments::ListPartitionReassignmentsRequest {
            timeout_ms: self.broker_timeout_ms(),
            topics: None,
        };
        let (connection, response) = self.change(&request, |it| vec![it.error_code]).await?;
        connection.check(
            || "the moves".into(),
            response.error_code,
            response.error_message.as_ref(),
        )?;
        let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect();
        let moves = response.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| Reassignment {
                partition: TopicPartition::new(topic.name.clone(), it.partition_index),
                replicas: ids(&it.replicas),
                adding: ids(&it.adding_replicas),
                removing: ids(&it.removing_replicas),
            })
        });
        Ok(moves.collect())
    }

    pub async fn describe_quorum(&self) -> Result<Quorum, Error> {
        use describe_quorum::*;
        let topic_name = Str::from_static("__cluster_metadata");
        let request = DescribeQuorumRequest {
            topics: vec![RequestTopic { topic_name, partitions: vec![Default::default()] }],
        };
        let (connection, subject) = (self.connection().await?, || String::from("the quorum"));
        let response = connection.send(&request).await?;
        connection.check(subject, response.error_code, response.error_message.as_ref())?;
        let found = response.topics.iter().flat_map(|it| &it.partitions).next();
        let found = found.ok_or_else(|| connection.omitted(subject()))?;
        connection.check(subject, found.error_code, found.error_message.as_ref())?;
        let voters = found.current_voters.iter().map(|it| BrokerId(it.replica_id)).collect();
        Ok(Quorum { leader: known_broker(found.leader_id), voters })
    }
}
