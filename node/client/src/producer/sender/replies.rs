//! Acts on a broker's answer to Produce, or on the lack of one.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use millrace_wire::ErrorCode;
use millrace_wire::messages::produce::{ProduceResponse, ResponsePartition};

use super::Sender;
use super::accumulate::empty_batch;
use crate::cluster::Leader;
use crate::producer::delivery::Fate;
use crate::producer::{SendError, Written};
use crate::{Address, Cause, Error};

/// The broker's address and its response, which is `None` with `acks=0`.
pub(in crate::producer) type Reply = Result<(Address, Option<ProduceResponse>), Error>;

/// Whether a batch is known not to have been appended by the attempt that failed so.
fn is_clean(error: &Error) -> bool {
    match error.cause {
        // A leader that is deposed while it waits for its followers says that it does not lead.
        Cause::Refused { code, .. } => {
            !code.is_retriable() && code != ErrorCode::UNKNOWN_SERVER_ERROR
        }
        Cause::Connect(_)
        | Cause::Setting(_)
        | Cause::Login(_)
        | Cause::Encode(_)
        | Cause::Unsupported(_) => true,
        _ => false,
    }
}

impl Sender {
    pub(in crate::producer) fn produced(&mut self, flight: u64, reply: &Reply, now: Instant) {
        let Some((_, places)) = self.flights.remove(&flight) else { return };
        let topics = reply.iter().flat_map(|(_, response)| response).flat_map(|it| &it.responses);
        let answers = topics.flat_map(|topic| {
            topic.partition_responses.iter().map(|it| ((&*topic.name, it.index), it))
        });
        let answers: HashMap<_, _> = answers.collect();
        let unanswered = ResponsePartition { base_offset: -1, ..Default::default() };
        for place in places {
            let queue = &mut self.queues[place];
            queue.flights -= 1;
            let subject = || format!("partition {}-{}", queue.topic, queue.index);
            let found = answers.get(&(&*queue.topic, queue.index)).copied();
            let outcome = match (reply, found) {
                (Err(error), _) => Err(error.clone()),
                (Ok((_, None)), _) => Ok(&unanswered),
                (Ok((address, _)), None) => {
                    Err(Error { address: address.clone(), cause: Cause::Omitted(subject()) })
                }
                (_, Some(found)) if found.error_code.is_ok() => Ok(found),
                (_, Some(found)) if found.error_code == ErrorCode::DUPLICATE_SEQUENCE_NUMBER => {
                    Ok(&unanswered)
                }
                (Ok((address, _)), Some(it)) => Err(Error::refused(
                    address,
                    subject(),
                    it.error_code,
                    it.error_message.as_deref(),
                )),
            };
            let hint = found
                .map(|it| Leader::new(it.current_leader.leader_id, it.current_leader.leader_epoch));
            let hint = hint.filter(|hint| hint.broker.is_some() && hint.epoch > queue.leader.epoch);
            queue.leader = hint.unwrap_or(queue.leader);
            // It is gone if it has expired meanwhile.
            let Some(nth) = queue.batches.iter().position(|it| it.flight == Some(flight)) else {
                continue;
            };
            queue.batches[nth].flight = None;
            match outcome {
                Ok(answer) => self.acknowledge(place, nth, answer, now),
                Err(error) => self.refuse(place, nth, error, hint.is_some(), now),
            }
            self.queues[place].advance();
        }
    }

    fn acknowledge(&mut self, place: usize, nth: usize, answer: &ResponsePartition, now: Instant) {
        let queue = &mut self.queues[place];
        let written = Written {
            partition: queue.index,
            offset: Some(answer.base_offset).filter(|&offset| offset >= 0),
            append_time: Some(answer.log_append_time_ms).filter(|&time| time >= 0),
        };
        self.buffered_bytes -= queue.batches[nth].settle(Fate::Written(written));
        (queue.sequences.acknowledged_at, queue.last_failure) = (Some(now), None);
    }

    fn refuse(
        &mut self,
        place: usize,
        nth: usize,
        error: Error,
        has_new_leader: bool,
        now: Instant,
    ) {
        let (queue, config) = (&mut self.queues[place], &self.config);
        let batch = &mut queue.batches[nth];
        batch.is_in_doubt |= !is_clean(&error);
        queue.resume_at = queue.resume_at.max(Some(now));
        let is_misordered = matches!(
            error.code(),
            Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::UNKNOWN_PRODUCER_ID)
        );
        let is_too_large = matches!(
            error.code(),
            Some(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE)
        );
        if error.is_retriable() {
            self.refresh.is_wanted = true;
            if !has_new_leader {
                queue.resume_at =
                    Some(now + config.retry_backoff.mul_f32(0.8 + 0.4 * self.rng.f32()));
            }
            queue.last_failure = Some(Arc::new(error));
        } else if is_misordered && !batch.was_first {
            // It follows from what became of a batch before it.
        } else if is_misordered && config.transactional_id.is_none() && batch.sequence.is_some() {
            self.start_over(place, error, now);
        } else if let Some(halves) = (is_too_large && !batch.is_in_doubt)
            .then(|| batch.split(|| empty_batch(config)))
            .flatten()
        {
            self.buffered_bytes =
                self.buffered_bytes + halves[0].bytes + halves[1].bytes - batch.bytes;
            let [first, second] = halves;
            *batch = first;
            queue.batches.insert(nth + 1, second);
        } else {
            self.fail(place, nth, error.into());
        }
    }

    /// The log lacks the sequences before the first batch, so none of the batches is in it. They are
    /// numbered anew, under an epoch that shuts out every late copy.
    fn start_over(&mut self, place: usize, error: Error, now: Instant) {
        let may_close = self.queues[place].sequences.may_close;
        for nth in 0..self.queues[place].batches.len() {
            let batch = &mut self.queues[place].batches[nth];
            batch.sequence = None;
            // Until that epoch arrives, a late copy of the missing batch can let one of this in.
            if !batch.is_settled() && (batch.flight.is_some() || batch.is_in_doubt && may_close) {
                let after = now - batch.created;
                self.fail(
                    place,
                    nth,
                    SendError::Expired { after, cause: Some(Arc::new(error.clone())) },
                );
            }
        }
        let queue = &mut self.queues[place];
        if queue.sequences.acknowledged_at.is_none() {
            queue.resume_at = Some(now + self.config.retry_backoff);
        }
        (queue.sequences.has_gap, queue.last_failure) = (true, Some(Arc::new(error)));
    }
}
