//! Where a cluster's replicas are, how large they are, and how far their moves have come.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use millrace_client::admin::{ConfigChange, ConfigResource, Reassignment};
use millrace_client::{Admin, BrokerId, Error, TopicPartition};

/// The broker key that keeps new partitions and votes away.
pub const CORDON: &str = "cordoned.log.dirs";
/// The broker key that limits the bytes a second of every move.
pub const THROTTLE: &str = "replica.move.throttled.rate";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub name: TopicPartition,
    pub is_internal: bool,
    /// Without those that a move is adding. The preferred leader comes first.
    pub replicas: Vec<BrokerId>,
    pub isr: Vec<BrokerId>,
    /// Where a move is taking it.
    pub target: Option<Vec<BrokerId>>,
}

impl Partition {
    /// Its replicas once any move has ended.
    pub fn bound_for(&self) -> &[BrokerId] {
        self.target.as_ref().unwrap_or(&self.replicas)
    }

    /// Whether a broker has it, or is getting it.
    pub fn involves(&self, broker: BrokerId) -> bool {
        self.replicas.contains(&broker) || self.bound_for().contains(&broker)
    }

    fn adding(&self) -> impl Iterator<Item = &BrokerId> {
        self.bound_for().iter().filter(|id| !self.replicas.contains(id))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Every registered broker, with its rack.
    pub brokers: BTreeMap<BrokerId, Option<String>>,
    pub up: BTreeSet<BrokerId>,
    /// In the order of their topics.
    pub partitions: Vec<Partition>,
}

/// The bytes of each replica, on the brokers that have answered.
#[derive(Clone, Debug, Default)]
pub struct Sizes(pub BTreeMap<BrokerId, BTreeMap<TopicPartition, u64>>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub partitions: usize,
    /// What the new replicas lack.
    pub bytes_left: u64,
}

impl Sizes {
    fn on(&self, broker: BrokerId, partition: &Partition) -> u64 {
        self.0.get(&broker).and_then(|sizes| sizes.get(&partition.name)).copied().unwrap_or(0)
    }

    /// That of its largest replica.
    pub fn of(&self, partition: &Partition) -> u64 {
        partition.replicas.iter().map(|&broker| self.on(broker, partition)).max().unwrap_or(0)
    }
}

impl Layout {
    /// It fails without a controller, which alone knows the moves for certain.
    pub async fn read(admin: &Admin) -> Result<Self, Error> {
        // Before the topics and after, or a moving partition's replicas could pass for its own.
        let before = admin.reassignments().await?;
        let (registered, cluster, topics) = tokio::try_join!(
            admin.registered_brokers(),
            admin.describe_cluster(),
            admin.list_topics()
        )?;
        let moves = before.into_iter().chain(admin.reassignments().await?);
        let mut moves: BTreeMap<_, _> = moves.map(|it| (it.partition.clone(), it)).collect();
        let mut partitions = Vec::new();
        for topic in topics {
            let first = TopicPartition::new(topic.name, 0);
            partitions.extend(topic.partitions.into_iter().map(|it| {
                let name = TopicPartition { partition: it.index, ..first.clone() };
                let (replicas, target) = match moves.remove(&name) {
                    Some(Reassignment { replicas, adding, removing, .. }) => {
                        let without = |gone: Vec<_>| {
                            replicas.iter().copied().filter(|id| !gone.contains(id)).collect()
                        };
                        (without(adding), Some(without(removing)))
                    }
                    None => (it.replicas, None),
                };
                Partition { name, is_internal: topic.is_internal, replicas, isr: it.isr, target }
            }));
        }
        Ok(Self {
            brokers: registered.into_iter().map(|it| (it.id, it.rack)).collect(),
            up: cluster.brokers.iter().map(|it| it.id).collect(),
            partitions,
        })
    }

    pub async fn sizes(&self, admin: &Admin) -> Sizes {
        let ask = async |&broker| Some((broker, admin.replica_sizes(broker).await.ok()?));
        Sizes(join_all(self.up.iter().map(ask)).await.into_iter().flatten().collect())
    }

    pub fn moving(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(|it| it.target.is_some())
    }

    pub fn progress(&self, sizes: &Sizes) -> Progress {
        let left = |it: &Partition| -> u64 {
            it.adding().map(|&broker| sizes.of(it).saturating_sub(sizes.on(broker, it))).sum()
        };
        Progress { partitions: self.moving().count(), bytes_left: self.moving().map(left).sum() }
    }
}

/// Sets or lifts a broker's cordon.
pub async fn cordon(admin: &Admin, broker: BrokerId, is_cordoned: bool) -> Result<(), Error> {
    let change = match is_cordoned {
        true => ConfigChange::Set(CORDON.into(), "*".into()),
        false => ConfigChange::Delete(CORDON.into()),
    };
    admin.alter_config(ConfigResource::Broker(broker), vec![change]).await
}

/// Only a broker that is up can say.
pub async fn is_cordoned(admin: &Admin, broker: BrokerId) -> Result<bool, Error> {
    let entries = admin.describe_config(&ConfigResource::Broker(broker)).await?;
    Ok(entries
        .iter()
        .any(|it| it.name == CORDON && it.value.as_ref().is_some_and(|it| !it.is_empty())))
}
