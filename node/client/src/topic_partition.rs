//! The name of a partition.

use std::fmt;

use millrace_wire::Str;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub topic: Str,
    pub partition: i32,
}

impl TopicPartition {
    pub fn new(topic: impl Into<Str>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// Nests items as requests do. Topics keep the order in which they first appear.
pub(crate) fn by_topic<T, U>(
    items: impl IntoIterator<Item = (Str, T)>,
    nest: impl Fn(Str, Vec<T>) -> U,
) -> Vec<U> {
    let (mut places, mut topics) = (foldhash::HashMap::default(), Vec::<(Str, Vec<T>)>::new());
    for (topic, item) in items {
        let place = *places.entry(topic).or_insert_with_key(|topic: &Str| {
            topics.push((topic.clone(), Vec::new()));
            topics.len() - 1
        });
        topics[place].1.push(item);
    }
    topics.into_iter().map(|(topic, items)| nest(topic, items)).collect()
}
