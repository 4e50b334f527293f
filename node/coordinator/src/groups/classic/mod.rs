//! Groups of the classic protocol: all members join a generation, and their leader assigns.
//!
//! A group is stored only when it has an assignment, or is empty. A rebalance that a change of
//! coordinator cuts short has handed out nothing, and starts again.

mod join;
mod member;
mod rebalance;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

pub(super) use join::Applicant;
pub(super) use member::Terms;
use member::{MEMBER_BYTES, Member};
use millrace_wire::stored::{ClassicGroupValue, ClassicMemberValue, ConsumerSubscription, Stored};
use millrace_wire::{ErrorCode, Str};

use super::group::CONSUMER;
use super::{Change, Turn};

/// The most that a group's members may bring in metadata, and its leader in assignments.
const GROUP_BYTES_MAX: usize = 16 << 20;
/// An id that was handed out, at its longest.
const INVITATION_BYTES: usize = 128 + crate::ID_BYTES_MAX / 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Empty,
    /// Members are joining. A new group waits for more of them until `gathering`.
    Joining {
        deadline: Instant,
        gathering: Option<Instant>,
    },
    /// The leader is assigning.
    Syncing,
    Stable,
}

impl Phase {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Joining { .. } => "PreparingRebalance",
            Self::Syncing => "CompletingRebalance",
            Self::Stable => "Stable",
        }
    }
}

#[derive(Default)]
pub(super) struct ClassicGroup {
    pub(super) phase: Phase,
    pub(super) generation: i32,
    pub(super) protocol_type: Str,
    pub(super) protocol: Option<Str>,
    leader: Option<Str>,
    pub(super) members: BTreeMap<Str, Member>,
    /// The member of each instance id.
    instances: BTreeMap<Str, Str>,
    /// Ids that were handed out to join with, and when they lapse.
    pub(super) invited: BTreeMap<Str, Instant>,
    /// What the log says.
    pub(super) stored: Option<ClassicGroupValue>,
}

impl ClassicGroup {
    pub(super) fn restore(stored: ClassicGroupValue, now: Instant) -> Self {
        let protocol = stored.protocol.clone().unwrap_or_default();
        let members = stored.members.iter();
        Self {
            phase: if stored.members.is_empty() { Phase::Empty } else { Phase::Stable },
            generation: stored.generation,
            protocol_type: stored.protocol_type.clone(),
            protocol: stored.protocol.clone(),
            leader: stored.leader.clone(),
            members: members
                .clone()
                .map(|it| (it.member_id.clone(), Member::restore(it, &protocol, now)))
                .collect(),
            instances: members
                .filter_map(|it| Some((it.instance_id.clone()?, it.member_id.clone())))
                .collect(),
            invited: BTreeMap::new(),
            stored: Some(stored),
        }
    }

    fn store(&mut self, turn: &mut Turn<'_>) {
        let protocol = self.protocol.clone().unwrap_or_default();
        self.stored = Some(ClassicGroupValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            state_timestamp: turn.now.unix_ms,
            members: self
                .members
                .iter()
                .map(|(id, member)| member.to_value(id, &protocol))
                .collect(),
        });
        turn.log(&Change::Classic(self.stored.clone()));
    }

    pub(super) fn is_void(&self) -> bool {
        self.stored.is_none() && self.members.is_empty() && self.invited.is_empty()
    }

    pub(super) fn size_bytes(&self) -> usize {
        let members = self.members.values().map(|it| it.terms.size_bytes() + it.assignment.len());
        // A stable group shares its memory with what is stored.
        let stored = self.stored.iter().filter(|_| self.phase != Phase::Stable);
        let former = |it: &ClassicMemberValue| {
            MEMBER_BYTES + it.client_id.len() + it.subscription.len() + it.assignment.len()
        };
        let former = stored.flat_map(|it| &it.members).map(former);
        members.chain(former).sum::<usize>()
            + self.invited.len() * INVITATION_BYTES
            + self.protocol_type.len()
    }

    pub(super) fn resume(&mut self, now: Instant) {
        self.members.values_mut().for_each(|member| member.heard = now);
    }

    pub(super) fn subscribed(&self) -> Option<BTreeSet<Str>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let metadata = &member
                .terms
                .protocols
                .first()
                .filter(|_| self.protocol_type == CONSUMER)?
                .metadata;
            topics.extend(ConsumerSubscription::from_bytes(metadata).ok()?.topics);
        }
        Some(topics)
    }

    /// A request with an instance id must come from the member that has it now.
    fn member(&mut self, id: &Str, instance: Option<&Str>) -> Result<&mut Member, ErrorCode> {
        match instance.map(|instance| self.instances.get(instance)) {
            Some(None) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(Some(holder)) if holder != id => Err(ErrorCode::FENCED_INSTANCE_ID),
            _ => self.members.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    /// As `member`, for a request that names its generation. It counts as a sign of life.
    fn current_member(
        &mut self,
        id: &Str,
        instance: Option<&Str>,
        generation: i32,
        now: Instant,
    ) -> Result<&mut Member, ErrorCode> {
        let is_current = generation == self.generation;
        let member = self.member(id, instance)?;
        if !is_current {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        member.heard = now;
        Ok(member)
    }

    fn insert(&mut self, id: Str, member: Member) {
        self.instances
            .extend(member.terms.instance_id.clone().map(|instance| (instance, id.clone())));
        self.leader.get_or_insert_with(|| id.clone());
        self.members.insert(id, member);
    }

    /// Answers whatever the member is waiting for with `code`.
    fn remove(&mut self, turn: &mut Turn<'_>, id: &Str, code: ErrorCode) -> Option<Member> {
        let mut member = self.members.remove(id)?;
        member.turn_away(turn, id, code);
        member.terms.instance_id.as_ref().inspect(|&instance| _ = self.instances.remove(instance));
        self.leader.take_if(|leader| leader == id);
        Some(member)
    }
}

/// False if a consumer has changed its subscription. Other protocols' metadata cannot be judged.
fn same_topics(protocol_type: &Str, before: &Terms, after: &Terms) -> bool {
    let topics = |terms: &Terms| {
        let subscription =
            ConsumerSubscription::from_bytes(&terms.protocols.first()?.metadata).ok()?;
        Some(BTreeSet::from_iter(subscription.topics))
    };
    *protocol_type != CONSUMER || topics(before) == topics(after)
}
