//! Puts a record into a batch.

use std::sync::Arc;
use std::time::Instant;

use millrace_wire::batch::{BatchBuilder, HEADER_BYTES};

use super::batch::{Batch, Content};
use super::queue::Queue;
use super::{Sender, Topic};
use crate::Error;
use crate::producer::{Config, Delivery, Record, SendError, partition_for};

/// Why a record was not taken.
pub(in crate::producer) enum Obstacle {
    /// Try again after the sender's next progress. It says what for, and what has failed so far.
    Wait(&'static str, Option<Arc<Error>>),
    Refused(SendError),
}

pub(super) fn empty_batch(config: &Config) -> BatchBuilder {
    let builder = BatchBuilder::new(config.compression);
    if config.transactional_id.is_some() { builder.transactional() } else { builder }
}

fn has_room(batch: &Batch, bytes: usize, config: &Config) -> bool {
    !batch.is_closed
        && !batch.is_settled()
        && batch.bytes + bytes <= config.batch_bytes.min(config.request_bytes_max)
}

fn close_last(queue: &mut Queue) {
    if let Some(full) = queue.batches.back_mut() {
        (full.is_closed, queue.typical_bytes) = (true, queue.typical_bytes.max(full.bytes));
    }
}

impl Topic {
    /// Stays with a batch until that is full or sent, and then picks another partition with a leader.
    fn sticky(
        &self,
        queues: &mut [Queue],
        fits: impl Fn(&Batch) -> bool,
        rng: &mut fastrand::Rng,
    ) -> usize {
        let last = self.sticky.filter(|&(index, _)| index < self.partitions);
        if let Some((index, number)) = last
            && let queue = &mut queues[self.queues[index]]
            && let Some(batch) = queue.batches.back().filter(|it| it.number == number)
        {
            if fits(batch) {
                return index;
            }
            close_last(queue);
        }
        let first = last.map_or_else(|| rng.usize(..self.partitions), |(index, _)| index + 1);
        let mut turns = (first..first + self.partitions).map(|index| index % self.partitions);
        turns
            .find(|&index| queues[self.queues[index]].leader.broker.is_some())
            .unwrap_or(first % self.partitions)
    }
}

impl Sender {
    /// Also says whether [`Sender::poll`] has something new to look at.
    pub(in crate::producer) fn append(
        &mut self,
        record: &Record<'_>,
        timestamp: i64,
        now: impl FnOnce() -> Instant,
    ) -> Result<(Delivery, bool), Obstacle> {
        let bytes = record.bytes_max();
        self.check_record(bytes).map_err(Obstacle::Refused)?;
        if self.buffered_bytes + HEADER_BYTES + bytes > self.config.buffer_bytes {
            self.flush();
            let failure =
                self.listed.iter().find_map(|&place| self.queues[place].last_failure.clone());
            return Err(Obstacle::Wait("room in buffer.memory", failure));
        }
        let config = &*self.config;
        let Some(topic) = self.topics.get_mut(record.topic).filter(|topic| topic.partitions > 0)
        else {
            return Err(self.look_up(record.topic));
        };
        let is_sticky = record.partition.is_none() && record.key.is_none();
        let index = match (record.partition, record.key) {
            (Some(partition), _) if !(0..topic.partitions).contains(&(partition as usize)) => {
                self.refresh.is_wanted = true;
                let (partitions, topic) = (topic.partitions, record.topic.into());
                return Err(Obstacle::Refused(SendError::NoSuchPartition {
                    topic,
                    partition,
                    partitions,
                }));
            }
            (Some(partition), _) => partition as usize,
            (None, Some(key)) => partition_for(key, topic.partitions) as usize,
            (None, None) => {
                topic.sticky(&mut self.queues, |it| has_room(it, bytes, config), &mut self.rng)
            }
        };
        let queue = &mut self.queues[topic.queues[index]];
        let is_new = !queue.batches.back().is_some_and(|it| has_room(it, bytes, config));
        if is_new {
            close_last(queue);
            self.counter += 1;
            self.buffered_bytes += HEADER_BYTES;
            let builder =
                empty_batch(config).with_capacity(queue.typical_bytes.min(config.batch_bytes));
            queue.batches.push_back(Batch::new(self.counter, builder, now()));
            if !std::mem::replace(&mut queue.is_listed, true) {
                self.listed.push_back(topic.queues[index]);
            }
        }
        let batch = queue.batches.back_mut().expect("it was found or made");
        let Content::Open(builder) = &mut batch.content else {
            unreachable!("sealing closes a batch")
        };
        builder.push(timestamp, record.key, record.value, record.headers);
        self.buffered_bytes += builder.size_bytes() - batch.bytes;
        (batch.bytes, batch.records) = (builder.size_bytes(), builder.record_count());
        batch.is_closed = batch.bytes >= config.batch_bytes;
        if is_sticky {
            topic.sticky = Some((index, batch.number));
        }
        Ok((batch.promise.delivery(batch.records - 1), is_new))
    }

    fn check_record(&self, bytes: usize) -> Result<(), SendError> {
        let (config, bytes) = (&self.config, HEADER_BYTES + bytes);
        for (key, limit) in
            [("max.request.size", config.request_bytes_max), ("buffer.memory", config.buffer_bytes)]
        {
            if bytes > limit {
                return Err(SendError::TooLarge { bytes, key, limit });
            }
        }
        match &self.refusal {
            Some(refusal) => Err(refusal.clone()),
            None if config.transactional_id.is_some() => self.transaction.check_open(),
            None => Ok(()),
        }
    }

    /// The number of a topic's partitions.
    pub(in crate::producer) fn partitions(&mut self, name: &str) -> Result<usize, Obstacle> {
        let known = self.topics.get(name).map(|topic| topic.partitions).filter(|&count| count > 0);
        known.ok_or_else(|| self.look_up(name))
    }

    fn look_up(&mut self, name: &str) -> Obstacle {
        /// No topic has a longer name, and one that the protocol cannot carry would fail every refresh.
        const NAME_BYTES_MAX: usize = 249;
        if name.len() > NAME_BYTES_MAX {
            let (bytes, key, limit) = (name.len(), "the limit of its topic's name", NAME_BYTES_MAX);
            return Obstacle::Refused(SendError::TooLarge { bytes, key, limit });
        }
        if !self.topics.contains_key(name) {
            self.topics.insert(name.into(), Topic::default());
            // A first question need not wait out the pause between retries.
            self.refresh.ended_at = None;
        }
        let topic = self.topics.get_mut(name).expect("it was found or made");
        topic.is_awaited = true;
        match topic.failure.clone() {
            Some(error) if !error.is_retriable() => {
                self.topics.remove(name);
                Obstacle::Refused(SendError::Refused(error))
            }
            failure => {
                self.refresh.is_wanted = true;
                Obstacle::Wait("the topic's partitions", self.refresh.failure.clone().or(failure))
            }
        }
    }
}
