//! JoinGroup and LeaveGroup: who gets in, and whether that takes a rebalance.

use bytes::Bytes;
use millrace_wire::messages::join_group::{JoinGroupRequest, JoinGroupResponse, RequestProtocol};
use millrace_wire::stored::Protocol;
use millrace_wire::{ErrorCode, Str};

use super::{ClassicGroup, GROUP_BYTES_MAX, Member, Phase, Terms};
use crate::ID_BYTES_MAX;
use crate::groups::turn::millis;
use crate::groups::{Caller, Change, Deferred, Settings, Ticket, Turn};

const PROTOCOLS_MAX: usize = 64;
const INVITED_MAX: usize = 10_000;
/// From this version on, a new member first asks for an id, so that a retry makes no second member.
const FIRST_INVITED_VERSION: i16 = 4;
const FIRST_SKIPPING_VERSION: i16 = 9;

/// A JoinGroup request that is well formed, and owns its memory.
pub(in crate::groups) struct Applicant {
    pub(in crate::groups) id: Option<Str>,
    pub(in crate::groups) protocol_type: Str,
    pub(in crate::groups) terms: Terms,
    version: i16,
}

impl Applicant {
    pub(in crate::groups) fn parse(
        settings: &Settings,
        caller: &Caller,
        request: &JoinGroupRequest,
    ) -> Result<Self, ErrorCode> {
        let (session, instance) = (request.session_timeout_ms, request.group_instance_id.as_ref());
        if session < 0 || !settings.classic_session.contains(&millis(session)) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        if request.protocols.len() > PROTOCOLS_MAX
            || instance.into_iter().chain([&request.member_id]).any(|id| id.len() > ID_BYTES_MAX)
        {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let protocol = |it: &RequestProtocol| Protocol {
            name: it.name.detached(),
            metadata: Bytes::copy_from_slice(&it.metadata),
        };
        let terms = Terms {
            instance_id: instance.map(Str::detached),
            client_id: caller.client_id.detached(),
            client_host: caller.host.clone(),
            session_timeout_ms: session,
            rebalance_timeout_ms: if caller.version == 0 {
                session
            } else {
                request.rebalance_timeout_ms
            },
            protocols: request.protocols.iter().map(protocol).collect(),
        };
        let id = (!request.member_id.is_empty()).then(|| request.member_id.detached());
        Ok(Self {
            id,
            protocol_type: request.protocol_type.detached(),
            terms,
            version: caller.version,
        })
    }

    pub(in crate::groups) fn new_id(&self, turn: &mut Turn<'_>) -> Str {
        turn.new_member_id(self.terms.instance_id.as_ref().unwrap_or(&self.terms.client_id))
    }

    pub(in crate::groups) fn needs_invitation(&self) -> bool {
        self.id.is_none()
            && self.terms.instance_id.is_none()
            && self.version >= FIRST_INVITED_VERSION
    }
}

impl ClassicGroup {
    /// Unless it fails, the ticket is answered, now or later.
    pub(in crate::groups) fn join(
        &mut self,
        turn: &mut Turn<'_>,
        ticket: Ticket,
        applicant: Applicant,
    ) -> Result<(), ErrorCode> {
        let instance = applicant.terms.instance_id.as_ref();
        let known = match &applicant.id {
            Some(id) if self.invited.contains_key(id) && instance.is_none() => None,
            Some(id) => self.member(id, instance).map(|_| Some(id.clone()))?,
            None => instance.and_then(|instance| self.instances.get(instance)).cloned(),
        };
        self.check_fit(turn.settings, &applicant, known.as_ref())?;
        let before = known.as_ref().map_or(0, |id| self.members[id].terms.size_bytes());
        let after = applicant.terms.size_bytes() + applicant.protocol_type.len();
        turn.admit(after.saturating_sub(before + self.protocol_type.len()))
            .map_err(|_| ErrorCode::GROUP_MAX_SIZE_REACHED)?;
        if self.members.len() == usize::from(known.is_some()) {
            self.protocol_type = applicant.protocol_type.clone();
        }
        match (applicant.id.clone(), known) {
            (None, Some(old)) => self.replace(turn, ticket, &old, applicant),
            (Some(_), Some(id)) => self.rejoin(turn, ticket, &id, applicant.terms),
            (None, None) if applicant.needs_invitation() => {
                if self.invited.len() >= INVITED_MAX {
                    return Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
                }
                let id = applicant.new_id(turn);
                turn.refuse_join(ticket, &id, ErrorCode::MEMBER_ID_REQUIRED);
                self.invited.insert(id, turn.now.instant + applicant.terms.session());
            }
            (id, None) => {
                let id = id.unwrap_or_else(|| applicant.new_id(turn));
                self.invited.remove(&id);
                let member = Member::new(applicant.terms, Bytes::new(), turn.now.instant);
                self.insert(id, Member { joining: Some(ticket), ..member });
                self.gather(turn);
                self.rebalance(turn);
            }
        }
        Ok(())
    }

