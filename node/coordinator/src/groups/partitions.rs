//! Sets of partitions, and the shapes that messages give them.

use std::collections::BTreeSet;

use millrace_metadata::{Image, PartitionId};
use millrace_wire::Uuid;
use millrace_wire::stored::{PartitionsById, PartitionsByName};

pub(super) type Partitions = BTreeSet<PartitionId>;

pub(super) fn by_topic(partitions: &Partitions) -> impl Iterator<Item = (Uuid, Vec<i32>)> {
    let mut rest = partitions.iter().peekable();
    std::iter::from_fn(move || {
        let topic = rest.peek()?.topic;
        let indexes = std::iter::from_fn(|| rest.next_if(|id| id.topic == topic));
        Some((topic, indexes.map(|id| id.index).collect()))
    })
}

pub(super) fn of_topic(topic: Uuid, indexes: &[i32]) -> impl Iterator<Item = PartitionId> {
    indexes.iter().map(move |&index| PartitionId { topic, index })
}

pub(super) fn to_ids(partitions: &Partitions) -> Vec<PartitionsById> {
    by_topic(partitions)
        .map(|(topic_id, partitions)| PartitionsById { topic_id, partitions })
        .collect()
}

pub(super) fn from_ids(topics: &[PartitionsById]) -> Partitions {
    topics.iter().flat_map(|topic| of_topic(topic.topic_id, &topic.partitions)).collect()
}

/// Leaves out the topics that are gone.
pub(super) fn to_names(partitions: &Partitions, image: &Image) -> Vec<PartitionsByName> {
    let named = |(id, partitions)| {
        Some(PartitionsByName { topic: (*image.topic(id)?.name).into(), partitions })
    };
    by_topic(partitions).filter_map(named).collect()
}

/// Leaves out the partitions that do not exist.
pub(super) fn from_names(topics: &[PartitionsByName], image: &Image) -> Partitions {
    let found =
        topics.iter().filter_map(|it| Some(of_topic(image.topic_id(&it.topic)?, &it.partitions)));
    found.flatten().filter(|&id| image.partition(id).is_some()).collect()
}
