//! Brokers coming and going: registration, fencing, draining and removal.

use millrace_wire::{BrokerId, Uuid};
use serde::{Deserialize, Serialize};

use super::{Draft, Heartbeat, Notice, Outcome, Reason};
use crate::{Address, Broker, BrokerEpoch, BrokerState, Endpoint, Partition, PartitionId, Record};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Register {
    pub id: BrokerId,
    pub incarnation: Uuid,
    pub directory: Uuid,
    pub rack: Option<String>,
    pub endpoints: Vec<Endpoint>,
    pub peer_address: Address,
    pub metadata_version_max: u16,
    /// The epoch in the clean-stop marker.
    pub clean_stop: Option<BrokerEpoch>,
    /// The registration that this one replaces. It keeps a late request from a dead process from
    /// displacing a live one.
    pub replaces: Option<BrokerEpoch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Registration {
    Accepted(BrokerEpoch),
    /// Ask again, naming this as the registration to replace.
    Replaces(Option<BrokerEpoch>),
    /// A live broker on another data directory has this id.
    IdInUse(Address),
    /// The cluster is at this metadata version, which the broker cannot read.
    TooOld(u16),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Drain {
    pub broker: BrokerId,
    pub epoch: BrokerEpoch,
    /// For each partition with acknowledged writes that have not committed, the followers that are
    /// not known to have them.
    pub lacking: Vec<(PartitionId, Vec<BrokerId>)>,
    /// Whether such a follower may take over, where no other can.
    pub accepts_loss: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Drained {
    Done {
        moved: Vec<PartitionId>,
        /// The partitions that the broker still leads, because no other replica is in sync.
        without_successor: Vec<PartitionId>,
        /// How many of the partitions with a replica on the broker cannot commit now.
        under_min_isr: usize,
    },
    /// Nothing changed, because this many partitions would have lost acknowledged writes.
    Postponed { unreplicated: usize },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Unregister(pub BrokerId);

impl Draft<'_> {
    pub(super) fn register(&mut self, request: Register) -> Registration {
        let before = self.image().broker(request.id).cloned();
        let before_epoch = before.as_ref().map(|before| before.epoch);
        let same_disk = before.as_ref().is_some_and(|before| before.directory == request.directory);
        match before {
            Some(before) if before.incarnation == request.incarnation => {
                return Registration::Accepted(before.epoch);
            }
            Some(before) if !same_disk && !before.is_fenced() => {
                return Registration::IdInUse(before.peer_address);
            }
            _ if request.metadata_version_max < self.image().metadata_version() => {
                return Registration::TooOld(self.image().metadata_version());
            }
            _ if request.replaces != before_epoch => return Registration::Replaces(before_epoch),
            _ => {}
        }
        let id = request.id;
        let epoch = BrokerEpoch(self.image().last_broker_epoch().0 + 1);
        self.push(Record::Broker(Broker {
            id,
            epoch,
            incarnation: request.incarnation,
            directory: request.directory,
            rack: request.rack,
            endpoints: request.endpoints,
            peer_address: request.peer_address,
            metadata_version_max: request.metadata_version_max,
            state: BrokerState::Fenced,
            fences: 0,
            barred: false,
        }));
        self.notify(Notice::Registered(id));
        let intact = same_disk && request.clean_stop == before_epoch;
        self.change_hosted(id, |partition| {
            if !intact {
                partition.distrust(id);
            }
            if !same_disk && !partition.blank.contains(&id) {
                partition.blank.push(id);
            }
        });
        Registration::Accepted(epoch)
    }

    pub(super) fn lift_fence(&mut self, beat: &Heartbeat) {
        let Some(broker) = self.registration(beat.broker, beat.epoch) else { return };
        if broker.is_fenced() && !broker.barred && broker.fences == beat.fences {
            self.notify(Notice::Unfenced(broker.id));
            self.set_state(Broker { state: BrokerState::Active, ..broker });
        }
    }

    pub(super) fn fence(&mut self, id: BrokerId, cause: &'static str) {
        let Some(broker) = self.image().broker(id).cloned() else { return };
        self.notify(if broker.barred {
            Notice::Left(id)
        } else {
            Notice::Fenced { broker: id, cause }
        });
        self.set_state(Broker { state: BrokerState::Fenced, fences: broker.fences + 1, ..broker });
    }

    pub(super) fn drain(&mut self, request: Drain) -> Outcome<Drained> {
        let Drain { broker: id, epoch, lacking, accepts_loss } = request;
        let broker = self.registration(id, epoch).ok_or_else(|| {
            Reason::UnknownBroker.because(format!("broker {id} is not registered at epoch {epoch}"))
        })?;
        let mut moved = self.partitions_where(|partition| partition.leader == Some(id));
        if !broker.barred {
            let (successors, unreplicated) = self.successors(id, &lacking);
            if unreplicated > 0 && !accepts_loss {
                return Ok(Drained::Postponed { unreplicated });
            }
            self.notify(Notice::Draining(id));
            let state = if broker.is_active() { BrokerState::Draining } else { broker.state };
            self.push(Record::Broker(Broker { state, barred: true, ..broker }));
            for (partition, successor) in successors {
                self.change(partition, |partition| partition.leader = Some(successor));
            }
            self.change_hosted(id, |_| {});
        }
        let without_successor = self.partitions_where(|partition| partition.leader == Some(id));
        moved.retain(|&led| self.image().partition(led).is_some_and(|p| p.leader != Some(id)));
        let stalled = self.partitions_where(|p| p.replicas.contains(&id) && p.is_under_min_isr());
        Ok(Drained::Done { moved, without_successor, under_min_isr: stalled.len() })
    }

    /// An in-sync follower that lacks nothing for each of these partitions, and the number of
    /// those whose in-sync followers all lack something.
    fn successors(
        &self,
        leader: BrokerId,
        lacking: &[(PartitionId, Vec<BrokerId>)],
    ) -> (Vec<(PartitionId, BrokerId)>, usize) {
        let (mut successors, mut unreplicated) = (Vec::new(), 0);
        for (id, lacking) in lacking {
            let led = self.image().partition(*id).filter(|p| p.leader == Some(leader));
            let Some(partition) = led else { continue };
            let followers = || {
                partition.replicas.iter().filter(|&&r| r != leader && partition.isr.contains(&r))
            };
            match followers().find(|follower| !lacking.contains(follower)) {
                Some(&complete) => successors.push((*id, complete)),
                None => unreplicated += usize::from(followers().next().is_some()),
            }
        }
        (successors, unreplicated)
    }

    pub(super) fn unregister(&mut self, Unregister(id): Unregister) -> Outcome<()> {
        let broker = self.image().broker(id).ok_or_else(|| {
            Reason::UnknownBroker.because(format!("broker {id} is not registered"))
        })?;
        let hosted = self.partitions_where(|partition| partition.replicas.contains(&id)).len();
        if !broker.is_fenced() && hosted > 0 {
            return Err(Reason::InvalidRequest.because(format!(
                "broker {id} is running and holds {hosted} replicas: move them, or stop it first"
            )));
        }
        if self.image().brokers().count() == 1 {
            return Err(Reason::InvalidRequest.because("the only broker cannot be unregistered"));
        }
        self.notify(Notice::Unregistered(id));
        self.push(Record::BrokerRemoved(id));
        self.change_hosted(id, |partition| partition.distrust(id));
        Ok(())
    }

    fn registration(&self, id: BrokerId, epoch: BrokerEpoch) -> Option<Broker> {
        self.image().broker(id).filter(|broker| broker.epoch == epoch).cloned()
    }

    fn set_state(&mut self, broker: Broker) {
        let id = broker.id;
        self.push(Record::Broker(broker));
        self.change_hosted(id, |_| {});
    }

    fn change_hosted(&mut self, broker: BrokerId, edit: impl Fn(&mut Partition)) {
        for id in self.partitions_where(|partition| partition.replicas.contains(&broker)) {
            self.change(id, &edit);
        }
    }
}
