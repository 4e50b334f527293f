//! Reads records, from partitions that the caller assigns or that a group does.

mod answers;
mod chunk;
mod committer;
mod config;
mod cursors;
mod event;
mod fetcher;
mod group;
mod member;
mod requests;

use std::sync::Arc;

use chunk::Point;
pub use config::{Config, GroupProtocol};
use cursors::{Cursor, Cursors, Position};
pub use event::{ConsumeError, Event, Record};
use fetcher::Fetcher;
use group::Group;
use member::{Pulse, Subscription};
use tokio::time::{Instant, sleep_until};

use crate::cluster::Cluster;
use crate::coordinator::Coordinator;
use crate::group::Identity;
use crate::{Bootstrap, Committed, ConfigError, Place, TopicPartition};

const NOT_ASSIGNED: ConsumeError =
    ConsumeError::Misuse("the consumer does not have that partition");
const NO_GROUP: ConsumeError = ConsumeError::Misuse("the consumer has no group.id");

/// Dropping it leaves its group without a last commit. [`Consumer::close`] makes one.
pub struct Consumer {
    cluster: Arc<Cluster>,
    cursors: Cursors,
    fetcher: Fetcher,
    group: Option<Group>,
    pulse: Pulse,
}

impl Consumer {
    /// Connects when it is first used.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn new(bootstrap: Bootstrap, config: Config) -> Result<Self, ConfigError> {
        config.check()?;
        let (cluster, config) = (Cluster::new(bootstrap, config.options.clone()), Arc::new(config));
        let coordinator = (!config.group.id.is_empty())
            .then(|| Arc::new(Coordinator::of_group(&cluster, &config.group.id)));
        Ok(Self {
            fetcher: Fetcher::new(cluster.clone(), coordinator.clone()),
            group: coordinator.map(|coordinator| Group::new(coordinator, config.clone())),
            cursors: Cursors::new(config),
            cluster,
            pulse: Pulse::default(),
        })
    }

    /// Reads these partitions and no others. A new one starts at the group's offset, if there is a
    /// group and an offset, or else by `auto.offset.reset`.
    pub fn assign(
        &mut self,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Result<(), ConsumeError> {
        if self.group.as_ref().is_some_and(Group::is_member) {
            return Err(ConsumeError::Misuse("the consumer has subscribed, so its group assigns"));
        }
        let wanted: std::collections::BTreeSet<_> = partitions.into_iter().collect();
        self.assignment()
            .iter()
            .filter(|it| !wanted.contains(it))
            .for_each(|it| self.cursors.remove(it));
        wanted.into_iter().for_each(|partition| self.cursors.add(partition));
        Ok(())
    }

    /// Joins the group, which shares these topics among its members.
    pub fn subscribe(&mut self, topics: &[impl AsRef<str>]) -> Result<(), ConsumeError> {
        self.join(Subscription {
            topics: topics.iter().map(|it| it.as_ref().into()).collect(),
            pattern: None,
        })
    }

    /// As [`Consumer::subscribe`], for the topics whose whole names match a pattern in RE2's syntax.
    pub fn subscribe_pattern(&mut self, pattern: &str) -> Result<(), ConsumeError> {
        if self.cursors.config.protocol == GroupProtocol::Classic {
            return Err(ConsumeError::Misuse("a pattern needs group.protocol=consumer"));
        }
        self.join(Subscription { topics: Vec::new(), pattern: Some(pattern.into()) })
    }

    fn join(&mut self, subscription: Subscription) -> Result<(), ConsumeError> {
        let group = self.group.as_mut().ok_or(NO_GROUP)?;
        if group.is_member() || !self.cursors.all.is_empty() {
            return Err(ConsumeError::Misuse(
                "the consumer has partitions or a subscription: unsubscribe first",
            ));
        }
        group.join(subscription, self.pulse.clone());
        Ok(())
    }

    /// The next record, or other news. It is safe to cancel. With no partitions and no
    /// subscription, it waits for ever.
    pub async fn recv(&mut self) -> Result<Event, ConsumeError> {
        self.pulse.beat(2);
        if self.group.as_ref().is_none_or(Group::is_calm)
            && let Some(record) = self.cursors.next_of_batch()
        {
            return Ok(Event::Record(record));
        }
        let _waiting = self.pulse.waiting();
        tokio::task::coop::consume_budget().await;
        loop {
            let (event, alarm) = self.step();
            if let Some(event) = event {
                return event;
            }
            let (has_tasks, group) = (!self.fetcher.tasks.is_empty(), self.group.as_mut());
            let done = tokio::select! {
                biased;
                () = Group::await_news(group) => continue,
                done = self.fetcher.tasks.join_next(), if has_tasks => done,
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => continue,
            };
            self.absorb(done);
        }
    }

    /// As [`Consumer::recv`], if something is there already.
    pub fn try_recv(&mut self) -> Option<Result<Event, ConsumeError>> {
        self.pulse.beat(2);
        let record =
            self.group.as_ref().is_none_or(Group::is_calm).then(|| self.cursors.next_of_batch());
        record.flatten().map(|record| Ok(Event::Record(record))).or_else(|| self.step().0)
    }

    /// Also returns when something is next due.
    fn step(&mut self) -> (Option<Result<Event, ConsumeError>>, Option<Instant>) {
        if let Some(event) = self.group.as_mut().and_then(|group| group.step(&mut self.cursors)) {
            return (Some(event), None);
        }
        while let done @ Some(_) = self.fetcher.tasks.try_join_next() {
            self.absorb(done);
        }
        let event = self.cursors.next();
        (event, self.fetcher.plan(&mut self.cursors))
    }

    fn absorb(&mut self, done: Option<Result<fetcher::Done, tokio::task::JoinError>>) {
        match done {
            Some(Ok(done)) => {
                self.fetcher.absorb(done, &mut self.cursors, &self.cluster.address(None))
            }
            Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            _ => {}
        }
    }

    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.cursors.all.keys().cloned().collect()
    }

    fn rewind(&mut self, partition: &TopicPartition) -> Result<&mut Cursor, ConsumeError> {
        self.cursors.rewind(partition).ok_or(NOT_ASSIGNED)
    }

    pub fn seek(&mut self, partition: &TopicPartition, place: Place) -> Result<(), ConsumeError> {
        let cursor = self.rewind(partition)?;
        cursor.reported_end = None;
        cursor.go_to(match place {
            Place::Offset(offset) => Position::At(Point { offset: offset.max(0), epoch: None }),
            place => Position::Seeking(place),
        });
        Ok(())
    }

    /// No record of the partition comes until it is resumed, or assigned anew by the group.
    pub fn pause(&mut self, partition: &TopicPartition) -> Result<(), ConsumeError> {
        self.rewind(partition).map(|cursor| cursor.is_paused = true)
    }

    pub fn resume(&mut self, partition: &TopicPartition) -> Result<(), ConsumeError> {
        self.cursors
            .all
            .get_mut(partition)
            .map(|cursor| cursor.is_paused = false)
            .ok_or(NOT_ASSIGNED)
    }

    /// What to commit for all that has been handed out. A partition whose position is still being
    /// looked up is left out.
    pub fn positions(&mut self) -> Vec<(TopicPartition, Committed)> {
        self.cursors.positions()
    }

    /// Who the consumer is in its group, for offsets in a transaction.
    pub fn identity(&self) -> Result<Identity, ConsumeError> {
        self.group.as_ref().map(Group::identity).ok_or(NO_GROUP)
    }

    /// Commits [`Consumer::positions`].
    pub async fn commit(&mut self) -> Result<(), ConsumeError> {
        let positions = self.positions();
        self.commit_offsets(positions).await
    }

    pub async fn commit_offsets(
        &mut self,
        offsets: Vec<(TopicPartition, Committed)>,
    ) -> Result<(), ConsumeError> {
        let group = self.group.as_ref().ok_or(NO_GROUP)?;
        if group.is_member() && offsets.iter().any(|(it, _)| !self.cursors.all.contains_key(it)) {
            return Err(NOT_ASSIGNED);
        }
        group.commit(offsets).await
    }

    /// Commits if that is automatic, gives up every partition, and leaves the group.
    pub async fn unsubscribe(&mut self) -> Result<(), ConsumeError> {
        let positions = self.positions();
        self.cursors = Cursors::new(self.cursors.config.clone());
        let Some(group) = &mut self.group else { return Ok(()) };
        let committed =
            if self.cursors.config.auto_commit { group.commit(positions).await } else { Ok(()) };
        committed.and(group.leave().await)
    }

    /// As [`Consumer::unsubscribe`].
    pub async fn close(mut self) -> Result<(), ConsumeError> {
        self.unsubscribe().await
    }
}
