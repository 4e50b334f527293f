//! A partition's clients: an idempotent `acks=all` producer, and a careless one beside it.

use std::collections::VecDeque;
use std::time::Duration;

use millrace_metadata::PartitionId;
use millrace_wire::batch::BatchHeader;

use crate::disk;
use crate::network::{Message, Port};
use crate::world::Around;

const IN_FLIGHT_MAX: usize = 5;
const RETRY_AFTER: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(crate) struct Producer {
    id: i64,
    next_sequence: i32,
    /// Each batch has a content of its own, and they rise.
    last_content: u32,
    pub(crate) last_acknowledged: u32,
    /// With when each was last sent.
    in_flight: VecDeque<(BatchHeader, Duration)>,
}

impl Producer {
    pub(crate) fn last_content(&self) -> u32 {
        self.last_content
    }

    pub(crate) fn tick(&mut self, partition: PartitionId, writing: bool, around: &mut Around<'_>) {
        let now = around.network.elapsed;
        for (batch, sent) in
            self.in_flight.iter_mut().filter(|(_, sent)| now - *sent >= RETRY_AFTER)
        {
            *sent = now;
            send(partition, *batch, around);
        }
        let has_room = self.in_flight.front().is_none_or(|(oldest, _)| {
            self.next_sequence - oldest.base_sequence < IN_FLIGHT_MAX as i32
        });
        if writing && has_room && around.network.chance(around.scenario.write_percent) {
            let batch = self.batch(self.id, self.next_sequence);
            self.next_sequence += 1;
            self.in_flight.push_back((batch, now));
            send(partition, batch, around);
        }
        // These are taken under the minimum ISR too, and so make the tails that differ.
        if writing && around.network.chance(around.scenario.write_percent / 2) {
            send(partition, self.batch(-1, -1), around);
        }
    }

    pub(crate) fn acknowledged(&mut self, content: u32) {
        self.last_acknowledged = self.last_acknowledged.max(content);
        self.in_flight.retain(|(batch, _)| batch.crc != content);
    }

    /// Where the partition may have forgotten it, a producer gives up on its sequence and starts anew.
    pub(crate) fn out_of_order(&mut self, content: u32, may_be_forgotten: bool) {
        if may_be_forgotten
            && self.in_flight.front().is_some_and(|(oldest, _)| oldest.crc == content)
        {
            (self.id, self.next_sequence) = (self.id + 1, 0);
            self.in_flight.clear();
        }
    }

    fn batch(&mut self, producer_id: i64, base_sequence: i32) -> BatchHeader {
        self.last_content += 1;
        disk::batch(self.last_content, producer_id, base_sequence)
    }
}

fn send(partition: PartitionId, batch: BatchHeader, around: &mut Around<'_>) {
    if let Some(leader) = around.supposed_leader(partition) {
        around.network.send(Port::CLIENTS, leader, Message::Produce(partition, batch));
    }
}
