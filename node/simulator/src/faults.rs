//! What goes wrong, and what people do to a cluster meanwhile.

use millrace_metadata::PartitionId;
use millrace_metadata::controller::{
    AlterConfigs, ConfigChange, ConfigEdit, ConfigTarget, ElectLeaders, Election, Move, Reassign,
    Request,
};
use millrace_wire::{BrokerId, Offset, Uuid};

use crate::disk::Disk;
use crate::network::{Event, Node};
use crate::world::World;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// The process dies, and the page cache lives on.
    Kill,
    /// What was not synced may be gone.
    PowerCut,
    /// All brokers at once.
    Blackout,
    Wipe,
    /// The disk goes back to a snapshot, clean-stop marker and all.
    Restore,
    Pause,
    Isolate,
    /// One link, in one direction or both.
    Cut,
    Drain,
    NewController,
    Move,
    CancelMove,
    ChangeMinIsr,
    ElectPreferred,
}

pub(crate) const ALL: [Fault; 14] = {
    use Fault::*;
    [
        Kill,
        PowerCut,
        Blackout,
        Wipe,
        Restore,
        Pause,
        Isolate,
        Cut,
        Drain,
        NewController,
        Move,
        CancelMove,
        ChangeMinIsr,
        ElectPreferred,
    ]
};

impl World {
    pub(crate) fn inject_fault(&mut self) {
        let weighted = ALL.iter().zip(&self.scenario.weights);
        let choices: Vec<_> = weighted
            .flat_map(|(&fault, &weight)| std::iter::repeat_n(fault, weight as usize))
            .collect();
        let Some(&fault) = self.network.rng.choice(&choices) else { return };
        let image = self.image().clone();
        let nth = self.network.rng.i32(0..image.partition_count() as i32);
        let (partition, record) =
            image.partitions().nth(nth as usize).expect("there are that many");
        let leader = record.leader;
        let target =
            leader.filter(|_| self.network.chance(40)).unwrap_or_else(|| self.any_broker());
        self.trace(format_args!("fault {fault:?} on broker {target}, {partition:?}"));
        self.tally.faults += 1;
        match fault {
            Fault::Kill => self.kill(target),
            Fault::PowerCut => self.cut_power(target),
            Fault::Blackout if self.network.chance(30) => {
                (0..self.scenario.brokers as i32).for_each(|id| self.cut_power(BrokerId(id)));
            }
            Fault::Blackout => {}
            Fault::Wipe => self.wipe(target),
            Fault::Restore => self.restore(target),
            Fault::Pause => {
                let until = self.network.elapsed + self.network.span(4000);
                if let Some(process) = &mut self.brokers[target.0 as usize].process {
                    process.paused_until = until;
                }
            }
            Fault::Isolate => {
                let after = self.network.span(5000);
                for other in self.nodes().into_iter().filter(|&node| node != Node::Clients) {
                    self.cut(Node::Broker(target), other, after);
                    self.cut(other, Node::Broker(target), after);
                }
            }
            Fault::Cut => {
                let (nodes, after) = (self.nodes(), self.network.span(6000));
                let other = nodes[self.network.rng.usize(..nodes.len())];
                let ways = self.network.rng.u8(1..=3);
                for (bit, from, to) in
                    [(1, Node::Broker(target), other), (2, other, Node::Broker(target))]
                {
                    if ways & bit != 0 {
                        self.cut(from, to, after);
                    }
                }
            }
            Fault::Drain => {
                if let Some(process) = &mut self.brokers[target.0 as usize].process {
                    process.draining = true;
                    let after = self.network.span(800);
                    self.network.schedule(after, Event::Stop(process.port));
                }
            }
            Fault::NewController => {
                let (controller, decision) =
                    crate::controller::take_over(self.image(), self.network.now());
                self.controller = controller;
                self.commit(decision);
            }
            Fault::Move => {
                let mut brokers: Vec<_> = (0..self.scenario.brokers as i32).map(BrokerId).collect();
                self.network.rng.shuffle(&mut brokers);
                brokers.truncate(self.network.rng.usize(2..=4));
                self.reassign(partition, Some(brokers));
            }
            Fault::CancelMove => self.reassign(partition, None),
            Fault::ChangeMinIsr => {
                let value = self.network.rng.usize(self.scenario.min_isr.clone());
                let edits =
                    vec![("min.insync.replicas".into(), ConfigEdit::Set(value.to_string()))];
                let change = ConfigChange {
                    target: ConfigTarget::Topic(self.name_of(partition)),
                    replace: false,
                    edits,
                };
                self.decide(Request::AlterConfigs(AlterConfigs {
                    changes: vec![change],
                    validate_only: false,
                }));
            }
            Fault::ElectPreferred => self.elect(Election::Preferred, partition),
        }
    }

