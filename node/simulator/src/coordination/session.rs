//! A client's way to ask: one request at a time, given up with its connection when it takes too long.

use std::time::Duration;

use millrace_coordinator::Connection;
use millrace_metadata::PartitionId;
use millrace_metadata::topic_name::{CONSUMER_OFFSETS, TRANSACTION_STATE};

use super::shard::first_of;
use super::{Ask, Message, Request, Response};
use crate::network::Port;
use crate::world::Around;

const TIMEOUT: Duration = Duration::from_millis(500);
/// A join waits for the other members.
const JOIN_TIMEOUT: Duration = Duration::from_millis(2500);

#[derive(Default)]
pub(super) struct Session {
    /// With whom it is to.
    connections: Vec<(Port, Connection)>,
    /// The request's number, and when it is given up.
    awaited: Option<(u64, Duration)>,
}

impl Session {
    pub(super) fn is_waiting(&mut self, around: &Around<'_>) -> bool {
        if self.awaited.take_if(|(_, until)| *until <= around.network.elapsed).is_some() {
            self.connections.clear();
        }
        self.awaited.is_some()
    }

    pub(super) fn ask(&mut self, mut request: Request, around: &mut Around<'_>) {
        let image = around.images.last().expect("there is always one");
        let partition: Option<PartitionId> = match &request {
            Request::Produce(_, partition, _) => Some(*partition),
            Request::Init(_) | Request::Add(..) | Request::End(..) => {
                first_of(image, TRANSACTION_STATE)
            }
            _ => first_of(image, CONSUMER_OFFSETS),
        };
        let Some(to) = partition.and_then(|partition| around.supposed_leader(partition)) else {
            return;
        };
        let number = around.contents.next();
        if self.connections.iter().all(|(port, _)| *port != to) {
            self.connections.push((to, Connection(number)));
        }
        let &(_, connection) =
            self.connections.iter().find(|(port, _)| *port == to).expect("it was added");
        if let Request::Init(init) = &mut request {
            init.connection = connection;
        }
        let patience = if matches!(request, Request::Join(_)) { JOIN_TIMEOUT } else { TIMEOUT };
        self.awaited = Some((number, around.network.elapsed + patience));
        around.post(Port::CLIENTS, to, Message::Ask(Ask { number, connection, request }));
    }

    /// Whether this is the awaited answer, and calls for more than asking again.
    pub(super) fn takes(&mut self, number: u64, response: &Response) -> bool {
        if self.awaited.take_if(|(awaited, _)| *awaited == number).is_none() {
            return false;
        }
        match response {
            Response::Closed => {
                self.connections.clear();
                false
            }
            Response::Failed(code) => !code.is_retriable(),
            _ => true,
        }
    }
}
