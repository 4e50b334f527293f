//! A process as group coordinator.

use millrace_coordinator::groups::{Caller, Commit, Deferred, Groups, Ticket, Turn};
use millrace_coordinator::transactions::Producer;
use millrace_wire::ErrorCode;
use millrace_wire::stored::{ConsumerAssignment, Stored};

use super::audit::Fact;
use super::shard::Effect;
use super::{Ask, Request, Response, group_settings};
use crate::broker::Process;
use crate::disk::Disk;
use crate::world::Around;

/// The newest of JoinGroup and OffsetCommit. For ConsumerGroupHeartbeat, any but 0 will do.
const VERSION: i16 = 9;

impl Process {
    /// `None` if this is not the coordinator, or if the operation `writes` and nothing can commit.
    pub(crate) fn group_turn<T>(
        &mut self,
        writes: bool,
        producer: Option<Producer>,
        disk: &mut Disk,
        around: &mut Around<'_>,
        act: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T,
    ) -> Option<T> {
        let partition = self
            .shards
            .groups
            .as_ref()
            .map(|it| it.partition)
            .filter(|&it| !writes || self.can_commit(it))?;
        let (image, settings) = (self.seen.1.clone(), group_settings());
        let mut turn = Turn::new(around.now(), &image, &settings, around.network.rng.u64(..));
        let result = act(&mut self.shards.groups.as_mut()?.rules, &mut turn);
        if !turn.entries.is_empty() {
            self.append_entries(partition, turn.entries, producer, disk, around);
        }
        for (ticket, reply) in turn.replies {
            let (_, member) = self
                .shards
                .tickets
                .extract_if(.., |(it, _)| *it == ticket)
                .next()
                .expect("a ticket is answered once");
            if let Deferred::Synced(synced) = &reply
                && let Ok(assignment) = ConsumerAssignment::from_bytes(&synced.assignment)
            {
                let partitions =
                    assignment.partitions.into_iter().flat_map(|topic| topic.partitions).collect();
                self.hold(partition, Effect::Record(Fact::Granted { member, partitions }));
            }
            self.answer(partition, ticket.0, Response::Deferred(reply));
        }
        Some(result)
    }

    pub(super) fn serve_member(
        &mut self,
        ask: &Ask,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) -> Result<(), ErrorCode> {
        let partition =
            self.shards.groups.as_ref().map(|it| it.partition).filter(|&it| self.can_commit(it));
        let partition = partition.ok_or(ErrorCode::NOT_COORDINATOR)?;
        let (caller, ticket) = (
            Caller { connection: ask.connection, version: VERSION, ..Caller::default() },
            Ticket(ask.number),
        );
        match &ask.request {
            Request::Join(request) => self.shards.tickets.push((ticket, request.member_id.clone())),
            Request::Sync(request) => self.shards.tickets.push((ticket, request.member_id.clone())),
            Request::Commit(commit) => return self.commit_offsets(ask, commit, None, disk, around),
            _ => {}
        }
        let response =
            self.group_turn(true, None, disk, around, |groups, turn| match &ask.request {
                Request::Join(request) => {
                    groups.join(turn, &caller, ticket, request);
                    None
                }
                Request::Sync(request) => {
                    groups.sync(turn, ticket, request);
                    None
                }
                Request::Heartbeat(request) => Some(
                    groups
                        .heartbeat(turn, request)
                        .map_or_else(Response::Failed, |()| Response::Done),
                ),
                Request::ConsumerHeartbeat(request) => {
                    Some(match groups.consumer_heartbeat(turn, &caller, request) {
                        Ok(response) if response.error_code.is_error() => {
                            Response::Failed(response.error_code)
                        }
                        Ok(response) => Response::ConsumerHeartbeat(response),
                        Err(_) => Response::Closed,
                    })
                }
                _ => unreachable!("the rest is not for members"),
            });
        let Some(response) = response.flatten() else { return Ok(()) };
        if let Response::ConsumerHeartbeat(response) = &response
            && let (Some(member), Some(assignment)) =
                (response.member_id.clone(), &response.assignment)
        {
            let partitions = assignment
                .topic_partitions
                .iter()
                .flat_map(|topic| topic.partitions.clone())
                .collect();
            self.hold(partition, Effect::Record(Fact::Granted { member, partitions }));
        }
        self.answer(partition, ask.number, response);
        Ok(())
    }

    pub(super) fn commit_offsets(
        &mut self,
        ask: &Ask,
        commit: &Commit,
        producer: Option<Producer>,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) -> Result<(), ErrorCode> {
        let caller = Caller { connection: ask.connection, version: VERSION, ..Caller::default() };
        let outcome = self.group_turn(true, producer, disk, around, |groups, turn| {
            groups.commit(turn, &caller, commit)
        });
        let outcome = outcome.ok_or(ErrorCode::NOT_COORDINATOR)?;
        let partition = self.shards.groups.as_ref().expect("it has just taken a turn").partition;
        let response = match outcome.map(|topics| topics[0].partitions[0].error_code) {
            Ok(ErrorCode::NONE) => Response::Done,
            Ok(code) => Response::Failed(code),
            Err(_) => {
                around.tally.late_requests_refused += 1;
                Response::Closed
            }
        };
        for asked in commit.topics[0]
            .partitions
            .iter()
            .filter(|_| producer.is_none() && matches!(response, Response::Done))
        {
            let (member, index, offset) =
                (commit.member.clone(), asked.partition_index, asked.committed_offset);
            self.hold(partition, Effect::Record(Fact::Committed { member, index, offset }));
        }
        self.answer(partition, ask.number, response);
        Ok(())
    }
}
