//! Watches how members keep up, and moves partitions from those that fall behind to those that do not.
//!
//! All that it sees of a member is its commits. So a member is measured just after one, against the
//! ends from just before it: what is unread then was there to be read, however seldom it commits.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use millrace_metadata::PartitionId;
use millrace_wire::Str;

use super::{Candidate, Partitions};

/// A member is behind with a backlog of this share of a window's records, and of this many.
const BACKLOG_WINDOWS_MIN: f64 = 0.2;
const BACKLOG_RECORDS_MIN: f64 = 100.0;
/// It is left alone if it will have caught up within this many windows.
const HORIZON_WINDOWS: f64 = 6.0;
/// It is relieved after this many windows in a row, so that one pause moves nothing.
const STRIKES_MAX: u32 = 2;
/// A member is given no more than this share of what it has been seen to manage.
const HEADROOM: f64 = 0.8;
/// How long that speed is remembered. The member may get faster again.
const MEMORY_WINDOWS: u32 = 360;

pub(in crate::groups) struct Position {
    pub(in crate::groups) end: i64,
    /// The offset, and when it was committed.
    pub(in crate::groups) committed: Option<(i64, i64)>,
}

/// A member's partitions just after a commit: the end of each, and the committed offset.
struct Reading {
    at: Instant,
    partitions: BTreeMap<PartitionId, (i64, i64)>,
}

/// A member over one window, in records a second.
struct Verdict {
    speed: f64,
    /// What arrives on each partition, and what it would take to clear its backlog in time.
    demands: BTreeMap<PartitionId, f64>,
    keeps_up: bool,
}

#[derive(Default)]
struct Record {
    last_commit_ms: Option<i64>,
    /// Where the present window began.
    since: Option<Reading>,
    verdict: Option<Verdict>,
    /// When it last committed, or had nothing to read.
    seen_at: Option<Instant>,
    strikes: u32,
}

/// Lives in memory only. A new coordinator keeps the assignment, and measures afresh.
#[derive(Default)]
pub(in crate::groups) struct Pace {
    /// As of the last look.
    ends: BTreeMap<PartitionId, i64>,
    /// Where each partition ended at the first look. That stands in until it has a commit.
    first_ends: BTreeMap<PartitionId, i64>,
    records: BTreeMap<Str, Record>,
    /// The speed of members that could not keep up, and until when that is believed.
    limits: BTreeMap<Str, (f64, Instant)>,
}

impl Pace {
    /// Measurements hold for one assignment only.
    pub(in crate::groups) fn restart(&mut self) {
        self.ends.clear();
        self.first_ends.clear();
        self.records.clear();
    }

    pub(in crate::groups) fn is_slow(&self, id: &Str, now: Instant) -> bool {
        self.limits.get(id).is_some_and(|&(_, until)| now < until)
    }

