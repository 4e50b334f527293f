//! ConsumerGroupHeartbeat: joining, subscribing, acknowledging and leaving, all in one request.

use std::time::Duration;

use millrace_metadata::topic_name::NAME_BYTES_MAX;
use millrace_wire::messages::consumer_group_heartbeat::{
    Assignment, ConsumerGroupHeartbeatRequest as Request,
    ConsumerGroupHeartbeatResponse as Response, TopicPartitions,
};
use millrace_wire::stored::{SubscriptionValue, TargetValue};
use millrace_wire::{ErrorCode, Str};

use super::member::AWAY;
use super::{ConsumerGroup, Current, Progress};
use crate::groups::partitions::{self, Partitions};
use crate::groups::{Caller, Change, Settings, Turn};
use crate::{Full, ID_BYTES_MAX, Pattern};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A member that waits for partitions asks this often, so that they are not left unread for long.
const WAITING_HEARTBEAT: Duration = Duration::from_millis(250);
pub(super) const SUBSCRIBED_BYTES_MAX: usize = 4 << 20;
/// librdkafka names only its topics if it subscribes again in the middle of a rebalance, and would
/// not survive a refusal. This is every client's default.
const DEFAULT_REBALANCE_TIMEOUT_MS: i32 = 300_000;

pub(in crate::groups) enum Denial {
    Error(ErrorCode, String),
    Overtaken,
}

impl From<Full> for Denial {
    fn from(full: Full) -> Self {
        Self::Error(ErrorCode::GROUP_MAX_SIZE_REACHED, full.to_string())
    }
}

fn deny<T>(code: ErrorCode, why: impl Into<String>) -> Result<T, Denial> {
    Err(Denial::Error(code, why.into()))
}

/// Checks what can be told without the group.
pub(in crate::groups) fn check_heartbeat(
    settings: &Settings,
    version: i16,
    request: &Request,
) -> Result<(), Denial> {
    let joins = request.member_epoch == JOINING;
    let is_blank = |text: &Option<Str>| text.as_ref().is_some_and(|text| text.trim().is_empty());
    let ids = [&request.member_id].into_iter().chain(&request.instance_id).chain(&request.rack_id);
    let names = request.subscribed_topic_names.iter().flatten();
    let faults = [
        (
            request.member_id.trim().is_empty() && (version > 0 || !joins),
            "MemberId cannot be empty",
        ),
        (is_blank(&request.instance_id), "InstanceId cannot be empty"),
        (is_blank(&request.rack_id), "RackId cannot be empty"),
        (ids.map(|id| id.len()).max() > Some(ID_BYTES_MAX), "an id has at most 1024 bytes"),
        (
            names.map(|it| it.len()).sum::<usize>() > SUBSCRIBED_BYTES_MAX,
            "the topics' names have over 4 MiB",
        ),
        (request.member_epoch < AWAY, "MemberEpoch is invalid"),
        (
            request.member_epoch == AWAY && request.instance_id.is_none(),
            "only a static member can leave with epoch -2",
        ),
        (
            joins && request.topic_partitions.as_ref().is_some_and(|it| !it.is_empty()),
            "TopicPartitions must be empty when joining",
        ),
        (
            joins
                && request.subscribed_topic_names.is_none()
                && request.subscribed_topic_regex.is_none(),
            "the first heartbeat needs SubscribedTopicNames or SubscribedTopicRegex",
        ),
    ];
    if let Some((_, why)) = faults.iter().find(|(is_at_fault, _)| *is_at_fault) {
        return deny(ErrorCode::INVALID_REQUEST, *why);
    }
    let known: Vec<_> = settings.assignors.iter().map(|assignor| assignor.name()).collect();
    if let Some(name) = request.server_assignor.as_deref().filter(|name| !known.contains(name)) {
        let why = format!(
            "ServerAssignor {name:.100} is not supported. Supported assignors: {}.",
            known.join(", ")
        );
        return deny(ErrorCode::UNSUPPORTED_ASSIGNOR, why);
    }
    match request.subscribed_topic_regex.as_deref().map(Pattern::new) {
        Some(Err(error)) => deny(ErrorCode::INVALID_REGULAR_EXPRESSION, error.to_string()),
        _ => Ok(()),
    }
}

