//! Which partitions belong to a transaction. A partition asks before it takes the first record.

use millrace_wire::{ErrorCode, Str};

use super::{Decision, Place, Producer, Refusal, Status, Transaction, Transactions};
use crate::Connection;

impl Transactions {
    /// Begins a transaction if none is open. The partitions must exist in the coordinator's image,
    /// where a missing one later counts as deleted. `connection` is that of an old-protocol client.
    pub fn add(
        &self,
        id: &Str,
        producer: Producer,
        places: &[Place],
        connection: Option<Connection>,
        now_ms: i64,
    ) -> Result<Decision<()>, Refusal> {
        let before = self.open_to(id, producer)?;
        let connection = before.check_order(connection)?;
        let is_open = before.status == Status::Ongoing;
        if is_open
            && connection == before.connection
            && places.iter().all(|it| before.partitions.contains(it))
        {
            return Ok(Decision::unchanged(()));
        }
        let mut next = Transaction {
            status: Status::Ongoing,
            started_ms: if is_open { before.started_ms } else { now_ms },
            updated_ms: now_ms,
            connection,
            ..before.clone()
        };
        next.partitions.extend(places.iter().map(|(topic, index)| (topic.detached(), *index)));
        Ok(Decision::change(id, next, ()))
    }

    /// Whether each partition is in the producer's open transaction.
    pub fn verify(
        &self,
        id: &str,
        producer: Producer,
        places: &[Place],
    ) -> Result<Vec<bool>, Refusal> {
        let transaction = self.open_to(id, producer)?;
        Ok(places.iter().map(|place| transaction.partitions.contains(place)).collect())
    }

    fn open_to(&self, id: &str, producer: Producer) -> Result<&Transaction, Refusal> {
        match self.of(id, producer)? {
            Transaction { status: Status::Ending { .. }, .. } => Err(Refusal::Busy),
            // That epoch was only ever used to fence.
            _ if producer.epoch == i16::MAX => Err(ErrorCode::PRODUCER_FENCED.into()),
            transaction => Ok(transaction),
        }
    }
}
