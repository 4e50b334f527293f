//! A leader's side of replication: what each follower is to be sent next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_log::{ColdRead, Located, Slice};
use millrace_replica::{Ack, Answer, Correction, Follow, Push};
use millrace_wire::{BrokerId, LeaderEpoch};

use super::wait::Goal;
use super::{Partition, Pending, State};
use crate::replication::Outbox;

/// Where a partition is on its way to one follower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Turn {
    None,
    /// Only the high watermark has moved, which can wait for company.
    Soon,
    /// It is queued, or being prepared.
    Now,
}

/// A connected follower of this partition.
pub(super) struct Feed {
    outbox: Arc<Outbox>,
    turn: Turn,
    /// It waits in the throttled lane. That takes no turn, so that it leaves the lane as soon as
    /// commits wait for the follower.
    parked: bool,
}

impl Feed {
    pub(super) fn schedule(&mut self, partition: &Arc<Partition>, urgent: bool) {
        match (self.turn, urgent) {
            (Turn::Now, _) | (Turn::Soon, false) => return,
            (_, true) => self.turn = Turn::Now,
            (Turn::None, false) => self.turn = Turn::Soon,
        }
        self.outbox.enqueue(partition.clone(), urgent);
    }

    /// Whether this is `follower`, and it was heard to be following lately.
    pub(super) fn vouches(&self, follower: BrokerId, session: Duration, now: Instant) -> bool {
        self.outbox.follower == follower && self.outbox.heard.is_within(session, now)
    }
}

/// Who asks for a partition's next push.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Urgent,
    /// The queue of high watermarks.
    Leisurely,
    Throttled,
}

/// A push with its records.
pub(crate) struct Prepared {
    pub(crate) push: Push,
    pub(crate) slice: Option<Slice>,
}

pub(crate) enum Next {
    Nothing,
    Correct(Correction),
    /// Counted as sent already.
    Ready(Prepared),
    /// This and the next keep the partition's turn, until `send` is called.
    Warm(Prepared),
    Cold(Push, ColdRead),
    /// To be asked for again from the throttled lane.
    Throttled,
}

impl State {
    fn feed(&mut self, outbox: &Arc<Outbox>) -> Option<&mut Feed> {
        self.feeds.iter_mut().find(|feed| Arc::ptr_eq(&feed.outbox, outbox))
    }
}

impl Partition {
    pub(crate) fn on_follow(self: &Arc<Self>, outbox: &Arc<Outbox>, follow: Follow) -> Answer {
        self.update(|state| {
            state.replica.set_forgotten(state.log.forgotten_offset());
            let answer = state.replica.on_follow(outbox.follower, follow, Instant::now());
            if answer == Answer::Accepted {
                if state.feed(outbox).is_none() {
                    state.feeds.retain(|feed| feed.outbox.follower != outbox.follower);
                    state.feeds.push(Feed {
                        outbox: outbox.clone(),
                        turn: Turn::None,
                        parked: false,
                    });
                }
                if let Some(feed) = state.feed(outbox) {
                    feed.schedule(self, true);
                }
                self.admit_to_isr(state, outbox.follower);
            }
            answer
        })
    }

    pub(crate) fn on_ack(self: &Arc<Self>, follower: BrokerId, ack: Ack, now: Instant) {
        self.update(|state| {
            state.replica.on_ack(follower, ack, now);
            self.admit_to_isr(state, follower);
        });
    }

    fn admit_to_isr(self: &Arc<Self>, state: &mut State, follower: BrokerId) {
        if state.replica.may_join(follower) {
            self.queue_isr(state);
        }
    }

    /// The follower knows of a later epoch, so it no longer vouches for this leader.
    pub(crate) fn on_leave(&self, outbox: &Arc<Outbox>, epoch: LeaderEpoch) {
        let mut state = self.state.lock();
        if state.replica.partition().leader_epoch == epoch {
            state.feeds.retain(|feed| !Arc::ptr_eq(&feed.outbox, outbox));
        }
    }

