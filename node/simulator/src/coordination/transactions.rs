//! A process as transaction coordinator, and as leader of the partitions in a transaction.

use millrace_coordinator::transactions::{
    Change, Decision, Place, Protocol, Refusal, Settings, Transactions, Verdict,
};
use millrace_metadata::PartitionId;
use millrace_metadata::topic_name::TRANSACTION_STATE;
use millrace_replica::{Admission, NotAdmitted, SequenceError, Terms};
use millrace_wire::ErrorCode;
use millrace_wire::batch::{Marker, Stamp};

use super::shard::{Effect, first_of, own_batch};
use super::{Ask, Message, Request, Response};
use crate::broker::Process;
use crate::disk::Disk;
use crate::network::Port;
use crate::world::Around;

const SETTINGS: Settings = Settings {
    cap: millrace_coordinator::Cap::NONE,
    timeout_max_ms: i64::MAX,
    id_expiry_ms: 1 << 40,
    expiry_interval: std::time::Duration::MAX,
};

/// A decision that has committed, with the partitions that have not confirmed its marker.
pub(super) struct Delivery(pub(super) Verdict);

impl Process {
    /// Also returns the partition that the answer must wait for.
    fn decide<T>(
        &mut self,
        disk: &mut Disk,
        around: &mut Around<'_>,
        rule: impl FnOnce(&Transactions, Option<i64>, i64) -> Result<Decision<T>, Refusal>,
    ) -> Result<(PartitionId, Result<T, Refusal>), ErrorCode> {
        let shard = self.shards.transactions.as_ref().filter(|it| self.can_commit(it.partition));
        let shard = shard.ok_or(ErrorCode::NOT_COORDINATOR)?;
        let partition = shard.partition;
        let decision =
            rule(&shard.rules, Some(around.contents.next() as i64), around.now().unix_ms);
        Ok((
            partition,
            decision.map(|Decision { change, reply }| {
                change.into_iter().for_each(|change| self.write(change, disk, around));
                reply
            }),
        ))
    }

    fn write(&mut self, change: Change, disk: &mut Disk, around: &mut Around<'_>) {
        let Some(partition) = self.shards.transactions.as_ref().map(|it| it.partition) else {
            return;
        };
        let offset = self.append_entries(partition, vec![change.to_entry()], None, disk, around);
        let Some(shard) = &mut self.shards.transactions else { return };
        let id = change.id.clone();
        shard.rules.apply(change, Stamp { epoch: shard.epoch, offset });
        if let Some(verdict) = shard.rules.verdict(&id) {
            self.hold(partition, Effect::Deliver(Delivery(verdict)));
        }
    }

    pub(super) fn serve_producer(
        &mut self,
        ask: &Ask,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) -> Result<(), ErrorCode> {
        let (partition, outcome) = self.decide(disk, around, |rules, spare_id, now_ms| {
            fn map<T>(
                decision: Decision<T>,
                reply: impl FnOnce(T) -> Response,
            ) -> Decision<Response> {
                Decision { change: decision.change, reply: reply(decision.reply) }
            }
            let again = Response::Failed(ErrorCode::CONCURRENT_TRANSACTIONS);
            Ok(match &ask.request {
                Request::Init(init) => map(rules.init(&SETTINGS, init, spare_id, now_ms)?, |it| {
                    it.map_or(again, Response::Producer)
                }),
                Request::Add(id, producer, places) => {
                    map(rules.add(id, *producer, places, Some(ask.connection), now_ms)?, |()| {
                        Response::Done
                    })
                }
                Request::End(it, commit) => {
                    let protocol = if it.epoch_each {
                        Protocol::EpochEach
                    } else {
                        Protocol::Old(ask.connection)
                    };
                    map(
                        rules.end(&it.id, it.producer, *commit, protocol, spare_id, now_ms)?,
                        Response::Producer,
                    )
                }
                _ => unreachable!("the rest is not for this coordinator"),
            })
        })?;
        around.tally.late_requests_refused += u64::from(matches!(outcome, Err(Refusal::Overtaken)));
        self.answer(
            partition,
            ask.number,
            outcome.unwrap_or_else(|refusal| match refusal {
                Refusal::Overtaken => Response::Closed,
                refusal => Response::Failed(code_of(refusal)),
            }),
        );
        Ok(())
    }

    pub(super) fn enlist(
        &mut self,
        from: Port,
        ask: Ask,
        place: Place,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) {
        let (Request::Produce(it, ..) | Request::CommitIn(it, _)) = &ask.request else { return };
        let decided = self.decide(disk, around, |rules, _, now_ms| match it.epoch_each {
            true => rules.add(&it.id, it.producer, &[place], None, now_ms),
            false if rules.verify(&it.id, it.producer, &[place])?[0] => {
                Ok(Decision { change: None, reply: () })
            }
            false => Err(ErrorCode::TRANSACTION_ABORTABLE.into()),
        });
        let Ok((partition, outcome)) = decided else { return };
        let stamp = self
            .shards
            .transactions
            .as_ref()
            .and_then(|shard| shard.rules.get(&it.id))
            .map(|it| it.stamp);
        let outcome = outcome.map(|()| stamp.expect("it has a transaction")).map_err(code_of);
        self.hold(partition, Effect::Send(from, Message::Enlisted(ask, outcome)));
    }