    fn any_broker(&mut self) -> BrokerId {
        BrokerId(self.network.rng.i32(0..self.scenario.brokers as i32))
    }

    fn nodes(&self) -> Vec<Node> {
        self.brokers
            .iter()
            .map(|broker| Node::Broker(broker.id))
            .chain([Node::Controller, Node::Clients])
            .collect()
    }

    fn cut(&mut self, from: Node, to: Node, span: std::time::Duration) {
        self.network.cuts.insert((from, to));
        self.network.schedule(span, Event::Reconnect(from, to));
    }

    fn name_of(&self, partition: PartitionId) -> String {
        self.image().topic(partition.topic).expect("no topic is deleted").name.to_string()
    }

    fn reassign(&mut self, partition: PartitionId, target: Option<Vec<BrokerId>>) {
        let moves = vec![Move { topic: self.name_of(partition), index: partition.index, target }];
        self.decide(Request::Reassign(Reassign { moves, allow_new_replication_factor: true }));
    }

    pub(crate) fn elect(&mut self, election: Election, partition: PartitionId) {
        self.unclean_election_ordered = election == Election::Unclean;
        self.decide(Request::ElectLeaders(ElectLeaders {
            election,
            partitions: vec![(self.name_of(partition), partition.index)],
        }));
        self.unclean_election_ordered = false;
    }

    fn kill(&mut self, id: BrokerId) {
        self.brokers[id.0 as usize].process = None;
        if self.network.chance(50) {
            self.controller.refused(id, self.network.now());
        }
        self.restart_later(id);
    }

    pub(crate) fn restart_later(&mut self, id: BrokerId) {
        let after = self.network.span(4000);
        self.network.schedule(after, Event::Restart(id));
    }

    /// The rules hold while fewer replicas lose data than the minimum ISR.
    fn may_lose_data(&self, id: BrokerId) -> bool {
        let others = self.damaged.iter().filter(|&&damaged| damaged != id).count();
        self.scenario.reckless || (others == 0 && *self.scenario.min_isr.start() > 1)
    }

    fn note_loss(&mut self, id: BrokerId) {
        self.damaged.insert(id);
        // The controller cannot know before the next process registers.
        let broker = &self.brokers[id.0 as usize];
        self.lost_in_life.insert(id, broker.lives);
    }

    fn cut_power(&mut self, id: BrokerId) {
        self.kill(id);
        // What a replica has not acknowledged is not its to lose.
        let harmless = self.scenario.syncs_first;
        if !harmless && !self.may_lose_data(id) {
            return;
        }
        let mut lost = false;
        for log in self.brokers[id.0 as usize].disk.logs.values_mut() {
            let kept = Offset(self.network.rng.i64(log.synced.0..=log.end().0));
            lost |= kept < log.end();
            log.truncate(kept);
        }
        if lost && !harmless {
            self.note_loss(id);
        }
    }

    fn restore(&mut self, id: BrokerId) {
        let broker = &self.brokers[id.0 as usize];
        let backup =
            broker.backup.clone().filter(|backup| backup.directory == broker.disk.directory);
        if let Some(backup) = backup.filter(|_| self.may_lose_data(id)) {
            self.kill(id);
            self.brokers[id.0 as usize].disk = backup;
            self.note_loss(id);
        }
    }

    fn wipe(&mut self, id: BrokerId) {
        if self.may_lose_data(id) {
            self.kill(id);
            self.brokers[id.0 as usize].disk =
                Disk::new(Uuid::from_random(self.network.rng.u128(..)));
            self.note_loss(id);
        }
    }
}