    pub(crate) fn next_push(
        self: &Arc<Self>,
        outbox: &Arc<Outbox>,
        lane: Lane,
        bytes_max: usize,
    ) -> Next {
        let state = &mut *self.state.lock();
        let Some(feed) = state.feed(outbox) else { return Next::Nothing };
        match (lane, feed.turn) {
            (Lane::Throttled, _) => {
                feed.parked = false;
                return self.prepare(state, outbox.follower, lane, bytes_max);
            }
            (Lane::Urgent, Turn::Now) | (Lane::Leisurely, Turn::Soon) => feed.turn = Turn::Now,
            _ => return Next::Nothing,
        }
        match self.prepare(state, outbox.follower, lane, bytes_max) {
            Next::Warm(prepared) if self.count_as_sent(state, outbox, &prepared) => {
                Next::Ready(prepared)
            }
            Next::Warm(_) => Next::Nothing,
            cold @ Next::Cold(..) => cold,
            next => {
                let Some(feed) = state.feed(outbox) else { return Next::Nothing };
                feed.turn = Turn::None;
                let is_parked =
                    matches!(next, Next::Throttled) && std::mem::replace(&mut feed.parked, true);
                if is_parked { Next::Nothing } else { next }
            }
        }
    }

    fn prepare(&self, state: &mut State, follower: BrokerId, lane: Lane, bytes_max: usize) -> Next {
        let push = match state.replica.next_push(follower) {
            Ok(Some(push)) => push,
            Ok(None) => return Next::Nothing,
            Err(correction) => return Next::Correct(correction),
        };
        let end = state.log.end_offset();
        if lane != Lane::Throttled && push.from < end && self.is_throttled(state, follower) {
            return Next::Throttled;
        }
        match state.log.locate(push.from, end, bytes_max, true) {
            Ok(Located::Ready(slice)) => Next::Warm(Prepared { push, slice: Some(slice) }),
            Ok(Located::Cold(cold)) => Next::Cold(push, cold),
            Ok(Located::Empty) => Next::Warm(Prepared { push, slice: None }),
            Err(_) => Next::Nothing,
        }
    }

    /// A follower in the ISR is never throttled, or producers would be.
    fn is_throttled(&self, state: &State, follower: BrokerId) -> bool {
        !state.replica.in_sync_followers().any(|(id, _)| id == follower)
            && (self.throttles_as_leader()
                || self.throttles_move_to(follower, state.replica.partition())
                || self.settings.load().follower_throttled.contains(self.id.index, follower))
    }

    pub(crate) fn throttles_as_leader(&self) -> bool {
        self.settings.load().leader_throttled.contains(self.id.index, self.host.settings.id)
    }

    /// Ends the turn of a push that was prepared aside. Returns whether it is to go out, and then
    /// the wait for its acknowledgement.
    pub(crate) fn send(
        self: &Arc<Self>,
        outbox: &Arc<Outbox>,
        prepared: &Prepared,
    ) -> Option<Option<Pending>> {
        let state = &mut *self.state.lock();
        let next = prepared.slice.as_ref().map(|slice| slice.next);
        self.count_as_sent(state, outbox, prepared)
            .then(|| self.pending(state, Goal::Copied(outbox.follower), next?))
    }

    fn count_as_sent(
        self: &Arc<Self>,
        state: &mut State,
        outbox: &Arc<Outbox>,
        Prepared { push, slice }: &Prepared,
    ) -> bool {
        let next = slice.as_ref().map_or(push.from, |slice| slice.next);
        let current =
            state.feed(outbox).is_some() && state.replica.pushed(outbox.follower, push, next);
        let more =
            !current || next < state.log.end_offset() || push.start != state.replica.span().start;
        let newer_mark = push.high_watermark != state.replica.high_watermark();
        if let Some(feed) = state.feed(outbox) {
            feed.turn = Turn::None;
            if more || newer_mark {
                feed.schedule(self, more);
            }
        }
        current
    }
}
