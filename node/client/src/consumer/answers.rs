//! Takes in what the fetcher's tasks have found.

use std::time::Duration;

use millrace_wire::messages::fetch::ResponsePartition;
use millrace_wire::{BrokerId, ErrorCode, Records};
use tokio::time::Instant;

use super::chunk::{Chunk, Point};
use super::cursors::{Cursor, Cursors, Position};
use super::fetcher::{Answer, Done, Fetcher, Link};
use super::{ConsumeError, Event};
use crate::cluster::{Leader, Topics};
use crate::{Address, Error, Isolation, TopicPartition};

/// A failover takes less.
const REPORT_AFTER: Duration = Duration::from_secs(5);

impl Fetcher {
    pub(super) fn absorb(&mut self, done: Done, cursors: &mut Cursors, somewhere: &Address) {
        let (task, answers, link) = match done {
            Done::Partitions { task, answers, link } => (task, answers, link),
            Done::Topics(topics) => {
                (self.refresh.is_running, self.refresh.ended_at) = (false, Some(Instant::now()));
                return cursors.take_topics(&topics, somewhere);
            }
        };
        if let Some((broker, connection)) = link {
            self.links.insert(broker, Link { is_busy: false, connection });
        }
        for (partition, answer) in answers {
            let Some(cursor) = cursors.all.get_mut(&partition).filter(|it| it.task == Some(task))
            else {
                continue;
            };
            cursor.task = None;
            cursor.failing_since.take_if(|_| answer.is_ok());
            let at = |offset, epoch| Position::At(Point { offset, epoch });
            match answer {
                Ok(Answer::Committed(Some(it))) => cursor.go_to(at(it.offset, it.leader_epoch)),
                Ok(Answer::Committed(None)) => cursors.reset(&partition),
                Ok(Answer::Offset(offset)) => cursor.go_to(at(offset, None)),
                Ok(Answer::EpochEnd(end)) => cursors.take_epoch_end(partition, end),
                Ok(Answer::Records(found)) => cursors.take_records(partition, found),
                // Only the leader knows.
                Err(_) if cursor.nearer.take().is_some() => {
                    (self.nearer_failed_at, self.refresh.is_wanted) = (Some(Instant::now()), true)
                }
                Err(error) if error.code() == Some(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                    cursors.reset(&partition)
                }
                Err(error) => {
                    self.refresh.is_wanted = true;
                    cursors.take_failure(&partition, error);
                }
            }
        }
    }
}

impl Cursors {
    fn cursor(&mut self, partition: &TopicPartition) -> &mut Cursor {
        self.all.get_mut(partition).expect("the caller found it")
    }

