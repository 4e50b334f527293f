//! What changed between two images.
//!
//! A delta is computed, not logged, so a node acts on a snapshot or on many records at once in the
//! same way as on one record.

use std::sync::Arc;

use imbl::ordmap::DiffItem;

use crate::{Image, Partition, PartitionId, Topic};

#[derive(Debug)]
pub struct TopicChange<'a> {
    pub before: Option<&'a Arc<Topic>>,
    pub after: &'a Arc<Topic>,
}

impl<'a> TopicChange<'a> {
    pub fn configs_changed(&self) -> bool {
        self.before.is_none_or(|before| before.configs != self.after.configs)
    }

    /// The partitions that are new or different.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &'a Arc<Partition>)> {
        self.after.indexed().filter(|&(id, after)| {
            self.before.and_then(|before| before.partition(id.index)) != Some(after)
        })
    }
}

#[derive(Debug, Default)]
pub struct Delta<'a> {
    pub removed_topics: Vec<&'a Arc<Topic>>,
    pub changed_topics: Vec<TopicChange<'a>>,
    pub brokers_changed: bool,
    pub broker_configs_changed: bool,
}

impl<'a> Delta<'a> {
    pub fn between(before: &'a Image, after: &'a Image) -> Self {
        let mut delta = Self {
            brokers_changed: before.brokers != after.brokers,
            broker_configs_changed: before.broker_configs != after.broker_configs,
            ..Self::default()
        };
        for item in before.topics.diff(&after.topics) {
            match item {
                DiffItem::Remove(_, topic) => delta.removed_topics.push(topic),
                DiffItem::Add(_, after) => {
                    delta.changed_topics.push(TopicChange { before: None, after });
                }
                DiffItem::Update { old: (_, before), new: (_, after) } => {
                    delta.changed_topics.push(TopicChange { before: Some(before), after });
                }
            }
        }
        delta
    }
}
