//! Simulated time, and a network that delays, repeats, reorders and loses messages.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;
use millrace_metadata::PartitionId;
use millrace_metadata::controller::{Reply, Request};
use millrace_replica::{Ack, Correction, Follow, Push};
use millrace_wire::BrokerId;
use millrace_wire::batch::BatchHeader;

use crate::scenario::Scenario;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Node {
    Controller,
    Clients,
    Broker(BrokerId),
}

/// A process. What is sent to one never reaches its successor, as with a TCP connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Port {
    pub(crate) node: Node,
    pub(crate) life: u32,
}

impl Port {
    pub(crate) const CONTROLLER: Self = Self { node: Node::Controller, life: 0 };
    pub(crate) const CLIENTS: Self = Self { node: Node::Clients, life: 0 };
}

#[derive(Clone, Debug)]
pub(crate) enum Message {
    Call(Request),
    Reply(Reply),
    /// The metadata log has this many images.
    Metadata(usize),
    Follow(PartitionId, Follow),
    Ack(PartitionId, Ack),
    Push(PartitionId, Push, Vec<BatchHeader>),
    Correct(PartitionId, Correction),
    Produce(PartitionId, BatchHeader),
    /// The batch with this content was acknowledged.
    Produced(PartitionId, u32),
    OutOfOrder(PartitionId, u32),
    Coordination(Box<crate::coordination::Message>),
}

#[derive(Clone, Debug)]
pub(crate) enum Event {
    Deliver {
        from: Port,
        to: Port,
        message: Message,
    },
    Tick(Port),
    Sync(Port),
    Fault,
    Restart(BrokerId),
    /// The end of a controlled shutdown.
    Stop(Port),
    Reconnect(Node, Node),
}

pub(crate) struct Network {
    pub(crate) rng: Rng,
    origin: Instant,
    pub(crate) elapsed: Duration,
    events: BTreeMap<(Duration, u64), Event>,
    scheduled: u64,
    /// Each pair is cut in that direction only.
    pub(crate) cuts: BTreeSet<(Node, Node)>,
    late_percent: u32,
    twice_percent: u32,
    lost_percent: u32,
    /// Pairs that lost a message. A real connection would have broken, and its ends would know.
    pub(crate) broken: BTreeSet<(Node, Node)>,
}

impl Network {
    pub(crate) fn new(rng: Rng, scenario: &Scenario) -> Self {
        Self {
            rng,
            origin: Instant::now(),
            elapsed: Duration::ZERO,
            events: BTreeMap::new(),
            scheduled: 0,
            cuts: BTreeSet::new(),
            late_percent: scenario.late_percent,
            twice_percent: scenario.twice_percent,
            lost_percent: scenario.lost_percent,
            broken: BTreeSet::new(),
        }
    }

    pub(crate) fn now(&self) -> Instant {
        self.origin + self.elapsed
    }

    pub(crate) fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// Mostly short, and sometimes up to `most_ms`.
    pub(crate) fn span(&mut self, most_ms: u64) -> Duration {
        let bound = self.rng.u64(1..=most_ms);
        Duration::from_millis(self.rng.u64(1..=bound))
    }

    pub(crate) fn schedule(&mut self, after: Duration, event: Event) {
        self.scheduled += 1;
        self.events.insert((self.elapsed + after, self.scheduled), event);
    }

    pub(crate) fn next(&mut self) -> Event {
        let ((at, _), event) = self.events.pop_first().expect("ticks never end");
        self.elapsed = at;
        event
    }

    pub(crate) fn send(&mut self, from: Port, to: Port, message: Message) {
        self.transmit(from, to, message, self.twice_percent);
    }

    pub(crate) fn send_once(&mut self, from: Port, to: Port, message: Message) {
        self.transmit(from, to, message, 0);
    }

    fn transmit(&mut self, from: Port, to: Port, message: Message, twice_percent: u32) {
        if self.cuts.contains(&(from.node, to.node)) || self.chance(self.lost_percent) {
            self.broken.extend([(from.node, to.node), (to.node, from.node)]);
            return;
        }
        if self.chance(twice_percent) {
            let after = self.span(4000);
            self.schedule(after, Event::Deliver { from, to, message: message.clone() });
        }
        let most_ms = if self.chance(self.late_percent) { 3000 } else { 30 };
        let after = self.span(most_ms);
        self.schedule(after, Event::Deliver { from, to, message });
    }

    pub(crate) fn heal(&mut self) {
        self.cuts.clear();
        (self.late_percent, self.twice_percent, self.lost_percent) = (0, 0, 0);
    }
}
