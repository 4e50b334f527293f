//! One shard of groups with its log, its clock and its topics.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use millrace_coordinator::groups::{Caller, Commit, Deferred, Groups, Settings, Ticket, Turn};
use millrace_coordinator::{Connection, Entry, Now};
use millrace_metadata::config::Layers;
use millrace_metadata::{Configs, Image, Partition, PartitionId, Record};
use millrace_wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, TopicPartitions,
};
use millrace_wire::messages::offset_commit::{RequestPartition, RequestTopic};
use millrace_wire::{BrokerId, ErrorCode, Str, Uuid};

pub(crate) const GROUP: Str = Str::from_static("g");

pub(crate) enum Logged {
    Entry(Entry, Option<i64>, i64),
    Marker(i64, bool),
}

pub(crate) struct Stage {
    pub(crate) groups: Groups,
    pub(crate) image: Image,
    pub(crate) settings: Settings,
    pub(crate) now: Now,
    pub(crate) log: Vec<Logged>,
    pub(crate) replies: Vec<(Ticket, Deferred)>,
    pub(crate) notices: Vec<String>,
    pub(crate) connection: u64,
    turns: u64,
}

/// A member of the consumer protocol, which does as it is told.
#[derive(Clone, Default)]
pub(crate) struct Consumer {
    pub(crate) request: ConsumerGroupHeartbeatRequest,
    pub(crate) owned: Vec<PartitionId>,
}

impl Consumer {
    pub(crate) fn new(id: &str, topics: &[&str], assignor: Option<&str>) -> Self {
        let request = ConsumerGroupHeartbeatRequest {
            group_id: GROUP,
            member_id: id.into(),
            rebalance_timeout_ms: 60_000,
            subscribed_topic_names: Some(topics.iter().map(|&name| name.into()).collect()),
            server_assignor: assignor.map(Into::into),
            ..Default::default()
        };
        Self { request, owned: Vec::new() }
    }
}

impl Stage {
    pub(crate) fn new() -> Self {
        let image = Image::default();
        Self {
            groups: Groups::default(),
            settings: Settings::resolve(Layers::new(&image, BrokerId(0), &Configs::new())),
            image,
            now: Now { instant: Instant::now(), unix_ms: 1_000_000 },
            log: Vec::new(),
            replies: Vec::new(),
            notices: Vec::new(),
            connection: 1,
            turns: 0,
        }
    }

    /// Creates a topic, or grows it.
    pub(crate) fn topic(&mut self, name: &str, partitions: i32) {
        let topic = self.image.topic_id(name).unwrap_or_else(|| {
            let id = Uuid::from_random(u128::from(self.image.topics_revision()) + 1);
            self.image.replay(&Record::Topic { id, name: name.into() });
            id
        });
        let partition = Partition {
            replicas: vec![BrokerId(0)],
            leader: None,
            isr: Vec::new(),
            eligible: Vec::new(),
            last_known: Vec::new(),
            blank: Vec::new(),
            min_isr: 1,
            reassignment: None,
            leader_epoch: Default::default(),
            epoch: Default::default(),
        };
        for index in 0..partitions {
            self.image.replay(&Record::Partition(PartitionId { topic, index }, partition.clone()));
        }
    }

    pub(crate) fn name(&self, id: PartitionId) -> String {
        format!("{}-{}", self.image.topic(id.topic).map_or("?", |topic| &topic.name), id.index)
    }

    pub(crate) fn caller(&self, name: &str, version: i16) -> Caller {
        Caller {
            subject: Default::default(),
            client_id: name.into(),
            version,
            connection: Connection(self.connection),
            ..Default::default()
        }
    }

    pub(crate) fn turn<T>(
        &mut self,
        producer: Option<i64>,
        act: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T,
    ) -> T {
        self.turns += 1;
        let mut turn = Turn::new(self.now, &self.image, &self.settings, self.turns);
        let result = act(&mut self.groups, &mut turn);
        self.log.extend(
            turn.entries.into_iter().map(|entry| Logged::Entry(entry, producer, self.now.unix_ms)),
        );
        self.replies.extend(turn.replies);
        self.notices.extend(turn.notices.into_iter().map(|(_, notice)| notice));
        result
    }

