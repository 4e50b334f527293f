//! A rebalance from its start to the next generation, and the deadlines that drive it.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use millrace_wire::messages::join_group::{JoinGroupResponse, ResponseMember};
use millrace_wire::{ErrorCode, Str};

use super::{ClassicGroup, Member, Phase};
use crate::groups::turn::millis;
use crate::groups::{Deferred, Turn};

/// Keeps a timeout of 0 from making the coordinator spin.
const REBALANCE_TIMEOUT_MIN: Duration = Duration::from_millis(10);

impl ClassicGroup {
    fn rebalance_timeout(&self) -> Duration {
        let timeouts =
            self.members.values().map(|member| millis(member.terms.rebalance_timeout_ms));
        timeouts.fold(REBALANCE_TIMEOUT_MIN, Duration::max)
    }

    /// A new group waits a little after each new member, so that it does not rebalance for each.
    pub(super) fn gather(&mut self, turn: &Turn<'_>) {
        let (now, delay) = (turn.now.instant, turn.settings.classic_initial_delay);
        let deadline = match self.phase {
            Phase::Empty => now + self.rebalance_timeout().max(delay),
            Phase::Joining { deadline, gathering: Some(_) } => deadline,
            _ => return,
        };
        let gathering = (!delay.is_zero()).then(|| deadline.min(now + delay));
        self.phase = Phase::Joining { deadline, gathering };
    }

    /// Starts a rebalance unless one is under way, and ends it if nobody is missing.
    pub(in crate::groups) fn rebalance(&mut self, turn: &mut Turn<'_>) {
        if !matches!(self.phase, Phase::Joining { .. }) {
            for member in self.members.values_mut() {
                member.refuse_sync(turn, ErrorCode::REBALANCE_IN_PROGRESS);
                member.sync_due = None;
            }
            let deadline = turn.now.instant + self.rebalance_timeout();
            self.phase = Phase::Joining { deadline, gathering: None };
        }
        self.complete_if_ready(turn);
    }

    pub(super) fn complete_if_ready(&mut self, turn: &mut Turn<'_>) {
        let Phase::Joining { gathering, .. } = self.phase else { return };
        let all_joined = self.members.values().all(|member| member.joining.is_some());
        if self.members.is_empty() || gathering.is_none() && self.invited.is_empty() && all_joined {
            self.complete(turn);
        }
    }

    /// Static members that have not joined keep their place until their session ends.
    fn complete(&mut self, turn: &mut Turn<'_>) {
        let now = turn.now.instant;
        self.expel(turn, "did not rejoin in time", |it| {
            it.joining.is_none() && it.terms.instance_id.is_none()
        });
        let has_joined = |id: &&Str| self.members.get(*id).is_some_and(|it| it.joining.is_some());
        let leader = self.leader.iter().chain(self.members.keys()).find(has_joined).cloned();
        let due = now + self.rebalance_timeout();
        if leader.is_none() && !self.members.is_empty() {
            self.phase = Phase::Joining { deadline: due, gathering: None };
            return;
        }
        self.leader = leader;
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.elect_protocol();
        if self.members.is_empty() {
            self.phase = Phase::Empty;
            return self.store(turn);
        }
        self.phase = Phase::Syncing;
        let mut joined = Vec::new();
        for (id, member) in &mut self.members {
            if let Some(ticket) = member.joining.take() {
                (member.heard, member.sync_due) = (now, Some(due));
                joined.push((ticket, id.clone()));
            }
        }
        turn.replies.extend(
            joined.into_iter().map(|(ticket, id)| (ticket, Deferred::Joined(self.welcome(&id)))),
        );
    }

    /// Of the protocols that all offer, the one that most prefer. The leader breaks a tie.
    pub(super) fn elect_protocol(&self) -> Option<Str> {
        let offered =
            self.members.get(self.leader.as_ref()?)?.terms.protocols.iter().map(|it| &it.name);
        let shared: Vec<_> =
            offered.filter(|name| self.members.values().all(|it| it.terms.offers(name))).collect();
        let votes = |name: &Str| {
            let prefers = |member: &&Member| {
                member.terms.protocols.iter().map(|it| &it.name).find(|it| shared.contains(it))
                    == Some(name)
            };
            self.members.values().filter(prefers).count()
        };
        shared.iter().min_by_key(|name| Reverse(votes(name))).map(|&name| name.clone())
    }

    /// Tells a member of the present generation, and its leader of all the members.
    pub(super) fn welcome(&self, id: &Str) -> JoinGroupResponse {
        let (leader, protocol) =
            (self.leader.clone().unwrap_or_default(), self.protocol.clone().unwrap_or_default());
        let shown = self.members.iter().take_while(|_| leader == *id);
        let members = shown.map(|(id, member)| ResponseMember {
            member_id: id.clone(),
            group_instance_id: member.terms.instance_id.clone(),
            metadata: member.terms.metadata(&protocol),
        });
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            members: members.collect(),
            leader,
            member_id: id.clone(),
            ..Default::default()
        }
    }

    pub(in crate::groups) fn deadline(&self) -> Option<Instant> {
        let phase = match self.phase {
            Phase::Joining { deadline, gathering } => Some(gathering.unwrap_or(deadline)),
            _ => None,
        };
        let members = self.members.values().filter_map(Member::deadline);
        members.chain(self.invited.values().copied()).chain(phase).min()
    }

    pub(in crate::groups) fn on_time(&mut self, turn: &mut Turn<'_>) {
        let now = turn.now.instant;
        self.invited.retain(|_, lapses| *lapses > now);
        if self
            .expel(turn, "has gone silent", |member| member.deadline().is_some_and(|at| at <= now))
        {
            self.rebalance(turn);
        }
        match &mut self.phase {
            Phase::Joining { deadline, .. } if *deadline <= now => return self.complete(turn),
            Phase::Joining { gathering, .. } => _ = gathering.take_if(|until| *until <= now),
            _ => {}
        }
        self.complete_if_ready(turn);
    }

    /// Returns whether it removed anyone.
    fn expel(&mut self, turn: &mut Turn<'_>, why: &str, doomed: impl Fn(&Member) -> bool) -> bool {
        let ids: Vec<_> =
            self.members.iter().filter(|(_, it)| doomed(it)).map(|(id, _)| id.clone()).collect();
        for id in &ids {
            turn.notify(format!("removed the member {id:?}, which {why}"));
            self.remove(turn, id, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        !ids.is_empty()
    }
}
