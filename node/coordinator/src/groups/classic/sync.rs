//! What the members of one generation ask for: assignments, news of a rebalance, and commits.

use std::time::Instant;

use bytes::Bytes;
use millrace_wire::ErrorCode;
use millrace_wire::messages::heartbeat::HeartbeatRequest;
use millrace_wire::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};

use super::{ClassicGroup, GROUP_BYTES_MAX, Phase};
use crate::groups::{Commit, Deferred, Ticket, Turn};

impl ClassicGroup {
    /// Unless it fails, the ticket is answered, now or later.
    pub(in crate::groups) fn sync(
        &mut self,
        turn: &mut Turn<'_>,
        ticket: Ticket,
        request: &SyncGroupRequest,
    ) -> Result<(), ErrorCode> {
        let agrees = request.protocol_type.as_ref().is_none_or(|it| *it == self.protocol_type)
            && (request.protocol_name.is_none() || request.protocol_name == self.protocol);
        let phase = self.phase;
        let assigns = phase == Phase::Syncing && self.leader.as_ref() == Some(&request.member_id);
        let (id, instance) = (&request.member_id, request.group_instance_id.as_ref());
        let assigned = self.members.values().take_while(|_| assigns).map(|it| it.assignment.len());
        let bytes_before: usize = assigned.sum();
        let member = self.current_member(id, instance, request.generation_id, turn.now.instant)?;
        if !agrees {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if matches!(phase, Phase::Joining { .. }) {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        let bytes: usize = request.assignments.iter().map(|it| it.assignment.len()).sum();
        if bytes > GROUP_BYTES_MAX
            || assigns && turn.admit(bytes.saturating_sub(bytes_before)).is_err()
        {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        member.refuse_sync(turn, ErrorCode::REBALANCE_IN_PROGRESS);
        (member.syncing, member.sync_due) = (Some(ticket), None);
        if assigns {
            self.members.values_mut().for_each(|member| member.assignment = Bytes::new());
            for given in &request.assignments {
                if let Some(member) = self.members.get_mut(&given.member_id) {
                    member.assignment = Bytes::copy_from_slice(&given.assignment);
                }
            }
            self.phase = Phase::Stable;
            self.store(turn);
        }
        if self.phase == Phase::Stable {
            self.hand_out(turn);
        }
        Ok(())
    }

    fn hand_out(&mut self, turn: &mut Turn<'_>) {
        for member in self.members.values_mut() {
            let Some(ticket) = member.syncing.take() else { continue };
            member.heard = turn.now.instant;
            let response = SyncGroupResponse {
                protocol_type: Some(self.protocol_type.clone()),
                protocol_name: self.protocol.clone(),
                assignment: member.assignment.clone(),
                ..Default::default()
            };
            turn.replies.push((ticket, Deferred::Synced(response)));
        }
    }

    pub(in crate::groups) fn heartbeat(
        &mut self,
        now: Instant,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        self.current_member(
            &request.member_id,
            request.group_instance_id.as_ref(),
            request.generation_id,
            now,
        )?;
        if matches!(self.phase, Phase::Joining { .. }) {
            Err(ErrorCode::REBALANCE_IN_PROGRESS)
        } else {
            Ok(())
        }
    }

    /// Members commit until they have joined again, and not while they wait for their assignment.
    pub(in crate::groups) fn check_commit(
        &mut self,
        now: Instant,
        commit: &Commit,
    ) -> Result<(), ErrorCode> {
        self.current_member(&commit.member, commit.instance.as_ref(), commit.epoch, now)?;
        if self.phase == Phase::Syncing && commit.producer.is_none() {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        Ok(())
    }
}
