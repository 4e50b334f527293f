//! A process's coordinators, run as the engine runs them: state ahead of the log, answers behind it.

use std::collections::BTreeSet;

use millrace_coordinator::groups::{Groups, Ticket};
use millrace_coordinator::transactions::{Change, Producer, Transactions};
use millrace_coordinator::{Connection, Entry};
use millrace_metadata::topic_name::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use millrace_metadata::{Image, PartitionId};
use millrace_replica::Commit;
use millrace_wire::batch::{BatchHeader, Marker, Stamp};
use millrace_wire::{ErrorCode, LeaderEpoch, Offset};

use super::audit::Fact;
use super::transactions::Delivery;
use super::{Ask, Message, Request, Response};
use crate::broker::Process;
use crate::disk::{self, Disk};
use crate::network::Port;
use crate::world::Around;

/// The internal topics have one partition each.
pub(super) fn first_of(image: &Image, topic: &str) -> Option<PartitionId> {
    Some(PartitionId { topic: image.topic_id(topic)?, index: 0 })
}

pub(super) struct Shard<R> {
    pub(super) partition: PartitionId,
    pub(super) epoch: LeaderEpoch,
    pub(super) rules: R,
}

/// What happens once a partition has committed all that it holds now.
#[expect(clippy::large_enum_variant, reason = "most effects are messages")]
pub(super) enum Effect {
    Send(Port, Message),
    Record(Fact),
    Deliver(Delivery),
}

#[derive(Default)]
pub(crate) struct Shards {
    pub(super) groups: Option<Shard<Groups>>,
    pub(super) transactions: Option<Shard<Transactions>>,
    /// The members that wait for a ticket.
    pub(super) tickets: Vec<(Ticket, millrace_wire::Str)>,
    /// The requests that wait for the transaction coordinator.
    pub(super) enlisting: BTreeSet<u64>,
    pub(super) deliveries: Vec<Delivery>,
    held: Vec<(PartitionId, LeaderEpoch, Offset, Effect)>,
}

impl Shards {
    pub(crate) fn has_groups(&self) -> bool {
        self.groups.is_some()
    }
}

impl Process {
    /// Drops and loads shards as the leaderships have changed.
    pub(crate) fn follow_leaderships(&mut self, disk: &mut Disk, around: &mut Around<'_>) {
        let term = |topic| {
            let id = first_of(&self.seen.1, topic)?;
            let replica = self.replicas.get(&id).filter(|replica| replica.is_leader())?;
            Some((id, replica.partition().leader_epoch))
        };
        let (groups, transactions) = (term(CONSUMER_OFFSETS), term(TRANSACTION_STATE));
        let next = Connection(around.contents.counter + 1);
        if self.shards.groups.as_ref().map(|it| (it.partition, it.epoch)) != groups {
            self.shards.tickets.clear();
            self.shards.groups = groups.map(|(partition, epoch)| {
                let mut rules = Groups::default();
                for batch in disk.logs[&partition].batches() {
                    let producer = batch.is_transactional().then_some(batch.producer_id);
                    disk::marker_in(batch)
                        .inspect(|it| rules.end_transaction(it.producer_id, it.commit));
                    for entry in &around.contents.entries[batch.crc as usize] {
                        rules
                            .replay(entry, producer, around.now())
                            .expect("it was written by these rules");
                    }
                }
                around.tally.coordinators_loaded += 1;
                around.audit.check_loaded(&rules, &self.seen.1, epoch);
                Shard { partition, epoch, rules }
            });
            self.group_turn(false, None, disk, around, |groups, turn| groups.resume(turn, next));
        }
        if self.shards.transactions.as_ref().map(|it| (it.partition, it.epoch)) != transactions {
            self.shards.deliveries.clear();
            self.shards.transactions = transactions.map(|(partition, epoch)| {
                let mut rules = Transactions::default();
                for batch in disk.logs[&partition].batches() {
                    let change =
                        Change::from_entry(&around.contents.entries[batch.crc as usize][0]);
                    let stamp = Stamp { epoch: batch.leader_epoch, offset: batch.base_offset };
                    rules.apply(change.expect("it was written by these rules"), stamp);
                }
                rules.resume(next);
                Shard { partition, epoch, rules }
            });
            if let Some(Shard { partition, rules, .. }) = &self.shards.transactions {
                let (partition, verdicts) =
                    (*partition, rules.iter().filter_map(|(id, _)| rules.verdict(id)));
                for verdict in verdicts.collect::<Vec<_>>() {
                    self.hold(partition, Effect::Deliver(Delivery(verdict)));
                }
            }
        }
    }

