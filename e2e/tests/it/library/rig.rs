//! A cluster, and short ways to make clients for it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use millrace_client::admin::{NewTopic, TopicDescription};
use millrace_client::consumer::{self, Event, Record};
use millrace_client::producer;
use millrace_client::{
    Admin, Bootstrap, Consumer, Isolation, Options, Place, Producer, TopicPartition,
};
use millrace_e2e::build::{self, Profile};
use millrace_e2e::cluster::{Cluster, System};
use millrace_testkit::Signal;

/// For a whole scenario.
pub(super) const PATIENCE: Duration = Duration::from_secs(400);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const SETTINGS: [(&str, &str); 8] = [
    ("auto.create.topics.enable", "false"),
    ("auto.leader.rebalance.enable", "false"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.consumer.heartbeat.interval.ms", "200"),
    ("group.consumer.min.heartbeat.interval.ms", "200"),
    ("offsets.topic.num.partitions", "3"),
    ("transaction.state.log.num.partitions", "3"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "500"),
];

pub(super) struct Rig {
    pub(super) cluster: Cluster,
    pub(super) admin: Admin,
}

pub(super) async fn until<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    loop {
        match look().await {
            Some(found) => return found,
            None => tokio::time::sleep(LOOK_INTERVAL).await,
        }
    }
}

fn pairs(settings: &str) -> impl Iterator<Item = (&str, &str)> {
    settings.split_whitespace().map(|pair| pair.split_once('=').expect("KEY=VALUE"))
}

pub(super) fn text(record: &Record) -> String {
    String::from_utf8_lossy(record.value.as_deref().unwrap_or_default()).into()
}

pub(super) async fn next_record(consumer: &mut Consumer) -> Result<Record> {
    loop {
        if let Event::Record(record) = consumer.recv().await? {
            return Ok(record);
        }
    }
}

impl Rig {
    pub(super) fn start(system: System) -> Result<Self> {
        let cluster =
            Cluster::start_with(system, &build::binary(Profile::Dev, "millrace"), 3, &SETTINGS)?;
        Ok(Self { admin: Admin::new(cluster.servers(None).parse()?, Options::default()), cluster })
    }

    pub(super) fn bootstrap(&self) -> Bootstrap {
        self.cluster.servers(None).parse().expect("they are addresses")
    }

    pub(super) fn producer(&self, settings: &str) -> Result<Producer> {
        let mut config = producer::Config::default();
        pairs(settings).try_for_each(|(key, value)| config.set(key, value))?;
        Ok(Producer::new(self.bootstrap(), config)?)
    }

    pub(super) fn consumer(&self, settings: &str) -> Result<Consumer> {
        let mut config = consumer::Config::default();
        let usual = pairs(
            "auto.offset.reset=earliest isolation.level=read_committed heartbeat.interval.ms=200",
        );
        usual.chain(pairs(settings)).try_for_each(|(key, value)| config.set(key, value))?;
        Ok(Consumer::new(self.bootstrap(), config)?)
    }

    /// With three replicas. Returns its partitions once their leaders answer.
    pub(super) async fn topic(
        &self,
        name: &str,
        partitions: i32,
        settings: &str,
    ) -> Vec<TopicPartition> {
        let config = pairs(settings).map(|(key, value)| (key.into(), value.into())).collect();
        let topic = NewTopic {
            name: name.into(),
            partitions: Some(partitions),
            replication_factor: Some(3),
            config,
        };
        let all: Vec<_> = (0..partitions).map(|index| TopicPartition::new(name, index)).collect();
        until(async || self.admin.create_topic(&topic).await.ok()).await;
        self.ends(&all, Isolation::ReadUncommitted).await;
        all
    }

    pub(super) async fn ends(
        &self,
        partitions: &[TopicPartition],
        isolation: Isolation,
    ) -> Vec<i64> {
        let places: Vec<_> = partitions.iter().map(|it| (it.clone(), Place::End)).collect();
        until(async || {
            self.admin
                .find_offsets(&places, isolation)
                .await
                .ok()?
                .into_iter()
                .map(Result::ok)
                .collect()
        })
        .await
    }

    /// Every committed record, once no transaction is open.
    pub(super) async fn read(&self, partitions: &[TopicPartition]) -> Result<Vec<Record>> {
        let ends = self.ends(partitions, Isolation::ReadUncommitted).await;
        let (mut consumer, mut records) =
            (self.consumer("enable.partition.eof=true fetch.max.wait.ms=20")?, Vec::new());
        let mut open: BTreeMap<_, _> = partitions.iter().cloned().zip(ends).collect();
        consumer.assign(partitions.to_vec())?;
        while !open.is_empty() {
            match consumer.recv().await? {
                Event::Record(record) => records.push(record),
                Event::End(partition, offset) => {
                    open.retain(|it, end| *it != partition || offset < *end)
                }
                _ => {}
            }
        }
        Ok(records)
    }

    pub(super) async fn values(&self, partitions: &[TopicPartition]) -> Result<Vec<String>> {
        Ok(self.read(partitions).await?.iter().map(text).collect())
    }

    pub(super) async fn await_topic(
        &self,
        name: &str,
        holds: impl Fn(&TopicDescription) -> bool,
    ) -> TopicDescription {
        until(async || self.admin.describe_topic(name).await.ok().filter(&holds)).await
    }

    pub(super) fn kill(&mut self, id: usize) {
        self.cluster.process(id).signal(Signal::KILL);
        self.cluster.process(id).wait();
    }

    pub(super) async fn await_in_sync(&self) {
        let is_whole = |topic: &TopicDescription| {
            topic.partitions.iter().all(|it| it.isr.len() == it.replicas.len())
        };
        until(async || {
            self.admin.list_topics().await.ok().filter(|topics| topics.iter().all(is_whole))
        })
        .await;
    }
}
