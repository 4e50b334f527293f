//! The topics that a group's subscriptions come to, in one image.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_metadata::access::Subject;
use millrace_metadata::{Image, topic_name};
use millrace_wire::access::{Operation, ResourceType};
use millrace_wire::batch::crc32c;
use millrace_wire::stored::SubscriptionValue;
use millrace_wire::{Str, Uuid};

use super::ConsumerGroup;
use crate::Pattern;

#[derive(Default)]
pub(super) struct Topics {
    /// Of the image's topics, when the patterns were matched.
    revision: u64,
    by_pattern: BTreeMap<Str, Vec<Uuid>>,
    /// Of every subscribed topic and its number of partitions. `None` if it is out of date.
    hash: Option<i64>,
    /// How many partitions those topics have.
    pub(super) partitions: usize,
    /// Patterns match only the topics that this member may describe.
    viewer: Option<(Str, Arc<Subject>)>,
}

impl Topics {
    pub(super) fn invalidate(&mut self) {
        self.hash = None;
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.by_pattern.values().map(|ids| ids.capacity() * size_of::<Uuid>()).sum()
    }

    /// The first member to be heard is the viewer, for as long as it stays.
    pub(super) fn offer_viewer(
        &mut self,
        id: &Str,
        subject: &Arc<Subject>,
        stays: impl Fn(&Str) -> bool,
    ) {
        let is_vacant = match &self.viewer {
            Some((viewer, known)) if viewer == id => known != subject,
            Some((viewer, _)) => !stays(viewer),
            None => true,
        };
        if is_vacant {
            let last = self.viewer.replace((id.clone(), subject.clone()));
            if subject.is_checked() || last.is_some_and(|(_, it)| it.is_checked()) {
                (self.by_pattern, self.hash) = Default::default();
            }
        }
    }

    /// Each with its number of partitions. The image must be the one that was last resolved.
    pub(super) fn of(
        &self,
        subscription: &SubscriptionValue,
        image: &Image,
    ) -> BTreeMap<Uuid, i32> {
        let named = subscription.topics.iter().filter_map(|name| image.topic_named(name));
        let matched = subscription.regex.iter().filter_map(|it| self.by_pattern.get(it)).flatten();
        let all = named.chain(matched.filter_map(|&id| image.topic(id)));
        all.map(|topic| (topic.id, topic.partitions.len() as i32)).collect()
    }
}

impl ConsumerGroup {
    /// Brings the topics up to date, and returns their hash.
    pub(super) fn resolve(&mut self, image: &Image) -> i64 {
        let topics = &mut self.topics;
        if std::mem::replace(&mut topics.revision, image.topics_revision()) != topics.revision {
            (topics.by_pattern, topics.hash) = Default::default();
        }
        if let Some(hash) = topics.hash {
            return hash;
        }
        let subscriptions = || self.members.values().map(|member| &member.subscription);
        let mut known = std::mem::take(&mut topics.by_pattern);
        let viewer = topics.viewer.as_ref().map(|(_, subject)| &**subject);
        for text in subscriptions().filter_map(|it| it.regex.as_ref()) {
            let matched = || known.remove(text).unwrap_or_else(|| matching(text, image, viewer));
            topics.by_pattern.entry(text.clone()).or_insert_with(matched);
        }
        let all: BTreeMap<_, _> = subscriptions().flat_map(|it| topics.of(it, image)).collect();
        topics.partitions = all.values().map(|&count| count as usize).sum();
        let bytes: Vec<u8> = all
            .iter()
            .flat_map(|(id, count)| id.0.into_iter().chain(count.to_be_bytes()))
            .collect();
        *topics.hash.insert(crc32c(&bytes).into())
    }

    /// Also names that no topic has.
    pub(in crate::groups) fn subscribed(&mut self, image: &Image) -> BTreeSet<Str> {
        self.resolve(image);
        let named = self.members.values().flat_map(|member| &member.subscription.topics).cloned();
        let matched = self.topics.by_pattern.values().flatten().filter_map(|&id| image.topic(id));
        named.chain(matched.map(|topic| Str::from(&*topic.name))).collect()
    }
}

/// A pattern never reaches the brokers' own topics, as with the classic protocol's default.
fn matching(text: &str, image: &Image, viewer: Option<&Subject>) -> Vec<Uuid> {
    let Ok(pattern) = Pattern::new(text) else { return Vec::new() };
    let topics =
        image.topics().filter(|it| !topic_name::is_internal(&it.name) && pattern.matches(&it.name));
    let is_seen = |name: &str| {
        viewer.is_none_or(|it| it.may(image, Operation::Describe, ResourceType::Topic, name))
    };
    topics.filter(|topic| is_seen(&topic.name)).map(|topic| topic.id).collect()
}
