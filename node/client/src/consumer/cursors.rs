//! Where the consumer stands in each of its partitions, and what waits to be handed out.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use millrace_wire::{BrokerId, Uuid};
use tokio::time::Instant;

use super::chunk::{Chunk, Point};
use super::{Config, ConsumeError, Event, Record};
use crate::cluster::Leader;
use crate::{Committed, Place, TopicPartition};

/// Where the next fetch starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    Committed,
    Seeking(Place),
    At(Point),
}

pub(super) struct Cursor {
    pub(super) position: Position,
    /// After the last record that was handed out, but for those of the current batch.
    pub(super) consumed: Option<Point>,
    pub(super) is_paused: bool,
    /// The only task whose result still counts.
    pub(super) task: Option<u64>,
    pub(super) topic_id: Uuid,
    pub(super) leader: Leader,
    /// A replica in the consumer's rack.
    pub(super) nearer: Option<BrokerId>,
    /// The leader epoch in which the position is known to be in the log.
    pub(super) validated_in: i32,
    pub(super) retry_at: Option<Instant>,
    pub(super) failing_since: Option<Instant>,
    /// The end that was last reported.
    pub(super) reported_end: Option<i64>,
}

impl Cursor {
    pub(super) fn go_to(&mut self, position: Position) {
        let consumed = if let Position::At(point) = position { Some(point) } else { None };
        (self.position, self.consumed, self.task, self.retry_at) = (position, consumed, None, None);
    }
}

/// A batch that is being handed out.
struct Current {
    partition: TopicPartition,
    records: std::vec::IntoIter<Record>,
    after: Point,
}

pub(super) struct Cursors {
    pub(super) config: Arc<Config>,
    pub(super) all: BTreeMap<TopicPartition, Cursor>,
    pub(super) chunks: VecDeque<Chunk>,
    current: Option<Current>,
    /// What to tell the caller before any more records.
    pub(super) news: VecDeque<Result<Event, ConsumeError>>,
}

impl Cursors {
    pub(super) fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            all: BTreeMap::new(),
            chunks: VecDeque::new(),
            current: None,
            news: VecDeque::new(),
        }
    }

    pub(super) fn add(&mut self, partition: TopicPartition) {
        self.all.entry(partition).or_insert(Cursor {
            position: Position::Committed,
            consumed: None,
            is_paused: false,
            task: None,
            topic_id: Uuid::ZERO,
            leader: Leader::UNKNOWN,
            nearer: None,
            validated_in: -1,
            retry_at: None,
            failing_since: None,
            reported_end: None,
        });
    }

    pub(super) fn remove(&mut self, partition: &TopicPartition) {
        self.rewind(partition);
        self.all.remove(partition);
    }

    /// Drops what has been fetched of a partition and not handed out.
    pub(super) fn rewind(&mut self, partition: &TopicPartition) -> Option<&mut Cursor> {
        self.settle();
        self.current.take_if(|it| it.partition == *partition);
        self.chunks.retain(|it| it.partition != *partition);
        let cursor = self.all.get_mut(partition)?;
        cursor.go_to(cursor.consumed.map_or(cursor.position, Position::At));
        Some(cursor)
    }

    pub(super) fn fail(&mut self, partition: &TopicPartition, error: ConsumeError) {
        self.rewind(partition).into_iter().for_each(|cursor| cursor.is_paused = true);
        self.news.push_back(Err(error));
    }

    /// Brings the current batch's cursor up to date.
    fn settle(&mut self) {
        let Some(Current { partition, records, after }) = &self.current else { return };
        let cursor = self.all.get_mut(partition).expect("a partition takes its batch along");
        cursor.consumed = Some(match (records.as_slice().first(), cursor.consumed) {
            // Nothing of the batch has been taken, so the epoch is still that of the one before.
            (Some(next), Some(before)) if next.offset <= before.offset => before,
            (Some(next), _) => Point { offset: next.offset, ..*after },
            (None, before) => before.filter(|it| it.offset > after.offset).unwrap_or(*after),
        });
    }

    pub(super) fn positions(&mut self) -> Vec<(TopicPartition, Committed)> {
        self.settle();
        let position = |(partition, cursor): (&TopicPartition, &Cursor)| {
            let Point { offset, epoch } = cursor.consumed?;
            Some((partition.clone(), Committed { leader_epoch: epoch, ..offset.into() }))
        };
        self.all.iter().filter_map(position).collect()
    }

    #[inline]
    pub(super) fn next_of_batch(&mut self) -> Option<Record> {
        self.current.as_mut().filter(|_| self.news.is_empty())?.records.next()
    }

    /// The next thing to hand out, from what has been fetched.
    pub(super) fn next(&mut self) -> Option<Result<Event, ConsumeError>> {
        loop {
            if let Some(news) =
                self.news.pop_front().or_else(|| Some(Ok(Event::Record(self.next_of_batch()?))))
            {
                return Some(news);
            }
            self.settle();
            self.current = None;
            let chunk = self.chunks.front_mut()?;
            let partition = chunk.partition.clone();
            let cursor = self.all.get_mut(&partition).expect("a partition takes its chunks along");
            let offset = cursor.consumed.expect("it was fetched from a position").offset;
            if chunk.bytes.is_empty() {
                if self.config.reports_ends
                    && offset >= chunk.end
                    && cursor.reported_end.replace(offset) != Some(offset)
                {
                    self.news.push_back(Ok(Event::End(partition, offset)));
                }
                self.chunks.pop_front();
                continue;
            }
            match chunk.take(offset, self.config.decompressed_bytes_max) {
                Ok((records, after)) => {
                    self.current = Some(Current { partition, records: records.into_iter(), after })
                }
                Err(cause) => self.fail(
                    &partition.clone(),
                    ConsumeError::Unreadable { partition, offset, cause },
                ),
            }
        }
    }

    pub(super) fn has_waiting(&self, partition: &TopicPartition) -> bool {
        self.current.as_ref().is_some_and(|it| it.partition == *partition && it.records.len() > 0)
            || self.chunks.iter().any(|it| it.partition == *partition && !it.bytes.is_empty())
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes.len()).sum()
    }
}
