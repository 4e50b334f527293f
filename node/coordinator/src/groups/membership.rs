//! The requests of members: checks each, and takes it to the kind of group that it finds.

use millrace_wire::ErrorCode;
use millrace_wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use millrace_wire::messages::heartbeat::HeartbeatRequest;
use millrace_wire::messages::join_group::JoinGroupRequest;
use millrace_wire::messages::leave_group::{LeaveGroupRequest, MemberIdentity, MemberResponse};
use millrace_wire::messages::sync_group::SyncGroupRequest;

use super::classic::Applicant;
use super::consumer::{Denial, check_heartbeat};
use super::{Caller, Deferred, Groups, Kind, Ticket, Turn};
use crate::Overtaken;

impl Groups {
    pub fn join(
        &mut self,
        turn: &mut Turn<'_>,
        caller: &Caller,
        ticket: Ticket,
        request: &JoinGroupRequest,
    ) {
        let joined = Applicant::parse(turn.settings, caller, request).and_then(|applicant| {
            self.with_members(&request.group_id, turn, |group, turn| {
                if group.consumer().is_some() && !group.has_members() && applicant.id.is_none() {
                    group.dissolve(turn);
                }
                match &mut group.kind {
                    Kind::Classic(classic) => classic.join(turn, ticket, applicant),
                    Kind::Consumer(consumer) => {
                        let response = consumer.classic_join(turn, applicant)?;
                        turn.replies.push((ticket, Deferred::Joined(response)));
                        Ok(())
                    }
                }
            })
        });
        if let Err(code) = joined {
            turn.refuse_join(ticket, &request.member_id, code);
        }
    }

    pub fn sync(&mut self, turn: &mut Turn<'_>, ticket: Ticket, request: &SyncGroupRequest) {
        let synced =
            self.with_members(&request.group_id, turn, |group, turn| match &mut group.kind {
                Kind::Classic(classic) => classic.sync(turn, ticket, request),
                Kind::Consumer(consumer) => {
                    let response = consumer.classic_sync(turn, request)?;
                    turn.replies.push((ticket, Deferred::Synced(response)));
                    Ok(())
                }
            });
        if let Err(code) = synced {
            turn.refuse_sync(ticket, code);
        }
    }

    /// Whether [`Groups::heartbeat`] never writes for this group.
    pub fn is_classic(&self, id: &str) -> bool {
        self.groups.get(id).is_none_or(|group| group.consumer().is_none())
    }

    pub fn heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        // It only puts deadlines off, and an alarm that rings early does no harm.
        if let Some(Kind::Classic(classic)) =
            self.groups.get_mut(&request.group_id).map(|it| &mut it.kind)
        {
            return classic.heartbeat(turn.now.instant, request);
        }
        self.with_members(&request.group_id, turn, |group, turn| match &mut group.kind {
            Kind::Classic(_) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Kind::Consumer(consumer) => consumer.classic_heartbeat(turn, request),
        })
    }

    /// The members leave, or an administrator removes them.
    pub fn leave(
        &mut self,
        turn: &mut Turn<'_>,
        request: &LeaveGroupRequest,
    ) -> Vec<MemberResponse> {
        self.with_members(&request.group_id, turn, |group, turn| {
            let leave = |MemberIdentity { member_id, group_instance_id, .. }: &MemberIdentity| {
                let instance = group_instance_id.as_ref();
                let left = match &mut group.kind {
                    Kind::Classic(classic) => classic.leave(turn, member_id, instance),
                    Kind::Consumer(consumer) => consumer.classic_leave(turn, member_id, instance),
                };
                MemberResponse {
                    member_id: member_id.clone(),
                    group_instance_id: group_instance_id.clone(),
                    error_code: left.err().unwrap_or(ErrorCode::NONE),
                }
            };
            request.members.iter().map(leave).collect()
        })
    }

    pub fn consumer_heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        caller: &Caller,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, Overtaken> {
        let answered = check_heartbeat(turn.settings, caller.version, request).and_then(|()| {
            self.with_members(&request.group_id, turn, |group, turn| {
                let joins = request.member_epoch == 0;
                let answer = group.as_consumer(turn, joins)?.heartbeat(turn, caller, request);
                if turn.is_new && answer.is_err() {
                    group.kind = Kind::default();
                }
                answer
            })
        });
        answered.or_else(|denial| match denial {
            Denial::Overtaken => Err(Overtaken),
            Denial::Error(error_code, message) => Ok(ConsumerGroupHeartbeatResponse {
                error_code,
                error_message: Some(message.into()),
                ..Default::default()
            }),
        })
    }
}
