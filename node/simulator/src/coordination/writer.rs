//! A transactional producer. Each transaction writes to some partitions, and commits its own
//! number as an offset.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use millrace_coordinator::Connection;
use millrace_coordinator::groups::Commit;
use millrace_coordinator::transactions::{Init, Producer};
use millrace_metadata::PartitionId;
use millrace_metadata::topic_name::CONSUMER_OFFSETS;
use millrace_wire::Str;

use super::member::offsets;
use super::session::Session;
use super::{InTransaction, Request, Response};
use crate::disk;
use crate::scenario::TOPIC;
use crate::world::Around;

const TRANSACTION_TIMEOUT_MS: i32 = 3000;

#[derive(Clone, Copy, Debug)]
enum Step {
    Init,
    Add,
    /// With the record's content.
    Produce(PartitionId, u32),
    CommitOffset,
    End(bool),
}

pub(super) struct Writer {
    id: Str,
    epoch_each: bool,
    session: Session,
    producer: Option<Producer>,
    sequences: BTreeMap<PartitionId, i32>,
    /// The number of the transaction under way, and what is left of it.
    transaction: usize,
    steps: VecDeque<Step>,
    /// Whether the first step has been sent before.
    is_retry: bool,
    idle_until: Duration,
}

impl Writer {
    pub(super) fn new(epoch_each: bool) -> Self {
        Self {
            id: Str::from_static(if epoch_each { "new" } else { "old" }),
            epoch_each,
            session: Session::default(),
            producer: None,
            sequences: BTreeMap::new(),
            transaction: 0,
            steps: [Step::Init].into(),
            is_retry: false,
            idle_until: Duration::ZERO,
        }
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.steps.is_empty()
    }

    pub(super) fn tick(&mut self, writing: bool, around: &mut Around<'_>) {
        if self.session.is_waiting(around) || around.network.elapsed < self.idle_until {
            return;
        }
        match around.network.rng.u32(..100) {
            _ if self.steps.is_empty() && writing => self.plan(around),
            _ if !around.faulty => {}
            0 => self.restart(),
            1 => self.idle_until = around.network.elapsed + around.network.span(8000),
            // It gives up on a write whose fate it does not know. The old protocol then needs a new epoch.
            2..30
                if self.is_retry
                    && matches!(
                        self.steps.front(),
                        Some(Step::Produce(..) | Step::CommitOffset)
                    ) =>
            {
                self.steps = [Step::End(false)]
                    .into_iter()
                    .chain((!self.epoch_each).then_some(Step::Init))
                    .collect();
            }
            _ => {}
        }
        self.send(around);
    }

    fn restart(&mut self) {
        (self.producer, self.steps, self.session) = (None, [Step::Init].into(), Session::default());
    }

    fn plan(&mut self, around: &mut Around<'_>) {
        self.transaction = around.audit.begin(&self.id);
        self.steps.extend((!self.epoch_each).then_some(Step::Add));
        let topic =
            around.images.last().and_then(|image| image.topic_id(TOPIC)).expect("it has been made");
        for _ in 0..around.network.rng.usize(1..4) {
            let partition =
                PartitionId { topic, index: around.network.rng.i32(0..around.scenario.partitions) };
            let content = around.contents.store(Vec::new());
            around.audit.will_write(self.transaction, content);
            self.steps.push_back(Step::Produce(partition, content));
        }
        self.steps.extend([Step::CommitOffset, Step::End(around.network.chance(65))]);
    }

    fn send(&mut self, around: &mut Around<'_>) {
        let Some(&step) = self.steps.front() else { return };
        self.is_retry = true;
        let (id, epoch_each) = (self.id.clone(), self.epoch_each);
        let Some(producer) = self.producer.filter(|_| !matches!(step, Step::Init)) else {
            let init = Init {
                id,
                timeout_ms: TRANSACTION_TIMEOUT_MS,
                known: self.producer,
                connection: Connection(0),
            };
            return self.session.ask(Request::Init(init), around);
        };
        let within = InTransaction { id: id.clone(), producer, epoch_each };
        let request = match step {
            Step::Init => unreachable!("it was sent above"),
            Step::Add => {
                let places = self.steps.iter().filter_map(|step| match step {
                    Step::Produce(partition, _) => Some((TOPIC.into(), partition.index)),
                    Step::CommitOffset => Some((CONSUMER_OFFSETS.into(), 0)),
                    _ => None,
                });
                Request::Add(id, producer, places.collect())
            }
            Step::Produce(partition, content) => {
                let sequence = self.sequences.get(&partition).copied().unwrap_or(0);
                Request::Produce(
                    within,
                    partition,
                    disk::transactional_batch(content, producer.id, producer.epoch, sequence),
                )
            }
            Step::CommitOffset => {
                let topics = offsets([0], self.transaction as i64);
                Request::CommitIn(
                    within,
                    Commit {
                        group: id,
                        epoch: -1,
                        producer: Some(producer.id),
                        topics,
                        ..Commit::default()
                    },
                )
            }
            Step::End(commit) => {
                around.audit.asks_to_end(self.transaction, commit);
                Request::End(within, commit)
            }
        };
        self.session.ask(request, around);
    }

    pub(super) fn receive(&mut self, number: u64, response: &Response, around: &mut Around<'_>) {
        if !self.session.takes(number, response) {
            return;
        }
        self.is_retry = false;
        match (self.steps.pop_front(), response) {
            (_, Response::Failed(_)) => return self.restart(),
            (Some(Step::Produce(partition, _)), _) => {
                *self.sequences.entry(partition).or_default() += 1
            }
            (Some(Step::End(commit)), _) => {
                around.audit.has_ended(self.transaction, commit);
                around.tally.transactions_committed += u64::from(commit);
            }
            _ => {}
        }
        if let &Response::Producer(producer) = response
            && self.producer.replace(producer) != Some(producer)
        {
            self.sequences.clear();
        }
        self.send(around);
    }
}