    /// Takes one look. If partitions should move, returns every member's target, and what moved.
    pub(in crate::groups) fn observe(
        &mut self,
        members: &[Candidate<'_>],
        position: impl Fn(PartitionId) -> Option<Position>,
        now: Instant,
        window: Duration,
    ) -> Option<(Vec<Partitions>, Vec<String>)> {
        let is_member = |id: &Str| members.binary_search_by_key(&id, |member| member.id).is_ok();
        self.limits.retain(|id, (_, until)| now < *until && is_member(id));
        self.records.retain(|id, _| is_member(id));
        let earlier_ends = std::mem::take(&mut self.ends);
        for member in members {
            let (mut reading, mut last_commit_ms) =
                (Reading { at: now, partitions: BTreeMap::new() }, None);
            for (id, found) in member.held.iter().filter_map(|&id| Some((id, position(id)?))) {
                self.ends.insert(id, found.end);
                let first_end = *self.first_ends.entry(id).or_insert(found.end);
                if let Some(&end) = earlier_ends.get(&id) {
                    let (offset, at_ms) = found.committed.unzip();
                    reading.partitions.insert(id, (end, offset.unwrap_or(first_end).max(0)));
                    last_commit_ms = last_commit_ms.max(at_ms);
                }
            }
            let record = self.records.entry(member.id.clone()).or_default();
            let before = std::mem::replace(&mut record.last_commit_ms, last_commit_ms);
            let has_committed = before.is_some() && last_commit_ms > before;
            // One with nothing to read may well commit nothing.
            let is_idle = !earlier_ends.is_empty() && reading.backlog() < BACKLOG_RECORDS_MIN;
            if has_committed || is_idle {
                record.seen_at = Some(now);
                record.note(reading, window);
            }
            if let (Some(verdict), Some((limit, _))) =
                (&record.verdict, self.limits.get_mut(member.id))
            {
                *limit = limit.max(verdict.speed);
            }
        }
        self.advise(members, now, window)
    }

    fn advise(
        &mut self,
        members: &[Candidate<'_>],
        now: Instant,
        window: Duration,
    ) -> Option<(Vec<Partitions>, Vec<String>)> {
        let record = |place: usize| self.records.get(members[place].id);
        let verdict = |place| record(place)?.verdict.as_ref();
        let mut takers: BTreeMap<usize, f64> = (0..members.len())
            // One that has stopped committing may be doing anything.
            .filter(|&place| {
                record(place).and_then(|it| it.seen_at).is_some_and(|at| now - at <= window)
            })
            .filter_map(|place| {
                Some((place, verdict(place).filter(|it| it.keeps_up)?.demands.values().sum()))
            })
            .collect();
        let (mut moves, mut notices) = (Vec::new(), Vec::new());
        for giver in (0..members.len())
            .filter(|&place| record(place).is_some_and(|it| it.strikes >= STRIKES_MAX))
        {
            let Verdict { speed, demands, .. } = verdict(giver)?;
            self.limits.insert(members[giver].id.clone(), (*speed, now + window * MEMORY_WINDOWS));
            let mut heaviest_first: Vec<_> =
                demands.iter().map(|(&id, &demand)| (id, demand)).collect();
            heaviest_first.sort_by(|a, b| b.1.total_cmp(&a.1));
            let (mut load, before) = (demands.values().sum::<f64>(), moves.len());
            for (id, demand) in heaviest_first.into_iter().filter(|&(_, demand)| demand > 0.0) {
                let has_room = |(place, load): &(&usize, &mut f64)| {
                    let limit = self.limits.get(members[**place].id);
                    members[**place].topics.contains_key(&id.topic)
                        && limit.is_none_or(|(limit, _)| **load + demand <= limit * HEADROOM)
                };
                let lightest = takers.iter_mut().filter(has_room).min_by(|a, b| a.1.total_cmp(b.1));
                if let Some((&taker, taken)) = lightest.filter(|_| load > speed * HEADROOM) {
                    (*taken, load) = (*taken + demand, load - demand);
                    moves.push((id, giver, taker));
                }
            }
            if let count @ 1.. = moves.len() - before {
                let id = members[giver].id;
                notices.push(format!("moving {count} partitions from the member {id:?}, which falls behind at {speed:.0} records a second"));
            }
        }
        if moves.is_empty() {
            return None;
        }
        self.restart();
        let mut targets: Vec<_> = members.iter().map(|member| member.held.clone()).collect();
        for (id, giver, taker) in moves {
            targets[giver].remove(&id);
            targets[taker].insert(id);
        }
        Some((targets, notices))
    }
}

impl Reading {
    fn backlog(&self) -> f64 {
        self.partitions.values().map(|&(end, offset)| (end - offset).max(0) as f64).sum()
    }
}

impl Record {
    fn note(&mut self, reading: Reading, window: Duration) {
        let since = match &self.since {
            Some(since) if reading.at - since.at < window => return,
            Some(since) if since.partitions.keys().eq(reading.partitions.keys()) => since,
            _ => return self.since = Some(reading),
        };
        let (seconds, window) = ((reading.at - since.at).as_secs_f64(), window.as_secs_f64());
        let (mut speed, mut inflow, mut demands) = (0.0, 0.0, BTreeMap::new());
        for ((&id, &(end, offset)), &(old_end, old_offset)) in
            reading.partitions.iter().zip(since.partitions.values())
        {
            let arriving = (end - old_end).max(0) as f64 / seconds;
            speed += (offset - old_offset).max(0) as f64 / seconds;
            inflow += arriving;
            demands
                .insert(id, arriving + (end - offset).max(0) as f64 / (HORIZON_WINDOWS * window));
        }
        let keeps_up =
            reading.backlog() < BACKLOG_RECORDS_MIN.max(inflow * window * BACKLOG_WINDOWS_MIN);
        let falls_behind = !keeps_up && speed < demands.values().sum();
        self.strikes = if falls_behind { self.strikes + 1 } else { 0 };
        self.verdict = Some(Verdict { speed, demands, keeps_up });
        self.since = Some(reading);
    }
}
