//! Creating, growing and deleting topics.

use millrace_wire::{BrokerId, LeaderEpoch, Uuid};
use serde::{Deserialize, Serialize};

use super::internal_topics::refuse_internal;
use super::{Draft, Outcome, Reason, configs};
use crate::placement::Placer;
use crate::{ConfigOwner, Configs, Partition, PartitionEpoch, PartitionId, Record, topic_name};

/// The most partitions that one request may add, as in Kafka.
const NEW_PARTITIONS_MAX: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Layout {
    /// `None` takes the default.
    Counts { partitions: Option<i32>, replicas: Option<i16> },
    /// The replicas of each partition.
    Assigned(Vec<Vec<BrokerId>>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewTopic {
    /// Chosen by the caller, so that a repeated request finds its own topic and succeeds.
    pub id: Uuid,
    pub name: String,
    pub layout: Layout,
    pub configs: Vec<(String, Option<String>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreateTopics {
    pub topics: Vec<NewTopic>,
    pub validate_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Created {
    pub id: Uuid,
    pub partitions: usize,
    pub replicas: usize,
    pub configs: Configs,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    pub topic: String,
    /// The number of partitions afterwards.
    pub count: i32,
    /// The replicas of each new partition.
    pub assigned: Option<Vec<Vec<BrokerId>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreatePartitions {
    pub topics: Vec<Growth>,
    pub validate_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TopicRef {
    Name(String),
    Id(Uuid),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeleteTopics(pub Vec<TopicRef>);

impl Draft<'_> {
    pub(super) fn create_topics(&mut self, request: CreateTopics) -> Vec<Outcome<Created>> {
        self.attempt(request.validate_only, |draft| {
            let mut room = NEW_PARTITIONS_MAX;
            let create = |topic: NewTopic| {
                if draft.image().topic_named(&topic.name).is_none() {
                    refuse_internal(&topic.name, "is created when it is first needed")?;
                }
                draft.create_topic(topic, &mut room)
            };
            request.topics.into_iter().map(create).collect()
        })
    }

    fn live(&self, key: &str) -> Option<i64> {
        self.image().configs(ConfigOwner::Cluster).get(key)?.parse().ok()
    }

    pub(super) fn create_topic(&mut self, new: NewTopic, room: &mut usize) -> Outcome<Created> {
        if self.image().topic(new.id).is_none() {
            self.check_name(&new.name)?;
            let configs = configs::of_new_topic(new.configs)?;
            let assignment = match new.layout {
                Layout::Assigned(assigned) => self.check_assignments(assigned, None, room)?,
                Layout::Counts { partitions, replicas } => self.place(
                    partitions
                        .map(i64::from)
                        .or(self.live("num.partitions"))
                        .unwrap_or(self.settings.default_partitions.into()),
                    replicas
                        .map(i64::from)
                        .or(self.live("default.replication.factor"))
                        .unwrap_or(self.settings.default_replicas.into()),
                    room,
                )?,
            };
            self.push(Record::Topic { id: new.id, name: new.name });
            if !configs.is_empty() {
                self.push(Record::Configs(ConfigOwner::Topic(new.id), configs));
            }
            self.add_partitions(new.id, 0, assignment);
        }
        let topic = self.image().topic(new.id).expect("it was found or made");
        Ok(Created {
            id: topic.id,
            partitions: topic.partitions.len(),
            replicas: topic.partitions[0].settled_replicas().len(),
            configs: topic.configs.clone(),
        })
    }

    fn check_name(&self, name: &str) -> Outcome<()> {
        topic_name::check(name).map_err(|error| Reason::InvalidTopic.because(error))?;
        if self.image().topic_named(name).is_some() {
            return Err(Reason::TopicExists.because(format!("Topic '{name}' already exists.")));
        }
        match self.image().topic_colliding_with(name) {
            Some(other) => Err(Reason::InvalidTopic.because(format!(
                "'{name}' collides with the topic '{other}': '.' and '_' count as the same"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn create_partitions(&mut self, request: CreatePartitions) -> Vec<Outcome<()>> {
        self.attempt(request.validate_only, |draft| {
            let mut room = NEW_PARTITIONS_MAX;
            request.topics.into_iter().map(|growth| draft.grow(growth, &mut room)).collect()
        })
    }

    fn grow(&mut self, Growth { topic, count, assigned }: Growth, room: &mut usize) -> Outcome<()> {
        let (id, present) = self.find_topic(&topic)?;
        refuse_internal(&topic, "cannot grow, since each id belongs to a fixed partition")?;
        let replicas = self.find(&topic, 0)?.1.settled_replicas().len();
        let more = i64::from(count) - present as i64;
        if more <= 0 {
            return Err(Reason::InvalidPartitions.because(format!(
                "the topic has {present} partitions, so {count} would not be an increase"
            )));
        }
        let assignment = match assigned {
            Some(assigned) if assigned.len() as i64 != more => {
                return Err(Reason::InvalidAssignment.because(format!(
                    "{more} partitions are to be added, but {} were assigned",
                    assigned.len()
                )));
            }
            Some(assigned) => self.check_assignments(assigned, Some(replicas), room)?,
            None => self.place(more, replicas as i64, room)?,
        };
        self.add_partitions(id, present as i32, assignment);
        Ok(())
    }

    /// A topic's id and its number of partitions.
    pub(super) fn find_topic(&self, name: &str) -> Outcome<(Uuid, usize)> {
        let topic = self.image().topic_named(name).ok_or_else(|| {
            Reason::UnknownTopicOrPartition.because(format!("there is no topic '{name}'"))
        })?;
        Ok((topic.id, topic.partitions.len()))
    }

    fn take_room(&self, partitions: usize, room: &mut usize) -> Outcome<()> {
        let left = room.checked_sub(partitions).ok_or_else(|| {
            Reason::OverLimit
                .because(format!("a request adds at most {NEW_PARTITIONS_MAX} partitions"))
        })?;
        let (present, limit) = (self.image().partition_count(), self.settings.partitions_max);
        if present + partitions > limit {
            return Err(Reason::OverLimit.because(format!(
                "the cluster has {present} partitions, and max.partitions is {limit}; \
                 its default grows with the brokers' memory limit"
            )));
        }
        *room = left;
        Ok(())
    }

    /// Uses brokers that are down only when there are too few others.
    fn place(
        &self,
        partitions: i64,
        replicas: i64,
        room: &mut usize,
    ) -> Outcome<Vec<Vec<BrokerId>>> {
        let invalid = |why: String| Err(Reason::InvalidReplicationFactor.because(why));
        let Ok(replicas @ 1..) = usize::try_from(replicas) else {
            return invalid(
                "the replication factor must be positive, or -1 for the default".into(),
            );
        };
        let Ok(partitions @ 1..) = usize::try_from(partitions) else {
            return Err(Reason::InvalidPartitions
                .because("the number of partitions must be positive, or -1 for the default"));
        };
        let image = self.image();
        let (mut open, cordoned): (Vec<_>, Vec<_>) =
            image.brokers().partition(|it| !image.is_cordoned(it.id));
        if open.len() < replicas {
            open.extend(cordoned);
        }
        let (registered, active) = (open.len(), open.iter().filter(|it| it.is_active()).count());
        if replicas > registered {
            return invalid(format!(
                "a replication factor of {replicas} needs {replicas} brokers, and the cluster has {registered}"
            ));
        }
        if active == 0 || (active < replicas && active + replicas <= registered) {
            return invalid(format!("only {active} of {registered} brokers are up"));
        }
        self.take_room(partitions, room)?;
        let placer = Placer::new(open.into_iter().filter(|b| b.is_active() || active < replicas));
        let first = image.partition_count();
        Ok((first..first + partitions).map(|nth| placer.place(nth, replicas)).collect())
    }

    pub(super) fn check_assignment(&self, replicas: &[BrokerId]) -> Outcome<()> {
        let invalid = |why: String| Err(Reason::InvalidAssignment.because(why));
        if replicas.is_empty() {
            return invalid("a partition needs at least one replica".into());
        }
        for (at, id) in replicas.iter().enumerate() {
            if self.image().broker(*id).is_none() {
                return invalid(format!("broker {id} is not registered"));
            }
            if replicas[..at].contains(id) {
                return invalid(format!("broker {id} is named twice for one partition"));
            }
        }
        Ok(())
    }

    fn check_assignments(
        &self,
        assigned: Vec<Vec<BrokerId>>,
        size: Option<usize>,
        room: &mut usize,
    ) -> Outcome<Vec<Vec<BrokerId>>> {
        let invalid = |why: String| Err(Reason::InvalidAssignment.because(why));
        let Some(size) = size.or(assigned.first().map(Vec::len)) else {
            return invalid("a topic needs at least one partition".into());
        };
        for replicas in &assigned {
            self.check_assignment(replicas)?;
            if replicas.len() != size {
                return invalid(format!("every partition must have {size} replicas"));
            }
            if !replicas.iter().any(|&id| self.image().is_active(id)) {
                return invalid("every partition needs a replica on a broker that is up".into());
            }
        }
        self.take_room(assigned.len(), room)?;
        Ok(assigned)
    }

    fn add_partitions(&mut self, topic: Uuid, first: i32, assignment: Vec<Vec<BrokerId>>) {
        let min_isr = self.configured_min_isr(topic);
        for (index, replicas) in (first..).zip(assignment) {
            let isr: Vec<_> =
                replicas.iter().copied().filter(|&id| self.image().is_active(id)).collect();
            let partition = Partition {
                leader: isr.first().copied(),
                min_isr: min_isr.min(replicas.len()),
                replicas,
                isr,
                eligible: Vec::new(),
                last_known: Vec::new(),
                blank: Vec::new(),
                reassignment: None,
                leader_epoch: LeaderEpoch(0),
                epoch: PartitionEpoch(0),
            };
            self.push(Record::Partition(PartitionId { topic, index }, partition));
        }
    }

    pub(super) fn delete_topics(&mut self, request: DeleteTopics) -> Vec<Outcome<(Uuid, String)>> {
        let delete = |topic| {
            if !self.settings.delete_topics {
                return Err(Reason::DeletionDisabled.because("delete.topic.enable is false"));
            }
            let id = match topic {
                TopicRef::Name(name) => self.find_topic(&name)?.0,
                TopicRef::Id(id) => id,
            };
            let name =
                self.image().topic(id).map(|topic| topic.name.to_string()).ok_or_else(|| {
                    Reason::UnknownTopicId.because(format!("there is no topic with the id {id}"))
                })?;
            refuse_internal(&name, "cannot be deleted")?;
            self.push(Record::TopicRemoved(id));
            Ok((id, name))
        };
        request.0.into_iter().map(delete).collect()
    }
}