    pub(crate) fn coordinate(
        &mut self,
        from: Port,
        message: Message,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) {
        let (ask, enlisted) = match message {
            Message::Ask(ask) => (ask, None),
            // A request runs once, however often the answer to its call comes.
            Message::Enlisted(ask, _) if !self.shards.enlisting.remove(&ask.number) => return,
            Message::Enlisted(ask, Ok(stamp)) => (ask, Some(stamp)),
            Message::Enlisted(ask, Err(code)) => return self.refuse(&ask, code, around),
            Message::Enlist(ask, place) => return self.enlist(from, ask, place, disk, around),
            Message::Mark(partition, marker) => {
                return self.mark(from, partition, marker, disk, around);
            }
            Message::Marked(partition, stamp) => return self.marked(partition, stamp),
            Message::Answer(..) => unreachable!("brokers ask no client"),
        };
        let outcome = match &ask.request {
            Request::Produce(..) | Request::CommitIn(..) => {
                self.write_in_transaction(&ask, enlisted, disk, around)
            }
            Request::Init(_) | Request::Add(..) | Request::End(..) => {
                self.serve_producer(&ask, disk, around)
            }
            _ => self.serve_member(&ask, disk, around),
        };
        if let Err(code) = outcome {
            self.refuse(&ask, code, around);
        }
    }

    fn refuse(&self, ask: &Ask, code: ErrorCode, around: &mut Around<'_>) {
        around.post(self.port, Port::CLIENTS, Message::Answer(ask.number, Response::Failed(code)));
    }

    pub(super) fn can_commit(&self, partition: PartitionId) -> bool {
        self.replicas.get(&partition).is_some_and(|replica| replica.check_writable(true).is_ok())
    }

    /// Returns the batch's offset.
    pub(super) fn append(
        &mut self,
        partition: PartitionId,
        batch: BatchHeader,
        disk: &mut Disk,
        around: &Around<'_>,
    ) -> Offset {
        let replica = self.replicas.get_mut(&partition).expect("only leaders append");
        let log = disk.logs.entry(partition).or_default();
        let stored = BatchHeader {
            base_offset: log.end(),
            leader_epoch: replica.partition().leader_epoch,
            ..batch
        };
        log.push(stored);
        replica.appended(&stored, disk::marker_in(&stored), around.network.now(), 0);
        stored.base_offset
    }

    pub(super) fn append_entries(
        &mut self,
        partition: PartitionId,
        entries: Vec<Entry>,
        producer: Option<Producer>,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) -> Offset {
        let batch = own_batch(around.contents.store(entries), producer);
        self.append(partition, batch, disk, around)
    }

    pub(super) fn append_marker(
        &mut self,
        partition: PartitionId,
        marker: Marker,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) {
        let batch = disk::marker_batch(around.contents.store(Vec::new()), marker);
        self.append(partition, batch, disk, around);
    }

    pub(super) fn hold(&mut self, partition: PartitionId, effect: Effect) {
        let replica = &self.replicas[&partition];
        self.shards.held.push((
            partition,
            replica.partition().leader_epoch,
            replica.span().end,
            effect,
        ));
    }

    pub(super) fn answer(&mut self, partition: PartitionId, number: u64, response: Response) {
        self.hold(partition, Effect::Send(Port::CLIENTS, Message::Answer(number, response)));
    }

    /// Carries out what has committed, and drops what has been left in doubt.
    pub(crate) fn release(&mut self, around: &mut Around<'_>) {
        let commit_of = |&(partition, epoch, end, _): &(_, _, _, Effect)| {
            self.replicas
                .get(&partition)
                .map_or(Commit::Unknown, |replica| replica.commit_of(epoch, end))
        };
        let is_over = |held: &mut _| matches!(commit_of(held), Commit::Done | Commit::Unknown);
        let done: Vec<_> = self
            .shards
            .held
            .extract_if(.., is_over)
            .filter(|it| commit_of(it) == Commit::Done)
            .collect();
        for (_, epoch, end, effect) in done {
            match effect {
                Effect::Send(to, message) => around.post(self.port, to, message),
                Effect::Record(fact) => around.audit.record(epoch, end, fact),
                Effect::Deliver(delivery)
                    if self.shards.transactions.as_ref().is_some_and(|it| it.epoch == epoch) =>
                {
                    self.send_markers(&delivery, around);
                    self.shards.deliveries.push(delivery);
                }
                Effect::Deliver(_) => {}
            }
        }
    }
}

/// A coordinator's batch, which has no sequence.
pub(super) fn own_batch(content: u32, producer: Option<Producer>) -> BatchHeader {
    match producer {
        Some(Producer { id, epoch }) => disk::transactional_batch(content, id, epoch, -1),
        None => disk::batch(content, -1, -1),
    }
}
