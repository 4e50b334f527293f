//! Members of a consumer group that still speak the classic protocol. None of them leads: each
//! join is a heartbeat, and its generation is the member's epoch.

use bytes::Bytes;
use millrace_metadata::Image;
use millrace_wire::messages::heartbeat::HeartbeatRequest;
use millrace_wire::messages::join_group::JoinGroupResponse;
use millrace_wire::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use millrace_wire::stored::{
    ClassicTerms, ConsumerAssignment, ConsumerSubscription, Protocol, Stored, SubscriptionValue,
    leading_number,
};
use millrace_wire::{ErrorCode, Str};

use super::heartbeat::{SUBSCRIBED_BYTES_MAX, tidy};
use super::{ConsumerGroup, Member, Progress};
use crate::groups::Turn;
use crate::groups::classic::{Applicant, Terms};
use crate::groups::group::CONSUMER;
use crate::groups::partitions::{self, Partitions};

/// A classic consumer's subscription, and the partitions that it owns.
pub(in crate::groups) fn read_classic(
    terms: &Terms,
    image: &Image,
) -> Option<(SubscriptionValue, Partitions)> {
    let told = ConsumerSubscription::from_bytes(&terms.protocols.first()?.metadata).ok()?;
    let subscription = SubscriptionValue {
        instance_id: terms.instance_id.clone(),
        rack_id: told.rack_id.filter(|rack| !rack.is_empty()),
        client_id: terms.client_id.clone(),
        client_host: terms.client_host.clone(),
        topics: tidy(&told.topics),
        regex: None,
        rebalance_timeout_ms: terms.rebalance_timeout_ms,
        assignor: None,
        classic: Some(ClassicTerms {
            session_timeout_ms: terms.session_timeout_ms,
            protocols: terms.protocols.clone(),
        }),
    };
    Some((subscription, partitions::from_names(&told.owned, image)))
}

impl Member {
    fn classic_protocol(&self) -> Option<&Protocol> {
        self.subscription.classic.as_ref()?.protocols.first()
    }

    /// In the version that the member subscribed in.
    pub(in crate::groups) fn classic_assignment(&self, image: &Image) -> Bytes {
        let version = self.classic_protocol().and_then(|it| leading_number(&it.metadata).ok());
        let partitions = partitions::to_names(&self.current.assigned, image);
        let assignment = ConsumerAssignment { partitions, user_data: None };
        assignment.to_bytes_at(version.unwrap_or(0).min(ConsumerAssignment::KNOWN)).into()
    }
}

impl ConsumerGroup {
    pub(in crate::groups) fn all_classic_offer(&self, name: &Str, except: Option<&Str>) -> bool {
        let others = self.members.iter().filter(|(id, _)| Some(*id) != except);
        others
            .filter_map(|(_, it)| it.subscription.classic.as_ref())
            .all(|it| it.protocols.iter().any(|it| it.name == *name))
    }