    pub(crate) fn wait(&mut self, span: Duration) {
        let until = self.now.instant + span;
        while self.now.instant < until {
            let next = self
                .groups
                .next_deadline()
                .map_or(until, |due| due.min(until))
                .max(self.now.instant);
            self.now = Now {
                instant: next,
                unix_ms: self.now.unix_ms + (next - self.now.instant).as_millis() as i64,
            };
            self.turn(None, Groups::on_time);
            assert!(
                self.groups.next_deadline().is_none_or(|due| due > next),
                "the coordinator would spin"
            );
        }
    }

    /// A new coordinator loads the log, perhaps after compaction has left only each key's last record.
    pub(crate) fn fail_over(&mut self, compacted: bool) {
        if compacted {
            let places = self.log.iter().enumerate().filter_map(|(place, logged)| match logged {
                Logged::Entry(entry, ..) => Some((entry.key.clone(), place)),
                Logged::Marker(..) => None,
            });
            let (last, mut place) = (places.collect::<BTreeMap<_, _>>(), 0..);
            self.log.retain(|logged| {
                let place = place.next();
                !matches!(logged, Logged::Entry(entry, ..) if last.get(&entry.key).copied() != place)
            });
        }
        self.groups = Groups::default();
        for logged in &self.log {
            match *logged {
                Logged::Entry(ref entry, producer, unix_ms) => {
                    self.groups.replay(entry, producer, Now { unix_ms, ..self.now }).unwrap();
                }
                Logged::Marker(producer, commit) => self.groups.end_transaction(producer, commit),
            }
        }
        self.connection += 1;
        let next = Connection(self.connection);
        self.turn(None, |groups, turn| groups.resume(turn, next));
    }

    /// `None` if the connection is closed. The consumer takes what it is given.
    pub(crate) fn heartbeat(&mut self, consumer: &mut Consumer) -> Option<ErrorCode> {
        let owned = consumer
            .owned
            .iter()
            .map(|id| TopicPartitions { topic_id: id.topic, partitions: vec![id.index] });
        consumer.request.topic_partitions = Some(owned.collect());
        let caller = self.caller("client", 1);
        let response = self
            .turn(None, |groups, turn| groups.consumer_heartbeat(turn, &caller, &consumer.request))
            .ok()?;
        if response.error_code.is_ok() {
            consumer.request.member_epoch = response.member_epoch;
            let topics =
                response.assignment.into_iter().flat_map(|assignment| assignment.topic_partitions);
            let ids = topics.flat_map(|it| {
                it.partitions
                    .into_iter()
                    .map(move |index| PartitionId { topic: it.topic_id, index })
            });
            consumer.owned = ids.collect();
        }
        Some(response.error_code)
    }

    /// Three rounds are enough for anyone to revoke, to acknowledge, and to take over.
    pub(crate) fn settle(&mut self, consumers: &mut [Consumer]) {
        for _ in 0..4 {
            for nth in 0..consumers.len() {
                assert_eq!(self.heartbeat(&mut consumers[nth]), Some(ErrorCode::NONE));
                let mut all: Vec<_> =
                    consumers.iter().flat_map(|consumer| &consumer.owned).collect();
                all.sort();
                assert!(
                    all.windows(2).all(|pair| pair[0] != pair[1]),
                    "two members read one partition"
                );
            }
        }
    }

    /// `None` if the connection is closed.
    pub(crate) fn commit(
        &mut self,
        mut commit: Commit,
        topic: &str,
        partition_index: i32,
        committed_offset: i64,
    ) -> Option<ErrorCode> {
        let partition =
            RequestPartition { partition_index, committed_offset, ..Default::default() };
        (commit.group, commit.topics) =
            (GROUP, vec![RequestTopic { name: topic.into(), partitions: vec![partition] }]);
        let caller = self.caller("client", 9);
        let results =
            self.turn(commit.producer, |groups, turn| groups.commit(turn, &caller, &commit));
        Some(results.ok()?[0].partitions[0].error_code)
    }
}