    pub(super) fn write_in_transaction(
        &mut self,
        ask: &Ask,
        enlisted: Option<Stamp>,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) -> Result<(), ErrorCode> {
        let (partition, batch) = match &ask.request {
            Request::Produce(_, partition, batch) => (Some(*partition), *batch),
            Request::CommitIn(it, _) => (
                self.shards.groups.as_ref().map(|it| it.partition),
                own_batch(0, Some(it.producer)),
            ),
            _ => unreachable!("nothing else writes in a transaction"),
        };
        let found = partition
            .and_then(|id| Some((id, self.replicas.get(&id)?, self.seen.1.topic(id.topic)?)));
        let (partition, replica, topic) = found.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        if enlisted.is_none() && replica.needs_enlisting(&batch) {
            let enlist = Message::Enlist(ask.clone(), ((*topic.name).into(), partition.index));
            self.shards.enlisting.insert(ask.number);
            self.post_to_leader(first_of(&self.seen.1, TRANSACTION_STATE), enlist, around);
            return Ok(());
        }
        let admission =
            replica.admit(&batch, Terms { all_acks: true, follows_refusal: true, enlisted });
        let admission = admission.map_err(|refusal| match refusal {
            NotAdmitted::Sequence(
                SequenceError::NotEnlisted | SequenceError::StaleEpoch { .. },
            ) => {
                around.tally.late_requests_refused += 1;
                ErrorCode::INVALID_TXN_STATE
            }
            NotAdmitted::Sequence(_) => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            _ => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        })?;
        match (&ask.request, admission) {
            (Request::CommitIn(it, commit), _) => {
                return self.commit_offsets(ask, commit, Some(it.producer), disk, around);
            }
            (_, Admission::Append) => _ = self.append(partition, batch, disk, around),
            (_, Admission::Duplicate(_)) => {}
        }
        self.answer(partition, ask.number, Response::Done);
        Ok(())
    }

    fn post_to_leader(
        &self,
        partition: Option<PartitionId>,
        message: Message,
        around: &mut Around<'_>,
    ) {
        if let Some(leader) = partition.and_then(|id| self.seen.1.partition(id)?.leader) {
            around.post(self.port, around.port_of(leader), message);
        }
    }

    pub(super) fn send_markers(&self, Delivery(verdict): &Delivery, around: &mut Around<'_>) {
        for (topic, index) in &verdict.partitions {
            let partition = PartitionId {
                topic: self.seen.1.topic_id(topic).expect("no topic is deleted"),
                index: *index,
            };
            self.post_to_leader(Some(partition), Message::Mark(partition, verdict.marker), around);
        }
    }

    pub(super) fn mark(
        &mut self,
        from: Port,
        partition: PartitionId,
        marker: Marker,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) {
        let Some(Ok(admission)) = self.replicas.get(&partition).map(|it| it.admit_marker(&marker))
        else {
            return;
        };
        if admission == Admission::Append {
            self.append_marker(partition, marker, disk, around);
            if let Some(shard) =
                self.shards.groups.as_mut().filter(|shard| shard.partition == partition)
            {
                shard.rules.end_transaction(marker.producer_id, marker.commit);
            }
        }
        self.hold(partition, Effect::Send(from, Message::Marked(partition, marker.decided)));
    }

    pub(super) fn marked(&mut self, partition: PartitionId, decided: Stamp) {
        let Some(topic) = self.seen.1.topic(partition.topic) else { return };
        for Delivery(verdict) in
            self.shards.deliveries.iter_mut().filter(|it| it.0.marker.decided == decided)
        {
            verdict.partitions.remove(&((*topic.name).into(), partition.index));
        }
    }

    /// Times transactions out, sends markers again, and completes what has all of them.
    pub(crate) fn tick_transactions(&mut self, disk: &mut Disk, around: &mut Around<'_>) {
        self.shards.deliveries.iter().for_each(|delivery| self.send_markers(delivery, around));
        let Some(shard) =
            self.shards.transactions.as_ref().filter(|it| self.can_commit(it.partition))
        else {
            return;
        };
        let now_ms = around.now().unix_ms;
        let mut changes = shard.rules.time_out(now_ms);
        around.tally.transactions_timed_out += changes.len() as u64;
        let delivered = self.shards.deliveries.extract_if(.., |it| it.0.partitions.is_empty());
        changes
            .extend(delivered.filter_map(|Delivery(it)| {
                shard.rules.complete(&it.id, it.marker.decided, now_ms)
            }));
        changes.into_iter().for_each(|change| self.write(change, disk, around));
    }
}

fn code_of(refusal: Refusal) -> ErrorCode {
    if let Refusal::Error(code) = refusal { code } else { ErrorCode::CONCURRENT_TRANSACTIONS }
}
