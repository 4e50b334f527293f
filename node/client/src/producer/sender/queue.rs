//! The batches of one partition, in the order in which they must reach its log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_wire::batch::Producer;
use millrace_wire::{BrokerId, Str};

use super::ProducerId;
use super::batch::{Batch, Content, advance};
use crate::Error;
use crate::cluster::Leader;
use crate::producer::config::IN_FLIGHT_MAX;

/// A broker takes any sequence from a producer that it does not know, or has forgotten. So a batch
/// goes alone, with none that could overtake it, unless one was acknowledged within this time.
const KNOWN_FOR: Duration = Duration::from_secs(30);

pub(super) struct Queue {
    pub(super) topic: Str,
    pub(super) index: i32,
    pub(super) leader: Leader,
    pub(super) batches: VecDeque<Batch>,
    /// The requests that have one of its batches, and the broker that all of them went to.
    pub(super) flights: usize,
    pub(super) flown_to: Option<BrokerId>,
    /// After a failure: once no flight is left, and this time has come, it starts from the front.
    pub(super) resume_at: Option<Instant>,
    pub(super) last_failure: Option<Arc<Error>>,
    /// Of the last batch, as a guess at the next.
    pub(super) typical_bytes: usize,
    /// Whether it is in the sender's list of those with work.
    pub(super) is_listed: bool,
    /// Whether the open transaction has it, in the old protocol.
    pub(super) is_enlisted: bool,
    pub(super) sequences: Sequences,
}

/// Each partition has an epoch of its own, so that a failure on one disturbs no other.
#[derive(Default)]
pub(super) struct Sequences {
    pub(super) producer: Option<ProducerId>,
    next: i32,
    pub(super) acknowledged_at: Option<Instant>,
    /// A batch was given up, and no later one has been written. So the log may lack its sequences.
    pub(super) has_gap: bool,
    /// That batch may yet arrive, and let a late copy of the next in.
    pub(super) may_close: bool,
}

impl Queue {
    pub(super) fn new(topic: Str, index: i32) -> Self {
        Self {
            topic,
            index,
            leader: Leader::UNKNOWN,
            batches: VecDeque::new(),
            flights: 0,
            flown_to: None,
            resume_at: None,
            last_failure: None,
            typical_bytes: 0,
            is_listed: false,
            is_enlisted: false,
            sequences: Sequences::default(),
        }
    }

    /// Drops the settled batches at the front.
    pub(super) fn advance(&mut self) {
        while let Some(batch) = self.batches.pop_front_if(|batch| batch.is_settled()) {
            if let (Content::Settled { written }, Some(_)) = (batch.content, batch.sequence) {
                let sequences = &mut self.sequences;
                sequences.may_close = !written && (sequences.may_close || batch.is_in_doubt);
                sequences.has_gap = !written;
            }
        }
    }

    /// The place of the batch that may be sent next, as far as order goes.
    pub(super) fn next(&self, idempotent: bool, now: Instant) -> Option<usize> {
        let place = self.batches.iter().position(|it| it.flight.is_none() && !it.is_settled())?;
        if self.flights == 0 && place == 0 {
            return Some(0);
        }
        let may_overlap = idempotent
            && self.resume_at.is_none()
            && self.flown_to == self.leader.broker
            && self.sequences.acknowledged_at.is_some_and(|at| now - at < KNOWN_FOR)
            && !self.sequences.has_gap;
        // Or a retry of the first could be one that the broker no longer recognises.
        (may_overlap && place < IN_FLIGHT_MAX).then_some(place)
    }

    /// Gives the batch its sequence, unless it has one. `None` if that needs a new producer id.
    pub(super) fn stamp(&mut self, place: usize, current: Option<ProducerId>) -> Option<Producer> {
        let is_new = self.batches[place].sequence.is_none();
        if is_new && self.sequences.has_gap {
            let exhausted = self.sequences.producer.filter(|it| it.epoch == i16::MAX);
            let renewed = match (self.sequences.producer, exhausted) {
                (Some(old), None) => ProducerId { epoch: old.epoch + 1, ..old },
                _ => current.filter(|new| exhausted.is_none_or(|old| old.id != new.id))?,
            };
            self.sequences = Sequences { producer: Some(renewed), ..Sequences::default() };
        }
        let (sequences, batch) = (&mut self.sequences, &mut self.batches[place]);
        sequences.producer = sequences.producer.or(current);
        let ProducerId { id, epoch } = sequences.producer?;
        let base_sequence = *batch.sequence.get_or_insert_with(|| {
            let next = advance(sequences.next, batch.records);
            std::mem::replace(&mut sequences.next, next)
        });
        Some(Producer { id, epoch, base_sequence })
    }
}