    fn take_topics(&mut self, topics: &Result<Topics, Error>, somewhere: &Address) {
        for partition in self.all.keys().cloned().collect::<Vec<_>>() {
            let found = match topics.as_ref().map(|topics| topics.get(&partition.topic)) {
                Ok(None) => continue,
                Ok(Some(found)) => found.as_ref(),
                Err(error) => Err(error),
            };
            let cursor = self.cursor(&partition);
            let refused =
                |code| Error::refused(somewhere, format!("partition {partition}"), code, None);
            let failure = match found
                .map(|topic| (topic.id, topic.leaders.get(partition.partition as usize)))
            {
                Err(error) => error.clone(),
                Ok((_, None)) => refused(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
                Ok((id, Some(&leader))) => {
                    if std::mem::replace(&mut cursor.topic_id, id) != id {
                        (cursor.leader, cursor.validated_in) = (Leader::UNKNOWN, -1);
                    }
                    let before = cursor.leader;
                    cursor.leader.update(leader);
                    if cursor.leader != before {
                        // The last leader's answer would count as a check against this one's log.
                        (cursor.retry_at, cursor.task, cursor.nearer) = (None, None, None);
                    }
                    refused(ErrorCode::LEADER_NOT_AVAILABLE)
                }
            };
            // One that has a leader learns of trouble from that.
            if cursor.leader.broker.is_none() && !cursor.is_paused {
                self.take_failure(&partition, failure);
            }
        }
    }

    fn take_failure(&mut self, partition: &TopicPartition, error: Error) {
        if !error.is_retriable() {
            return self.fail(partition, ConsumeError::Refused(partition.clone(), error.into()));
        }
        let (now, pause) = (Instant::now(), self.config.retry_backoff);
        let cursor = self.cursor(partition);
        cursor.retry_at = Some(now + pause);
        if now - *cursor.failing_since.get_or_insert(now) >= REPORT_AFTER {
            // The others most likely have the same cause.
            self.all
                .values_mut()
                .filter_map(|it| it.failing_since.as_mut())
                .for_each(|since| *since = now);
            self.news.push_back(Ok(Event::Retrying(error)));
        }
    }

    fn reset(&mut self, partition: &TopicPartition) {
        // What was fetched before is still good, and comes first.
        if self.has_waiting(partition) {
            return self.cursor(partition).retry_at =
                Some(Instant::now() + self.config.retry_backoff);
        }
        match self.config.reset {
            Some(place) => {
                let cursor = self.rewind(partition).expect("the caller found it");
                let left = cursor.consumed;
                cursor.go_to(Position::Seeking(place));
                self.news
                    .extend(left.map(|it| Ok(Event::OutOfRange(partition.clone(), it.offset))));
            }
            None => self.fail(partition, ConsumeError::NoPosition(partition.clone())),
        }
    }

    fn take_epoch_end(&mut self, partition: TopicPartition, end: Point) {
        let is_cut = |point: Point| (0..point.offset).contains(&end.offset);
        let cursor = self.cursor(&partition);
        if !matches!(cursor.position, Position::At(point) if is_cut(point)) {
            cursor.validated_in = cursor.leader.epoch;
            return;
        }
        // The position is checked anew from what has been handed out.
        let may_reset = self.config.reset.is_some();
        let cursor = self.rewind(&partition).expect("the caller found it");
        let Some(Point { offset: from, .. }) = cursor.consumed.filter(|&point| is_cut(point))
        else {
            return;
        };
        if may_reset {
            cursor.go_to(Position::At(end));
            self.news.push_back(Ok(Event::Truncated { partition, from, to: end.offset }));
        } else {
            self.fail(
                &partition.clone(),
                ConsumeError::Truncated { partition, from, to: end.offset },
            );
        }
    }

    fn take_records(&mut self, partition: TopicPartition, found: ResponsePartition) {
        let (isolation, reports_ends) = (self.config.isolation, self.config.reports_ends);
        let cursor = self.cursor(&partition);
        let Position::At(from) = cursor.position else { unreachable!("a move voids the task") };
        if found.preferred_read_replica >= 0 {
            cursor.nearer = Some(BrokerId(found.preferred_read_replica));
            return;
        }
        let (end, aborted) = match isolation {
            Isolation::ReadCommitted => {
                (found.last_stable_offset, found.aborted_transactions.unwrap_or_default())
            }
            Isolation::ReadUncommitted => (found.high_watermark, Vec::new()),
        };
        let bytes = if let Some(Records::Bytes(bytes)) = found.records {
            bytes
        } else {
            Default::default()
        };
        match Chunk::new(partition.clone(), bytes, end, aborted) {
            Ok((chunk, next)) => {
                let next = next.filter(|next| next.offset > from.offset);
                (cursor.position, cursor.validated_in) =
                    (Position::At(next.unwrap_or(from)), cursor.leader.epoch);
                if next.is_some() || reports_ends && cursor.reported_end != Some(from.offset) {
                    self.chunks.push_back(chunk);
                }
            }
            Err(cause) => self.fail(
                &partition.clone(),
                ConsumeError::Unreadable { partition, offset: from.offset, cause },
            ),
        }
    }
}
