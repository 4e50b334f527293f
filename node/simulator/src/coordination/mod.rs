//! Groups and transactions: the coordinators' real rules over the simulated partitions, clients
//! that use them, and the checks of what those clients were promised.

mod audit;
mod groups;
mod member;
mod session;
mod shard;
mod transactions;
mod writer;

use std::time::Duration;

pub(crate) use audit::Audit;
use member::Member;
use millrace_coordinator::groups::{Assignor, Commit, Deferred, Settings};
use millrace_coordinator::transactions::{Init, Place, Producer};
use millrace_coordinator::{Connection, Entry};
use millrace_metadata::PartitionId;
use millrace_wire::batch::{BatchHeader, Marker, Stamp};
use millrace_wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use millrace_wire::messages::heartbeat::HeartbeatRequest;
use millrace_wire::messages::join_group::JoinGroupRequest;
use millrace_wire::messages::sync_group::SyncGroupRequest;
use millrace_wire::{ErrorCode, Str};
pub(crate) use shard::Shards;
use writer::Writer;

use crate::network::Port;
use crate::world::Around;

const SESSION: Duration = Duration::from_millis(1500);
const GROUP: Str = Str::from_static("readers");

fn group_settings() -> Settings {
    Settings {
        cap: millrace_coordinator::Cap::NONE,
        classic_session: SESSION..=SESSION,
        classic_initial_delay: Duration::from_millis(100),
        classic_members_max: 100,
        consumer_session: SESSION,
        consumer_heartbeat: SESSION / 5,
        consumer_members_max: 100,
        assignors: vec![Assignor::Uniform],
        upgrades: true,
        downgrades: true,
        lag_window: Duration::MAX,
        metadata_bytes_max: 0,
        retention_ms: i64::MAX,
        retention_interval: Duration::MAX,
    }
}

/// A client's request. It may come late, but never twice: a retry is a new one, on a new connection.
#[derive(Clone, Debug)]
pub(crate) struct Ask {
    number: u64,
    connection: Connection,
    request: Request,
}

#[derive(Clone, Debug)]
enum Request {
    Init(Init),
    Add(Str, Producer, Vec<Place>),
    Produce(InTransaction, PartitionId, BatchHeader),
    CommitIn(InTransaction, Commit),
    End(InTransaction, bool),
    Join(JoinGroupRequest),
    Sync(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    ConsumerHeartbeat(ConsumerGroupHeartbeatRequest),
    Commit(Commit),
}

#[derive(Clone, Debug)]
struct InTransaction {
    id: Str,
    producer: Producer,
    /// Whether it speaks the protocol of KIP-890.
    epoch_each: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Response {
    Done,
    Producer(Producer),
    Deferred(Deferred),
    ConsumerHeartbeat(ConsumerGroupHeartbeatResponse),
    Failed(ErrorCode),
    /// The connection was closed.
    Closed,
}

#[derive(Clone, Debug)]
pub(crate) enum Message {
    Ask(Ask),
    Answer(u64, Response),
    /// From a partition to the transaction coordinator, for a request that waits.
    Enlist(Ask, Place),
    Enlisted(Ask, Result<Stamp, ErrorCode>),
    Mark(PartitionId, Marker),
    Marked(PartitionId, Stamp),
}

/// What the batches hold, which the simulated logs have no room for.
#[derive(Default)]
pub(crate) struct Contents {
    /// By the number that stands in for a batch's CRC.
    entries: Vec<Vec<Entry>>,
    /// Counts connections, requests, producer ids and offsets alike, so that each rises.
    counter: u64,
}

impl Contents {
    fn store(&mut self, entries: Vec<Entry>) -> u32 {
        self.entries.push(entries);
        self.entries.len() as u32 - 1
    }

    fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}

#[derive(Default)]
pub(crate) struct Clients {
    writers: Vec<Writer>,
    members: Vec<Member>,
}

impl Clients {
    pub(crate) fn new() -> Self {
        Self {
            writers: [false, true].map(Writer::new).into(),
            members: (0..3).map(|_| Member::default()).collect(),
        }
    }

    pub(crate) fn tick(&mut self, writing: bool, around: &mut Around<'_>) {
        self.writers.iter_mut().for_each(|writer| writer.tick(writing, around));
        self.members.iter_mut().for_each(|member| member.tick(writing, around));
    }

    pub(crate) fn receive(&mut self, message: Message, around: &mut Around<'_>) {
        let Message::Answer(number, response) = message else {
            unreachable!("clients get only answers")
        };
        self.writers.iter_mut().for_each(|writer| writer.receive(number, &response, around));
        self.members.iter_mut().for_each(|member| member.receive(number, &response, around));
    }

    pub(crate) fn are_at_rest(&self) -> bool {
        self.writers.iter().all(Writer::is_at_rest)
    }
}

impl Around<'_> {
    fn post(&mut self, from: Port, to: Port, message: Message) {
        let once = matches!(message, Message::Ask(_));
        let message = crate::network::Message::Coordination(message.into());
        if once {
            self.network.send_once(from, to, message)
        } else {
            self.network.send(from, to, message)
        }
    }
}
