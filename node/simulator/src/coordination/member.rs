//! A consumer in a group. It commits rising offsets for what it believes that it owns, and comes
//! back from a crash with either protocol.

use std::collections::BTreeSet;
use std::time::Duration;

use millrace_coordinator::groups::{Commit, Deferred};
use millrace_wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, TopicPartitions,
};
use millrace_wire::messages::heartbeat::HeartbeatRequest;
use millrace_wire::messages::join_group::{JoinGroupRequest, JoinGroupResponse, RequestProtocol};
use millrace_wire::messages::offset_commit::{RequestPartition, RequestTopic};
use millrace_wire::messages::sync_group::{RequestAssignment, SyncGroupRequest};
use millrace_wire::stored::{ConsumerAssignment, ConsumerSubscription, PartitionsByName, Stored};
use millrace_wire::{ErrorCode, Str};

use super::session::Session;
use super::{GROUP, Request, Response, SESSION};
use crate::scenario::TOPIC;
use crate::world::Around;

const TIMEOUT_MS: i32 = SESSION.as_millis() as i32;

pub(super) fn offsets(
    indexes: impl IntoIterator<Item = i32>,
    committed_offset: i64,
) -> Vec<RequestTopic> {
    let partition = |partition_index| RequestPartition {
        partition_index,
        committed_offset,
        ..Default::default()
    };
    vec![RequestTopic {
        name: TOPIC.into(),
        partitions: indexes.into_iter().map(partition).collect(),
    }]
}

#[derive(Default)]
enum State {
    #[default]
    Unborn,
    Joining,
    Syncing(Vec<RequestAssignment>),
    Classic,
    Consumer,
}

#[derive(Default)]
pub(super) struct Member {
    session: Session,
    state: State,
    id: Str,
    epoch: i32,
    owned: BTreeSet<i32>,
    is_committing: bool,
    idle_until: Duration,
}

impl Member {
    pub(super) fn tick(&mut self, writing: bool, around: &mut Around<'_>) {
        if self.session.is_waiting(around) || around.network.elapsed < self.idle_until {
            return;
        }
        match around.network.rng.u32(..150) {
            0 if around.faulty => *self = Self::default(),
            // It goes on as if nothing had happened, though its session may have ended.
            1 if around.faulty => {
                return self.idle_until = around.network.elapsed + around.network.span(6000);
            }
            _ => {}
        }
        if let State::Unborn = self.state {
            self.state = State::Joining;
            if around.network.chance(around.scenario.consumer_protocol_percent) {
                (self.state, self.id) =
                    (State::Consumer, format!("m{}", around.contents.next()).into());
            }
        }
        self.is_committing = writing && !self.owned.is_empty() && around.network.chance(50);
        let request = self.next_request(around);
        self.session.ask(request, around);
    }

    fn next_request(&self, around: &mut Around<'_>) -> Request {
        let (member_id, generation_id) = (self.id.clone(), self.epoch);
        match &self.state {
            _ if self.is_committing => {
                let topics = offsets(self.owned.iter().copied(), around.contents.next() as i64);
                Request::Commit(Commit {
                    group: GROUP,
                    member: member_id,
                    epoch: self.epoch,
                    topics,
                    ..Commit::default()
                })
            }
            State::Unborn | State::Joining => {
                let subscription =
                    ConsumerSubscription { topics: vec![TOPIC.into()], ..Default::default() };
                Request::Join(JoinGroupRequest {
                    group_id: GROUP,
                    session_timeout_ms: TIMEOUT_MS,
                    rebalance_timeout_ms: TIMEOUT_MS,
                    member_id,
                    protocol_type: "consumer".into(),
                    protocols: vec![RequestProtocol {
                        name: "any".into(),
                        metadata: subscription.to_bytes().into(),
                    }],
                    ..Default::default()
                })
            }
            State::Syncing(assignments) => {
                let assignments = assignments.clone();
                Request::Sync(SyncGroupRequest {
                    group_id: GROUP,
                    generation_id,
                    member_id,
                    assignments,
                    ..Default::default()
                })
            }
            State::Classic => Request::Heartbeat(HeartbeatRequest {
                group_id: GROUP,
                generation_id,
                member_id,
                ..Default::default()
            }),
            State::Consumer => {
                let topic_id = around
                    .images
                    .last()
                    .and_then(|image| image.topic_id(TOPIC))
                    .unwrap_or_default();
                let owned =
                    TopicPartitions { topic_id, partitions: self.owned.iter().copied().collect() };
                Request::ConsumerHeartbeat(ConsumerGroupHeartbeatRequest {
                    group_id: GROUP,
                    member_id,
                    member_epoch: self.epoch,
                    rebalance_timeout_ms: TIMEOUT_MS,
                    subscribed_topic_names: Some(vec![TOPIC.into()]),
                    topic_partitions: Some(
                        [owned].into_iter().filter(|_| self.epoch > 0).collect(),
                    ),
                    ..Default::default()
                })
            }
        }
    }

    pub(super) fn receive(&mut self, number: u64, response: &Response, around: &mut Around<'_>) {
        if !self.session.takes(number, response) {
            return;
        }
        match response {
            Response::Done => around.tally.offsets_committed += u64::from(self.is_committing),
            Response::Failed(_) if self.is_committing => {}
            &Response::Failed(code) => self.rejoin(code),
            Response::Deferred(Deferred::Joined(joined)) => self.joined(joined, around),
            Response::Deferred(Deferred::Synced(synced)) if synced.error_code.is_error() => {
                self.rejoin(synced.error_code)
            }
            Response::Deferred(Deferred::Synced(synced)) => {
                let assignment =
                    ConsumerAssignment::from_bytes(&synced.assignment).unwrap_or_default();
                self.owned =
                    assignment.partitions.into_iter().flat_map(|topic| topic.partitions).collect();
                self.state = State::Classic;
            }
            Response::ConsumerHeartbeat(answer) => {
                self.epoch = answer.member_epoch;
                if let Some(assignment) = &answer.assignment {
                    self.owned = assignment
                        .topic_partitions
                        .iter()
                        .flat_map(|it| it.partitions.clone())
                        .collect();
                }
            }
            Response::Producer(_) | Response::Closed => {
                unreachable!("a member does not take these")
            }
        }
    }

    fn rejoin(&mut self, code: ErrorCode) {
        self.owned.clear();
        if let State::Consumer = self.state {
            self.epoch = 0;
        } else {
            self.state = State::Joining;
            if code == ErrorCode::UNKNOWN_MEMBER_ID {
                self.id = Str::EMPTY;
            }
        }
    }

    fn joined(&mut self, joined: &JoinGroupResponse, around: &mut Around<'_>) {
        if matches!(joined.error_code, ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED) {
            self.id = joined.member_id.clone();
        }
        if joined.error_code.is_error() {
            return self.rejoin(joined.error_code);
        }
        let mut shares = vec![Vec::new(); joined.members.len()];
        for index in (0..around.scenario.partitions).filter(|_| !joined.members.is_empty()) {
            shares[around.network.rng.usize(..joined.members.len())].push(index);
        }
        let assignments = joined.members.iter().zip(shares).map(|(member, partitions)| {
            let partitions = vec![PartitionsByName { topic: TOPIC.into(), partitions }];
            let assignment = ConsumerAssignment { partitions, user_data: None }.to_bytes().into();
            RequestAssignment { member_id: member.member_id.clone(), assignment }
        });
        (self.epoch, self.state) = (joined.generation_id, State::Syncing(assignments.collect()));
    }
}