    pub(in crate::groups) fn classic_join(
        &mut self,
        turn: &mut Turn<'_>,
        applicant: Applicant,
    ) -> Result<JoinGroupResponse, ErrorCode> {
        if self.members.is_empty() {
            return Err(ErrorCode::UNKNOWN_MEMBER_ID);
        }
        let terms = &applicant.terms;
        let holder =
            terms.instance_id.as_ref().and_then(|instance| self.instances.get(instance)).cloned();
        let known = match &applicant.id {
            Some(id) if terms.instance_id.is_some() || self.members.contains_key(id) => self
                .classic_member(id, terms.instance_id.as_ref(), None)
                .map(|_| Some(id.clone()))?,
            _ => holder,
        };
        let bytes: usize = terms.protocols.iter().map(|it| it.metadata.len()).sum();
        if bytes > SUBSCRIBED_BYTES_MAX
            || known.is_none() && self.members.len() >= turn.settings.consumer_members_max
        {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        let fits = applicant.protocol_type == CONSUMER
            && (turn.settings.upgrades || turn.settings.downgrades)
            && terms.protocols.iter().any(|it| self.all_classic_offer(&it.name, known.as_ref()));
        let read = read_classic(terms, turn.image).filter(|_| fits);
        let (subscription, owned) = read.ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        let id = applicant.id.clone().unwrap_or_else(|| applicant.new_id(turn));
        if applicant.needs_invitation() {
            let error_code = ErrorCode::MEMBER_ID_REQUIRED;
            return Ok(JoinGroupResponse {
                error_code,
                member_id: id,
                protocol_name: None,
                ..Default::default()
            });
        }
        self.admit(turn, (&id, known.as_ref()), &subscription)
            .map_err(|_| ErrorCode::GROUP_MAX_SIZE_REACHED)?;
        if let Some(old) = known.filter(|old| *old != id) {
            self.take_over(turn, &old, &id);
        }
        self.subscribe(turn, &id, subscription);
        self.reconcile(turn, &id, Some(&owned), self.members[&id].current.epoch);
        let member = self.members.get_mut(&id).expect("it has subscribed");
        (member.heard, member.due) = (turn.now.instant, None);
        member.start_rebalance(turn.now.instant);
        Ok(JoinGroupResponse {
            generation_id: member.current.epoch,
            protocol_type: Some(CONSUMER),
            protocol_name: member.classic_protocol().map(|it| it.name.clone()),
            member_id: id,
            ..Default::default()
        })
    }

    pub(in crate::groups) fn classic_sync(
        &mut self,
        turn: &Turn<'_>,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let member = self.classic_member(
            &request.member_id,
            request.group_instance_id.as_ref(),
            Some(request.generation_id),
        )?;
        let protocol_name = member.classic_protocol().map(|it| it.name.clone());
        if request.protocol_type.as_ref().is_some_and(|it| *it != CONSUMER)
            || request.protocol_name.is_some() && request.protocol_name != protocol_name
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        (member.heard, member.due) = (turn.now.instant, None);
        let assignment = member.classic_assignment(turn.image);
        Ok(SyncGroupResponse {
            protocol_type: Some(CONSUMER),
            protocol_name,
            assignment,
            ..Default::default()
        })
    }

    pub(in crate::groups) fn classic_heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let id = &request.member_id;
        self.classic_member(id, request.group_instance_id.as_ref(), Some(request.generation_id))?
            .heard = turn.now.instant;
        self.retarget(turn, false);
        let current = &self.members[id].current;
        let must_rejoin = match current.progress {
            _ if current.epoch < self.epoch => true,
            Progress::Settled => false,
            Progress::Revoking => true,
            Progress::Waiting => self
                .target(id)
                .difference(&current.assigned)
                .all(|it| !self.owners.contains_key(it)),
        };
        if !must_rejoin {
            return Ok(());
        }
        self.members.get_mut(id).expect("it was just found").start_rebalance(turn.now.instant);
        Err(ErrorCode::REBALANCE_IN_PROGRESS)
    }

    /// An administrator removes members of either protocol this way, and may name only the instance.
    pub(in crate::groups) fn classic_leave(
        &mut self,
        turn: &mut Turn<'_>,
        id: &Str,
        instance: Option<&Str>,
    ) -> Result<(), ErrorCode> {
        let id = match instance.map(|instance| self.instances.get(instance)) {
            Some(Some(holder)) if holder == id || id.is_empty() => holder.clone(),
            Some(Some(_)) => return Err(ErrorCode::FENCED_INSTANCE_ID),
            None if self.members.contains_key(id) => id.clone(),
            _ => return Err(ErrorCode::UNKNOWN_MEMBER_ID),
        };
        self.remove(turn, &id);
        Ok(())
    }

    fn classic_member(
        &mut self,
        id: &Str,
        instance: Option<&Str>,
        generation: Option<i32>,
    ) -> Result<&mut Member, ErrorCode> {
        match instance.map(|instance| self.instances.get(instance)) {
            Some(None) => return Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(Some(holder)) if holder != id => return Err(ErrorCode::FENCED_INSTANCE_ID),
            _ => {}
        }
        let member = self
            .members
            .get_mut(id)
            .filter(|it| it.is_classic())
            .ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if generation.is_some_and(|generation| generation != member.current.epoch) {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        Ok(member)
    }
}
