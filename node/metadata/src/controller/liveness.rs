//! What the controller has heard from each broker. It lives in memory only.

use std::collections::BTreeMap;
use std::time::Instant;

use millrace_wire::{BrokerId, LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

use super::Settings;
use crate::{BrokerEpoch, Image, PartitionId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub broker: BrokerId,
    pub epoch: BrokerEpoch,
    /// The count of fences in the metadata that the broker has acted on.
    pub fences: u32,
    /// One for each of its replicas whose partition has no leader.
    pub reports: Vec<LogReport>,
}

/// How much of a partition a replica holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogReport {
    pub partition: PartitionId,
    /// The epoch without a leader, during which the log cannot change.
    pub leaderless_epoch: LeaderEpoch,
    /// The log's last few leader epochs, each with its first offset, oldest first.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
    pub end: Offset,
}

impl LogReport {
    pub(super) fn last_epoch(&self) -> Option<LeaderEpoch> {
        self.epochs.last().map(|&(epoch, _)| epoch)
    }

    /// Whether this log is known to lack records that `other` has.
    pub(super) fn lacks_part_of(&self, other: &Self) -> bool {
        let Some(last) = other.last_epoch() else { return false };
        let later = self.epochs.partition_point(|&(epoch, _)| epoch <= last);
        let leaves_at = self.epochs.get(later).map_or(self.end, |&(_, start)| start);
        leaves_at < other.end || self.epochs[..later].last().is_some_and(|&(epoch, _)| epoch < last)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// The leaderships that the broker knows of were not taken from it by a fence.
    Good,
    Fenced,
    Unregistered,
    /// Another process has registered under this id.
    Replaced,
}

impl Standing {
    pub(super) fn of(image: &Image, beat: &Heartbeat) -> Self {
        match image.broker(beat.broker) {
            None => Self::Unregistered,
            Some(broker) if broker.epoch != beat.epoch => Self::Replaced,
            Some(broker) if broker.is_fenced() || broker.fences != beat.fences => Self::Fenced,
            Some(_) => Self::Good,
        }
    }
}

#[derive(Debug, Default)]
struct Session {
    heard: Option<Instant>,
    refused: Option<Instant>,
    reported_by: BrokerEpoch,
    reports: BTreeMap<PartitionId, LogReport>,
}

#[derive(Debug)]
pub(super) struct Liveness {
    sessions: BTreeMap<BrokerId, Session>,
    /// Since when this controller has been listening without a break.
    listening_since: Instant,
    checked_at: Instant,
}

impl Liveness {
    pub(super) fn new(now: Instant) -> Self {
        Self { sessions: BTreeMap::new(), listening_since: now, checked_at: now }
    }

    pub(super) fn renew(&mut self, broker: BrokerId, at: Instant) {
        let session = self.sessions.entry(broker).or_default();
        session.heard = session.heard.max(Some(at));
    }

    pub(super) fn hear(&mut self, image: &Image, beat: &Heartbeat, now: Instant) {
        if image.broker(beat.broker).is_some_and(|broker| broker.epoch == beat.epoch) {
            self.renew(beat.broker, now);
            let session = self.sessions.entry(beat.broker).or_default();
            session.reported_by = beat.epoch;
            session.reports = beat.reports.iter().map(|r| (r.partition, r.clone())).collect();
        }
    }

    pub(super) fn refused(&mut self, broker: BrokerId, at: Instant) {
        self.sessions.entry(broker).or_default().refused = Some(at);
    }

    /// What the broker's present process said of a partition in its present leaderless epoch.
    pub(super) fn report(
        &self,
        image: &Image,
        broker: BrokerId,
        id: PartitionId,
    ) -> Option<&LogReport> {
        let session = self.sessions.get(&broker)?;
        let report = session.reports.get(&id)?;
        let current = session.reported_by == image.broker(broker)?.epoch
            && report.leaderless_epoch == image.partition(id)?.leader_epoch;
        current.then_some(report)
    }

    /// The brokers to fence, each with the reason.
    pub(super) fn dead(
        &mut self,
        image: &Image,
        settings: &Settings,
        now: Instant,
    ) -> Vec<(BrokerId, &'static str)> {
        let stalled = now.duration_since(self.checked_at) > settings.session_timeout / 2;
        self.checked_at = now;
        if stalled {
            // The silence may have been this process's own.
            self.listening_since = now;
            self.sessions.values_mut().for_each(|session| session.heard = None);
        }
        let verdict = |id| {
            let session = self.sessions.get(&id);
            let heard = session.and_then(|session| session.heard);
            if session.and_then(|session| session.refused) > heard {
                return Some((id, "its port refuses connections"));
            }
            let silence = now.duration_since(heard.unwrap_or(self.listening_since));
            (silence > settings.session_timeout).then_some((id, "its session timed out"))
        };
        let others = image.brokers().filter(|b| !b.is_fenced() && b.id != settings.node);
        let dead: Vec<_> = others.filter_map(|broker| verdict(broker.id)).collect();
        // A refusal is evidence once. Kept, it would outlive the heartbeat that overruled it.
        self.sessions.values_mut().for_each(|session| session.refused = None);
        dead
    }
}
