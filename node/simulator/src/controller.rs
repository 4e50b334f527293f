//! The controller's node: runs the real decisions, commits them, and checks each one.

use millrace_metadata::controller::{Controller, Decision, Notice, Reply, Request, Settings};
use millrace_metadata::{Configs, Image, Partition, PartitionId};
use millrace_wire::{BrokerId, Uuid};

use crate::network::{Message, Port};
use crate::scenario::{SESSION, TICK};
use crate::world::World;

pub(crate) fn take_over(image: &Image, now: std::time::Instant) -> (Controller, Decision<()>) {
    let settings = Settings {
        node: BrokerId(-1),
        session_timeout: SESSION,
        default_partitions: 1,
        default_replicas: 3,
        partitions_max: usize::MAX,
        delete_topics: true,
        rebalance_interval: Some(TICK * 50),
        file: Configs::from(
            ["offsets.topic", "transaction.state.log"]
                .map(|topic| (format!("{topic}.num.partitions"), "1".into())),
        ),
    };
    Controller::take_over(settings, image, Uuid::from_random(1), now)
}

impl World {
    pub(crate) fn image(&self) -> &std::sync::Arc<Image> {
        self.images.last().expect("the log starts with an empty image")
    }

    pub(crate) fn decide(&mut self, request: Request) -> Reply {
        let image = self.image().clone();
        let decision = self.controller.decide(&image, request, self.network.now());
        self.commit(decision)
    }

    pub(crate) fn tick_controller(&mut self) {
        let image = self.image().clone();
        let decision = self.controller.tick(&image, self.network.now());
        self.commit(decision);
        self.announce();
    }

    /// As Raft does, it sends the log to every node that is behind.
    fn announce(&mut self) {
        for process in self.brokers.iter().filter_map(|broker| broker.process.as_ref()) {
            if process.seen.0 < self.images.len() {
                self.network.send(
                    Port::CONTROLLER,
                    process.port,
                    Message::Metadata(self.images.len()),
                );
            }
        }
    }

    pub(crate) fn commit<R>(&mut self, decision: Decision<R>) -> R {
        if decision.records.is_empty() {
            return decision.reply;
        }
        let before = self.image().clone();
        let mut image = Image::clone(&before);
        for record in &decision.records {
            self.trace(format_args!("  commit {record:?}"));
            image.replay(record);
        }
        self.images.push(image.into());
        let image = self.image().clone();
        for (id, after) in image.partitions() {
            let Some(before) = before.partition(id).filter(|before| *before != after) else {
                continue;
            };
            let reported = decision.notices.iter().any(|notice| matches!(notice, Notice::PossibleLoss { partition, .. } if *partition == id));
            self.check_change(before, after, reported);
            if reported {
                self.check_recovery(id, before, after);
            }
        }
        self.announce();
        decision.reply
    }

    fn check_change(&mut self, before: &Partition, after: &Partition, reported: bool) {
        assert!(after.epoch > before.epoch, "rule 2: a change kept its partition epoch");
        assert!(
            after.leader.is_none_or(|leader| after.isr.contains(&leader)),
            "rule 2: a leader is outside the ISR"
        );
        self.tally.moves_finished +=
            u64::from(before.reassignment.is_some() && after.reassignment.is_none());
        if after.leader != before.leader {
            assert!(
                after.leader_epoch > before.leader_epoch,
                "rule 2: a new leader kept the leader epoch"
            );
            self.tally.leader_changes += 1;
            self.tally.eligible_elections +=
                u64::from(after.leader.is_some_and(|leader| before.eligible.contains(&leader)));
        }
        self.tally.recoveries += u64::from(reported);
    }

    /// An election without a safe candidate.
    fn check_recovery(&mut self, id: PartitionId, before: &Partition, after: &Partition) {
        let winner = after.leader.expect("a recovery has a winner");
        if !self.unclean_election_ordered {
            let image = self.images.last().expect("the log starts with an empty image");
            assert!(before.eligible.is_empty(), "rule 4: a safe candidate was passed over");
            assert!(
                before.replicas.iter().all(|&replica| image.is_active(replica)),
                "rule 4: not every replica was asked"
            );
            assert!(
                !self.new_disks.contains(&(id, winner)),
                "rule 4: a replica on a new disk won unordered"
            );
        }
        if self.has_lost_data_unnoticed(winner) {
            // Its report is from before it crashed. It serves nothing, and the next election decides.
            return;
        }
        if self.scenario.reckless {
            let log =
                self.brokers[winner.0 as usize].disk.logs.get(&id).cloned().unwrap_or_default();
            self.ledger.0.entry(id).or_default().overrule(&log, after.leader_epoch);
        }
    }
}
