//! A consumer in a group of KIP-848's protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use millrace_wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, TopicPartitions,
};
use millrace_wire::{ErrorCode, Str, Uuid};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::{Line, Notice, Subscription};
use crate::cluster::Cluster;
use crate::consumer::Config;
use crate::coordinator::Coordinator;
use crate::group::Identity;
use crate::properties::millis;
use crate::retry::Backoff;
use crate::{Error, TopicPartition};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member that leaves so keeps its partitions for a session.
const AWAY: i32 = -2;
/// How soon to look again for a topic that the coordinator knows and another broker does not yet.
const NAMING_INTERVAL: Duration = Duration::from_millis(100);

type Partitions = BTreeSet<(Uuid, i32)>;

pub(super) struct Member {
    coordinator: Coordinator,
    config: Arc<Config>,
    subscription: Subscription,
    identity: Identity,
    /// What the consumer may be reading.
    owned: Partitions,
    target: Partitions,
    names: BTreeMap<Uuid, Str>,
}

impl Member {
    pub(super) fn new(
        cluster: &Arc<Cluster>,
        config: &Arc<Config>,
        subscription: Subscription,
    ) -> Self {
        let identity = Identity {
            member_id: Uuid::from_random(fastrand::u128(..)).to_string().into(),
            epoch: JOINING,
            instance_id: config.group.instance_id.as_deref().map(Str::from),
            ..Identity::outside(&config.group.id)
        };
        let (owned, target, names) = Default::default();
        Self {
            coordinator: Coordinator::of_group(cluster, &config.group.id),
            config: config.clone(),
            subscription,
            identity,
            owned,
            target,
            names,
        }
    }

    pub(super) async fn run(&mut self, line: &Line) -> Error {
        loop {
            let limit = self.config.group.rebalance_timeout;
            let ended = tokio::select! {
                ended = self.term(line) => Some(ended),
                () = line.hung(limit) => None,
            };
            match ended {
                Some(Ok(())) => {}
                Some(Err(error)) if error.is_retriable() => line.tell(Notice::Retrying(error)),
                Some(Err(error)) => return error,
                None => _ = self.leave().await,
            }
            line.lose().await;
            (self.identity.epoch, self.owned, self.target, self.names) =
                (JOINING, Default::default(), Default::default(), Default::default());
        }
    }

    /// Runs until the member has lost its partitions.
    async fn term(&mut self, line: &Line) -> Result<(), Error> {
        let session = self.config.group.session_timeout.mul_f32(0.9);
        let (mut heard_at, mut backoff) = (Instant::now(), Backoff::default());
        let mut revoking = None::<(Partitions, oneshot::Receiver<()>)>;
        loop {
            let (sent_at, left) = (Instant::now(), session.saturating_sub(heard_at.elapsed()));
            // A silent coordinator may have been replaced, and there must be time to find the next.
            let response =
                match timeout(left.min(session / 3), self.beat(self.identity.epoch)).await {
                    Ok(Ok(response)) => response,
                    Ok(Err(error))
                        if matches!(
                            error.code(),
                            Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID)
                        ) =>
                    {
                        return Ok(());
                    }
                    Ok(Err(error)) if !error.is_retriable() || heard_at.elapsed() >= session => {
                        return Err(error);
                    }
                    Err(_) if heard_at.elapsed() >= session => return Ok(()),
                    failed => {
                        if failed.is_err() {
                            self.coordinator.forget().await;
                        }
                        backoff.pause().await;
                        continue;
                    }
                };
            (heard_at, backoff, self.identity.epoch) =
                (sent_at, Backoff::default(), response.member_epoch);
            line.identify(&self.identity);
            if let Some(assignment) = response.assignment {
                let topics = assignment.topic_partitions.into_iter();
                self.target = topics
                    .flat_map(|it| it.partitions.into_iter().map(move |index| (it.topic_id, index)))
                    .collect();
            }

            let mut pause = Duration::from_millis(response.heartbeat_interval_ms.max(1) as u64)
                .min(session / 2);
            let surplus: Partitions = self.owned.difference(&self.target).copied().collect();
            if revoking.is_none() && !surplus.is_empty() {
                revoking = Some((surplus.clone(), line.revoke(self.named(&surplus))));
            }
            if let Some((partitions, revoked)) = &mut revoking {
                if timeout(pause, revoked).await.is_ok() {
                    self.owned.retain(|it| !partitions.contains(it));
                    revoking = None;
                }
                continue;
            }
            if self.owned != self.target {
                pause = if self.take_over(line).await {
                    Duration::ZERO
                } else {
                    pause.min(NAMING_INTERVAL)
                };
            }
            sleep(pause).await;
        }
    }

    /// Adds those partitions of the target whose topics have a name. Returns whether there were any.
    async fn take_over(&mut self, line: &Line) -> bool {
        if self.target.iter().any(|(id, _)| !self.names.contains_key(id)) {
            let wanted =
                self.subscription.pattern.is_none().then(|| self.subscription.topics.clone());
            let found = timeout(
                self.config.group.heartbeat_interval,
                self.coordinator.cluster.topics(wanted, false),
            )
            .await;
            let topics = found.into_iter().flatten().flatten();
            self.names.extend(topics.filter_map(|(name, topic)| Some((topic.ok()?.id, name))));
        }
        let added =
            self.target.difference(&self.owned).filter(|(id, _)| self.names.contains_key(id));
        let added: Partitions = added.copied().collect();
        if !added.is_empty() {
            line.tell(Notice::Assigned(self.named(&added)));
        }
        self.owned.extend(&added);
        !added.is_empty()
    }

    fn named(&self, partitions: &Partitions) -> Vec<TopicPartition> {
        partitions
            .iter()
            .map(|(id, index)| TopicPartition::new(self.names[id].clone(), *index))
            .collect()
    }

    /// Says everything each time, so that a lost answer or a new coordinator changes nothing.
    async fn beat(&self, member_epoch: i32) -> Result<ConsumerGroupHeartbeatResponse, Error> {
        let mut owned = Vec::<TopicPartitions>::new();
        for &(topic_id, index) in self.owned.iter().filter(|_| member_epoch > JOINING) {
            match owned.last_mut().filter(|it| it.topic_id == topic_id) {
                Some(topic) => topic.partitions.push(index),
                None => owned.push(TopicPartitions { topic_id, partitions: vec![index] }),
            }
        }
        let request = ConsumerGroupHeartbeatRequest {
            group_id: self.identity.group_id.clone(),
            member_id: self.identity.member_id.clone(),
            member_epoch,
            instance_id: self.identity.instance_id.clone(),
            rack_id: self.config.rack.as_deref().map(Str::from),
            rebalance_timeout_ms: millis(self.config.group.rebalance_timeout),
            subscribed_topic_names: Some(self.subscription.topics.clone()),
            subscribed_topic_regex: self.subscription.pattern.clone(),
            server_assignor: self.config.remote_assignor.as_deref().map(Str::from),
            topic_partitions: Some(owned),
        };
        self.coordinator.ask(&request, |it| (it.error_code, it.error_message.as_ref())).await
    }

    pub(super) async fn leave(&mut self) -> Result<(), Error> {
        let epoch = if self.identity.instance_id.is_some() { AWAY } else { LEAVING };
        match crate::retry::retry(self.config.group.heartbeat_interval, || self.beat(epoch)).await {
            Err(error)
                if !matches!(
                    error.code(),
                    Some(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::GROUP_ID_NOT_FOUND)
                ) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }
}
