//! Lists, describes and deletes groups, and reads and sets their offsets.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use millrace_wire::messages::{
    consumer_group_describe, delete_groups, describe_groups, leave_group, list_groups,
    offset_delete,
};
use millrace_wire::stored::{ConsumerAssignment, Stored};
use millrace_wire::{ErrorCode, Str};

use super::Admin;
use crate::coordinator::{Coordinator, worst};
use crate::group::{self, Identity};
use crate::retry::retry;
use crate::topic_partition::by_topic;
use crate::{Cause, Committed, Error, TopicPartition, offsets};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupListing {
    pub id: String,
    /// `classic` or `consumer`.
    pub protocol: String,
    /// What a classic group is for, such as `consumer` or `connect`.
    pub kind: String,
    pub state: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    pub id: String,
    /// `classic` or `consumer`.
    pub protocol: String,
    pub state: String,
    pub assignor: String,
    pub members: Vec<MemberDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberDescription {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    /// Empty unless it is a consumer.
    pub partitions: Vec<TopicPartition>,
}

fn named(topic: Str, indexes: Vec<i32>) -> impl Iterator<Item = TopicPartition> {
    indexes.into_iter().map(move |index| TopicPartition::new(topic.clone(), index))
}

impl Admin {
    /// In the order of their ids.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>, Error> {
        let ask = async |broker| {
            let connection = self.cluster.to(broker).await?;
            let response = connection.send(&list_groups::ListGroupsRequest::default()).await?;
            connection
                .check(|| "the groups".into(), response.error_code, None)
                .map(|()| response.groups)
        };
        let listed = retry(self.cluster.options.request_timeout, || async {
            self.cluster.topics(Some(Vec::new()), false).await?;
            try_join_all(self.cluster.brokers().into_iter().map(ask)).await
        });
        let listings = listed.await?.into_iter().flatten().map(|it| GroupListing {
            id: it.group_id.into(),
            protocol: if it.group_type.is_empty() {
                "classic".into()
            } else {
                it.group_type.to_lowercase()
            },
            kind: it.protocol_type.into(),
            state: it.group_state.into(),
        });
        let by_id: BTreeMap<_, _> = listings.map(|it| (it.id.clone(), it)).collect();
        Ok(by_id.into_values().collect())
    }

    /// One that is absent gives `GROUP_ID_NOT_FOUND`.
    pub async fn describe_group(&self, id: &str) -> Result<GroupDescription, Error> {
        let group = Coordinator::of_group(&self.cluster, id);
        match self.describe_consumer_group(&group).await {
            Err(error)
                if matches!(error.cause, Cause::Unsupported(_))
                    || matches!(
                        error.code(),
                        Some(ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::UNSUPPORTED_VERSION)
                    ) =>
            {
                self.describe_classic_group(&group).await
            }
            outcome => outcome,
        }
    }

    async fn describe_consumer_group(
        &self,
        group: &Coordinator,
    ) -> Result<GroupDescription, Error> {
        let request = consumer_group_describe::ConsumerGroupDescribeRequest {
            group_ids: vec![group.key.clone()],
            ..Default::default()
        };
        let described =
            group.insist(&request, i16::MAX, self.cluster.options.request_timeout, |it| {
                (it.groups.first().map_or(ErrorCode::GROUP_ID_NOT_FOUND, |it| it.error_code), None)
            });
        let found = described.await?.groups.remove(0);
        let members = found.members.into_iter().map(|it| MemberDescription {
            id: it.member_id.into(),
            instance_id: it.instance_id.map(String::from),
            client_id: it.client_id.into(),
            host: it.client_host.trim_start_matches('/').into(),
            partitions: it
                .assignment
                .topic_partitions
                .into_iter()
                .flat_map(|it| named(it.topic_name, it.partitions))
                .collect(),
        });
        Ok(GroupDescription {
            id: found.group_id.into(),
            protocol: "consumer".into(),
            state: found.group_state.into(),
            assignor: found.assignor_name.into(),
            members: members.collect(),
        })
    }

    async fn describe_classic_group(&self, group: &Coordinator) -> Result<GroupDescription, Error> {
        let request = describe_groups::DescribeGroupsRequest {
            groups: vec![group.key.clone()],
            ..Default::default()
        };
        let described =
            group.insist(&request, i16::MAX, self.cluster.options.request_timeout, |it| {
                let found = it.groups.first().filter(|it| it.group_state != "Dead");
                (found.map_or(ErrorCode::GROUP_ID_NOT_FOUND, |it| it.error_code), None)
            });
        let found = described.await?.groups.remove(0);
        let members = found.members.into_iter().map(|it| {
            let assignment = ConsumerAssignment::from_bytes(&it.member_assignment).ok();
            let topics = assignment
                .filter(|_| found.protocol_type == "consumer")
                .unwrap_or_default()
                .partitions;
            MemberDescription {
                id: it.member_id.into(),
                instance_id: it.group_instance_id.map(String::from),
                client_id: it.client_id.into(),
                host: it.client_host.trim_start_matches('/').into(),
                partitions: topics
                    .into_iter()
                    .flat_map(|it| named(it.topic, it.partitions))
                    .collect(),
            }
        });
        Ok(GroupDescription {
            members: members.collect(),
            id: found.group_id.into(),
            protocol: "classic".into(),
            state: found.group_state.into(),
            assignor: found.protocol_data.into(),
        })
    }

    pub async fn group_offsets(
        &self,
        id: &str,
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        let group = Coordinator::of_group(&self.cluster, id);
        offsets::committed(&group, None, false, self.cluster.options.request_timeout).await
    }

    /// A group that has members refuses with `UNKNOWN_MEMBER_ID`.
    pub async fn set_group_offsets(
        &self,
        id: &str,
        offsets: &[(TopicPartition, Committed)],
    ) -> Result<(), Error> {
        let (group, patience) =
            (Coordinator::of_group(&self.cluster, id), self.cluster.options.request_timeout);
        offsets::commit(&group, &Identity::outside(id), offsets, patience).await
    }

    /// A group that reads one of the topics refuses with `GROUP_SUBSCRIBED_TO_TOPIC`.
    pub async fn delete_group_offsets(
        &self,
        id: &str,
        partitions: &[TopicPartition],
    ) -> Result<(), Error> {
        use offset_delete::*;
        let asked = partitions
            .iter()
            .map(|it| (it.topic.clone(), RequestPartition { partition_index: it.partition }));
        let topics = by_topic(asked, |name, partitions| RequestTopic { name, partitions });
        let request = OffsetDeleteRequest { group_id: id.into(), topics };
        let group = Coordinator::of_group(&self.cluster, id);
        let deleted =
            group.insist(&request, i16::MAX, self.cluster.options.request_timeout, |it| {
                let parts = it.topics.iter().flat_map(|it| &it.partitions);
                worst(parts.map(|it| it.error_code).chain([it.error_code]))
            });
        deleted.await.map(drop)
    }

    /// Gives up the place of a static member, so that the others need not wait out its session.
    pub async fn remove_member(&self, id: &str, instance_id: &str) -> Result<(), Error> {
        let group_instance_id = Some(instance_id.into());
        let member = leave_group::MemberIdentity { group_instance_id, ..Default::default() };
        let group = Coordinator::of_group(&self.cluster, id);
        group::remove(&group, member, self.cluster.options.request_timeout).await
    }

    /// With its offsets. A group that has members refuses with `NON_EMPTY_GROUP`.
    pub async fn delete_group(&self, id: &str) -> Result<(), Error> {
        let request = delete_groups::DeleteGroupsRequest { groups_names: vec![id.into()] };
        let group = Coordinator::of_group(&self.cluster, id);
        let deleted =
            group.insist(&request, i16::MAX, self.cluster.options.request_timeout, |it| {
                worst(it.results.iter().map(|it| it.error_code))
            });
        deleted.await.map(drop)
    }
}