/// Sorted, and without the names that no topic can have.
pub(super) fn tidy(names: &[Str]) -> Vec<Str> {
    let mut names: Vec<_> =
        names.iter().filter(|it| it.len() <= NAME_BYTES_MAX).map(Str::detached).collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl ConsumerGroup {
    pub(in crate::groups) fn heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        caller: &Caller,
        request: &Request,
    ) -> Result<Response, Denial> {
        let epoch = request.member_epoch;
        let id = match &request.member_id {
            id if id.is_empty() => turn.new_id().to_string().into(),
            id => id.detached(),
        };
        let owned = request.topic_partitions.as_deref().or((epoch == JOINING).then_some(&[]));
        let owned: Option<Partitions> = owned.map(|topics| {
            topics.iter().flat_map(|it| partitions::of_topic(it.topic_id, &it.partitions)).collect()
        });
        let replaced = self.check_sender(turn.settings, &id, request, owned.as_ref())?;
        // What the member said that it owned back then would free partitions that it has got since.
        if (owned.is_some() || epoch < 0)
            && self.members.get(&id).is_some_and(|it| caller.connection < it.connection)
        {
            return Err(Denial::Overtaken);
        }
        let mut response =
            Response { member_id: Some(id.clone()), member_epoch: epoch, ..Default::default() };
        match epoch {
            LEAVING => self.remove(turn, &id),
            AWAY => self.step_out(turn, &id),
            _ => {
                let asked = self.subscription(replaced.as_ref().unwrap_or(&id), caller, request);
                self.admit(turn, (&id, replaced.as_ref()), &asked)?;
                if let Some(old) = replaced {
                    self.take_over(turn, &old, &id);
                }
                let before = self.members.get(&id).map(|member| member.current.assigned.clone());
                self.topics.offer_viewer(&id, &caller.subject, |it| self.members.contains_key(it));
                self.subscribe(turn, &id, asked);
                self.reconcile(turn, &id, owned.as_ref(), epoch);
                let member = self.members.get_mut(&id).expect("it has subscribed");
                member.heard = turn.now.instant;
                member.connection = member.connection.max(caller.connection);

                let current = &member.current;
                let mut interval = turn.settings.heartbeat_of(turn.image, &turn.group);
                if current.progress == Progress::Waiting {
                    interval = interval.min(WAITING_HEARTBEAT);
                }
                (response.member_epoch, response.heartbeat_interval_ms) =
                    (current.epoch, interval.as_millis() as i32);
                // A client says everything again after an error, in which an answer may have been lost.
                let is_full =
                    epoch == JOINING || request.rebalance_timeout_ms != -1 && owned.is_some();
                if is_full || before.as_ref() != Some(&current.assigned) {
                    let topics = partitions::by_topic(&current.assigned);
                    let topics = topics
                        .map(|(topic_id, partitions)| TopicPartitions { topic_id, partitions });
                    response.assignment = Some(Assignment { topic_partitions: topics.collect() });
                }
            }
        }
        Ok(response)
    }

    /// Returns the member that the sender takes the place of.
    fn check_sender(
        &self,
        settings: &Settings,
        id: &Str,
        request: &Request,
        owned: Option<&Partitions>,
    ) -> Result<Option<Str>, Denial> {
        let epoch = request.member_epoch;
        let holder =
            request.instance_id.as_ref().map(|instance| (instance, self.instances.get(instance)));
        let member = self.members.get(id);
        match (holder, member) {
            (Some((instance, Some(holder))), _) if epoch == JOINING => {
                let old = &self.members[holder];
                if holder == id
                    || member.is_none() && (old.current.epoch == AWAY || old.is_classic())
                {
                    return Ok(Some(holder.clone()));
                }
                deny(
                    ErrorCode::UNRELEASED_INSTANCE_ID,
                    format!("the instance id {instance} belongs to the member {holder}"),
                )
            }
            (Some((instance, Some(holder))), _) if holder != id => deny(
                ErrorCode::FENCED_INSTANCE_ID,
                format!("the member {holder} has taken over the instance id {instance}"),
            ),
            (_, None)
                if epoch == JOINING && self.members.len() >= settings.consumer_members_max =>
            {
                let why = format!(
                    "the group has reached its limit of {} members",
                    settings.consumer_members_max
                );
                deny(ErrorCode::GROUP_MAX_SIZE_REACHED, why)
            }
            (_, None) if epoch == JOINING => Ok(None),
            (Some((_, None)), _) | (_, None) => {
                deny(ErrorCode::UNKNOWN_MEMBER_ID, format!("the group has no member {id}"))
            }
            (_, Some(member)) => {
                let current = &member.current;
                // The member may have missed the answer that gave it its epoch.
                let lags = epoch == current.previous_epoch
                    && current.epoch != AWAY
                    && owned.is_some_and(|owned| owned.iter().all(|it| current.holds(it)));
                if epoch <= JOINING || epoch == current.epoch || lags {
                    return Ok(None);
                }
                let why = format!(
                    "the member has epoch {epoch}, not {}, and must give up its partitions and rejoin",
                    current.epoch
                );
                deny(ErrorCode::FENCED_MEMBER_EPOCH, why)
            }
        }
    }

    /// What a request leaves out has not changed.
    fn subscription(&self, id: &Str, caller: &Caller, request: &Request) -> SubscriptionValue {
        let mut it =
            self.members.get(id).map(|member| member.subscription.clone()).unwrap_or_default();
        if request.member_epoch == JOINING {
            (it.topics, it.regex, it.assignor) = Default::default();
            it.rebalance_timeout_ms = DEFAULT_REBALANCE_TIMEOUT_MS;
        }
        let update = |field: &mut Option<Str>, new: &Option<Str>| {
            if let Some(new) = new {
                *field = (!new.is_empty()).then(|| new.detached());
            }
        };
        update(&mut it.instance_id, &request.instance_id);
        update(&mut it.rack_id, &request.rack_id);
        update(&mut it.regex, &request.subscribed_topic_regex);
        update(&mut it.assignor, &request.server_assignor);
        if let Some(names) = &request.subscribed_topic_names {
            it.topics = tidy(names);
        }
        if request.rebalance_timeout_ms != -1 {
            it.rebalance_timeout_ms = request.rebalance_timeout_ms;
        }
        SubscriptionValue {
            client_id: caller.client_id.detached(),
            client_host: caller.host.clone(),
            classic: None,
            ..it
        }
    }

    /// Adds the member if it is new, and brings the targets up to date.
    pub(super) fn subscribe(&mut self, turn: &mut Turn<'_>, id: &Str, new: SubscriptionValue) {
        let old = self.members.get(id).map(|member| &member.subscription);
        let resubscribed = old.is_none_or(|old| {
            (&old.topics, &old.regex, &old.assignor) != (&new.topics, &new.regex, &new.assignor)
        });
        if old != Some(&new) {
            self.write(turn, Change::Subscription(id.clone(), Some(new)));
        }
        self.retarget(turn, resubscribed);
    }

    /// The member holds on to its assignment, but is reading none of it.
    fn step_out(&mut self, turn: &mut Turn<'_>, id: &Str) {
        let member = self.members.get_mut(id).expect("the caller found it");
        (member.heard, member.due) = (turn.now.instant, None);
        let assigned = member.current.assigned.clone();
        let current = Current { epoch: AWAY, assigned, ..Current::default() };
        self.write(turn, Change::Current(id.clone(), Some(current.to_value())));
    }

    /// A static member has come back under a new id. Nobody else need notice.
    pub(super) fn take_over(&mut self, turn: &mut Turn<'_>, old: &Str, id: &Str) {
        let member = &self.members[old];
        let (subscription, assigned) =
            (member.subscription.clone(), member.current.assigned.clone());
        let target = TargetValue { partitions: partitions::to_ids(self.target(old)) };
        let current = Current { assigned, ..Current::default() };
        let arrival = [
            Change::Subscription(id.clone(), Some(subscription)),
            Change::Target(id.clone(), Some(target)),
            Change::Current(id.clone(), Some(current.to_value())),
        ];
        Self::removal(old).into_iter().chain(arrival).for_each(|change| self.write(turn, change));
    }
}