    /// `known` is the member that the applicant is, or replaces.
    fn check_fit(
        &self,
        settings: &Settings,
        applicant: &Applicant,
        known: Option<&Str>,
    ) -> Result<(), ErrorCode> {
        let others =
            || self.members.iter().filter(|(id, _)| Some(*id) != known).map(|(_, it)| &it.terms);
        let bytes: usize = others().chain([&applicant.terms]).map(Terms::size_bytes).sum();
        if bytes > GROUP_BYTES_MAX
            || known.is_none() && self.members.len() >= settings.classic_members_max
        {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        let same_type = match others().next() {
            None => !applicant.protocol_type.is_empty(),
            Some(_) => applicant.protocol_type == self.protocol_type,
        };
        let shared = |it: &Protocol| others().all(|other| other.offers(&it.name));
        if same_type && applicant.terms.protocols.iter().any(shared) {
            Ok(())
        } else {
            Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)
        }
    }

    fn rejoin(&mut self, turn: &mut Turn<'_>, ticket: Ticket, id: &Str, terms: Terms) {
        let leads = self.leader.as_ref() == Some(id);
        let member = self.members.get_mut(id).expect("the caller found it");
        member.heard = turn.now.instant;
        // The member lost its answer. But a leader that joins a stable group wants to assign anew.
        let is_retry = member.terms.protocols == terms.protocols
            && (self.phase == Phase::Syncing || self.phase == Phase::Stable && !leads);
        if is_retry {
            return turn.replies.push((ticket, Deferred::Joined(self.welcome(id))));
        }
        member.turn_away(turn, id, ErrorCode::REBALANCE_IN_PROGRESS);
        member.terms = Terms { instance_id: member.terms.instance_id.take(), ..terms };
        member.joining = Some(ticket);
        self.rebalance(turn);
    }

    /// A static member has restarted. It takes its old assignment, and fences its former self.
    fn replace(&mut self, turn: &mut Turn<'_>, ticket: Ticket, old: &Str, applicant: Applicant) {
        let (id, led) = (applicant.new_id(turn), self.leader.as_ref() == Some(old));
        let before =
            self.remove(turn, old, ErrorCode::FENCED_INSTANCE_ID).expect("the caller found it");
        let member = Member::new(applicant.terms, before.assignment, turn.now.instant);
        // Or the next coordinator would fence the new id.
        if let Some(stored) = &mut self.stored
            && let Some(value) = stored.members.iter_mut().find(|it| it.member_id == *old)
        {
            let (assignment, protocol) =
                (value.assignment.clone(), stored.protocol.clone().unwrap_or_default());
            *value = member.to_value(&id, &protocol);
            value.assignment = assignment;
            if stored.leader.as_ref() == Some(old) {
                stored.leader = Some(id.clone());
            }
            turn.log(&Change::Classic(self.stored.clone()));
        }
        let same_topics = super::same_topics(&self.protocol_type, &before.terms, &member.terms);
        self.insert(id.clone(), member);
        if self.phase != Phase::Stable || self.elect_protocol() != self.protocol || !same_topics {
            self.members.get_mut(&id).expect("it was just added").joining = Some(ticket);
            return self.rebalance(turn);
        }
        let welcome = self.welcome(&id);
        let response = match led {
            false => welcome,
            true if applicant.version >= FIRST_SKIPPING_VERSION => {
                JoinGroupResponse { skip_assignment: true, ..welcome }
            }
            // An older client would assign if it knew that it leads.
            true => JoinGroupResponse { leader: old.clone(), members: Vec::new(), ..welcome },
        };
        turn.replies.push((ticket, Deferred::Joined(response)));
    }

    /// An administrator names only the instance.
    pub(in crate::groups) fn leave(
        &mut self,
        turn: &mut Turn<'_>,
        id: &Str,
        instance: Option<&Str>,
    ) -> Result<(), ErrorCode> {
        if self.invited.remove(id).is_some() {
            self.complete_if_ready(turn);
            return Ok(());
        }
        let named =
            instance.filter(|_| id.is_empty()).and_then(|instance| self.instances.get(instance));
        let id = named.unwrap_or(id).clone();
        self.member(&id, instance)?;
        self.remove(turn, &id, ErrorCode::UNKNOWN_MEMBER_ID);
        self.rebalance(turn);
        Ok(())
    }
}
