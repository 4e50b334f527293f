//! Transactions: the producer's calls, and its requests to the coordinators.

use std::sync::Arc;

use millrace_wire::messages::{
    add_offsets_to_txn, add_partitions_to_txn, end_txn, init_producer_id, txn_offset_commit,
};

use super::sender::{Phase, ProducerId};
use super::{Producer, SendError, Shared, TransactionError};
use crate::coordinator::{Coordinator, worst};
use crate::group::Identity;
use crate::properties::millis;
use crate::retry::retry;
use crate::topic_partition::by_topic;
use crate::{Committed, Error, ErrorCode, TopicPartition};

/// The last version of EndTxn and of TxnOffsetCommit before KIP-890.
const OLD_VERSION: i16 = 4;
const NOBODY: ProducerId = ProducerId { id: -1, epoch: -1 };

/// Whether a request that has failed so may have taken effect.
fn leaves_open(error: &Error) -> bool {
    error.is_retriable() || error.code().is_none_or(|code| code == ErrorCode::UNKNOWN_SERVER_ERROR)
}

impl Shared {
    fn coordinator(&self) -> Result<&Coordinator, TransactionError> {
        self.coordinator
            .as_ref()
            .ok_or(TransactionError::Misuse("the producer has no transactional.id"))
    }

    fn phase(&self) -> Phase {
        self.sender.lock().transaction().phase.clone()
    }

    fn enter(&self, phase: Phase) {
        self.sender.lock().transaction().phase = phase;
        self.work.notify_one();
    }

    /// The producer, and the newest version of the requests that the protocol depends on.
    fn standing(&self) -> (ProducerId, i16) {
        let mut sender = self.sender.lock();
        let newest = if sender.transaction().adds_partitions { OLD_VERSION } else { i16::MAX };
        (sender.producer().unwrap_or(NOBODY), newest)
    }

    fn fail(&self, error: TransactionError) -> TransactionError {
        let standing = self.sender.lock().transaction().fail(error);
        self.work.notify_one();
        standing
    }

    /// Or it could commit without the record.
    pub(super) fn doom_open_transaction(&self, error: &SendError) {
        if matches!(self.phase(), Phase::Open) {
            self.fail(TransactionError::of(error.clone()));
        }
    }

    /// Takes over the transactional id, or renews the epoch. Either aborts what is open.
    async fn claim(&self, coordinator: &Coordinator) -> Result<(), TransactionError> {
        let ((known, _), patience) = (self.standing(), self.config.block_timeout);
        let request = init_producer_id::InitProducerIdRequest {
            transactional_id: Some(coordinator.key.clone()),
            transaction_timeout_ms: millis(self.config.transaction_timeout),
            producer_id: known.id,
            producer_epoch: known.epoch,
        };
        let claimed = retry(patience, || async {
            let version = coordinator.connection().await?.feature("transaction.version");
            Ok((coordinator.ask(&request, |it| (it.error_code, None)).await?, version))
        });
        let (given, version) = claimed.await.map_err(|error| match error.is_retriable() {
            true => TransactionError::Unanswered(error),
            false => self.fail(TransactionError::Fatal(error.into())),
        })?;
        let mut sender = self.sender.lock();
        sender.transaction().adds_partitions = version.min(self.config.transaction_version_max) < 2;
        sender.resume_as(ProducerId { id: given.producer_id, epoch: given.producer_epoch });
        Ok(())
    }

    pub(super) async fn add_partitions(
        &self,
        producer: ProducerId,
        partitions: Vec<TopicPartition>,
    ) -> Result<(), Error> {
        use add_partitions_to_txn::*;
        let coordinator = self.coordinator.as_ref().expect("only a transaction adds partitions");
        let asked = partitions.into_iter().map(|it| (it.topic, it.partition));
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: coordinator.key.clone(),
            v3_and_below_producer_id: producer.id,
            v3_and_below_producer_epoch: producer.epoch,
            v3_and_below_topics: by_topic(asked, |name, partitions| RequestTopic {
                name,
                partitions,
            }),
        };
        let added = coordinator.insist(&request, i16::MAX, self.config.delivery_timeout, |it| {
            let results =
                it.results_by_topic_v3_and_below.iter().flat_map(|it| &it.results_by_partition);
            worst(results.map(|it| it.partition_error_code))
        });
        added.await.map(drop)
    }

    async fn commit_offsets(
        &self,
        coordinator: &Coordinator,
        member: &Identity,
        offsets: &[(TopicPartition, Committed)],
    ) -> Result<(), Error> {
        use txn_offset_commit::*;
        let ((producer, newest), patience) = (self.standing(), self.config.block_timeout);
        if newest == OLD_VERSION {
            let request = add_offsets_to_txn::AddOffsetsToTxnRequest {
                transactional_id: coordinator.key.clone(),
                producer_id: producer.id,
                producer_epoch: producer.epoch,
                group_id: member.group_id.clone(),
            };
            coordinator.insist(&request, i16::MAX, patience, |it| (it.error_code, None)).await?;
        }
        let asked = offsets.iter().map(|(it, offset)| {
            let partition = RequestPartition {
                partition_index: it.partition,
                committed_offset: offset.offset,
                committed_leader_epoch: offset.leader_epoch.unwrap_or(-1),
                committed_metadata: Some(offset.metadata.as_str().into()),
            };
            (it.topic.clone(), partition)
        });
        let request = TxnOffsetCommitRequest {
            transactional_id: coordinator.key.clone(),
            group_id: member.group_id.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            generation_id: member.epoch,
            member_id: member.member_id.clone(),
            group_instance_id: member.instance_id.clone(),
            topics: by_topic(asked, |name, partitions| RequestTopic { name, partitions }),
        };
        let group = self.group_coordinator(&member.group_id);
        let committed = group.insist(&request, newest, patience, |it| {
            worst(it.topics.iter().flat_map(|it| &it.partitions).map(|it| it.error_code))
        });
        committed.await.map(drop)
    }

    fn group_coordinator(&self, id: &str) -> Arc<Coordinator> {
        let mut last = self.group.lock();
        let kept = last.take().filter(|it| it.key == id);
        last.insert(kept.unwrap_or_else(|| Coordinator::of_group(&self.cluster, id).into())).clone()
    }

    /// Returns who the producer is from now on.
    async fn end(&self, coordinator: &Coordinator, committed: bool) -> Result<ProducerId, Error> {
        let (producer, newest) = self.standing();
        if !self.sender.lock().transaction().is_begun {
            return Ok(producer);
        }
        let request = end_txn::EndTxnRequest {
            transactional_id: coordinator.key.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            committed,
        };
        let ended = coordinator
            .insist(&request, newest, self.config.block_timeout, |it| (it.error_code, None))
            .await?;
        Ok(if ended.producer_id < 0 {
            producer
        } else {
            ProducerId { id: ended.producer_id, epoch: ended.producer_epoch }
        })
    }
}

impl Producer {
    /// Takes over the `transactional.id`: its last holder is fenced, and that one's open
    /// transaction aborted. [`Producer::begin`] does so too, the first time.
    pub async fn init_transactions(&self) -> Result<(), TransactionError> {
        let shared = &self.0.shared;
        let (coordinator, _turn) = (shared.coordinator()?, shared.turn.lock().await);
        match shared.phase() {
            Phase::Unclaimed => shared.claim(coordinator).await,
            Phase::Failed(error @ TransactionError::Fatal(_)) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn begin(&self) -> Result<(), TransactionError> {
        self.init_transactions().await?;
        let mut sender = self.0.shared.sender.lock();
        let transaction = sender.transaction();
        match &transaction.phase {
            Phase::Idle => transaction.phase = Phase::Open,
            Phase::Failed(error) => return Err(error.clone()),
            _ => return Err(TransactionError::Misuse("the last transaction has not ended")),
        }
        Ok(())
    }

    /// Makes a group's offsets part of the transaction. If this is cancelled, abort.
    pub async fn send_offsets(
        &self,
        member: &Identity,
        offsets: &[(TopicPartition, Committed)],
    ) -> Result<(), TransactionError> {
        let shared = &self.0.shared;
        let (coordinator, _turn) = (shared.coordinator()?, shared.turn.lock().await);
        match shared.phase() {
            Phase::Open if offsets.is_empty() => return Ok(()),
            Phase::Open => shared.sender.lock().transaction().is_begun = true,
            Phase::Failed(error) => return Err(error),
            _ => return Err(TransactionError::Misuse("no transaction is open")),
        }
        let committed = shared.commit_offsets(coordinator, member, offsets).await;
        committed.map_err(|error| shared.fail(TransactionError::of(error.into())))
    }

    /// Sends what is left, and commits. If this is cancelled, call it again.
    pub async fn commit(&self) -> Result<(), TransactionError> {
        let shared = &self.0.shared;
        let (coordinator, _turn) = (shared.coordinator()?, shared.turn.lock().await);
        {
            let mut sender = shared.sender.lock();
            match &sender.transaction().phase {
                Phase::Open | Phase::Ending { commit: true } => {
                    sender.transaction().phase = Phase::Ending { commit: true }
                }
                Phase::Failed(error) => return Err(error.clone()),
                _ => return Err(TransactionError::Misuse("no transaction is open")),
            }
            sender.flush();
        }
        shared.work.notify_one();
        shared.until(|sender| sender.is_quiet().then_some(())).await;
        if let Phase::Failed(error) = shared.phase() {
            return Err(error);
        }
        match shared.end(coordinator, true).await {
            Ok(producer) => shared.sender.lock().resume_as(producer),
            Err(error) if leaves_open(&error) => return Err(TransactionError::Unanswered(error)),
            // It may have timed out, which the abort will show.
            Err(error) if error.code() == Some(ErrorCode::PRODUCER_FENCED) => {
                return Err(shared.fail(TransactionError::Abortable(error.into())));
            }
            Err(error) => return Err(shared.fail(TransactionError::of(error.into()))),
        }
        Ok(())
    }

    /// Drops what is not yet sent, and aborts. If this is cancelled, call it again.
    pub async fn abort(&self) -> Result<(), TransactionError> {
        let shared = &self.0.shared;
        let (coordinator, _turn) = (shared.coordinator()?, shared.turn.lock().await);
        match shared.phase() {
            Phase::Failed(error @ TransactionError::Fatal(_)) => return Err(error),
            Phase::Open | Phase::Ending { commit: false } | Phase::Failed(_) => {
                shared.enter(Phase::Ending { commit: false })
            }
            Phase::Ending { commit: true } => {
                return Err(TransactionError::Misuse(
                    "the transaction may have committed: call commit again",
                ));
            }
            Phase::Unclaimed | Phase::Idle => {
                return Err(TransactionError::Misuse("no transaction is open"));
            }
        }
        shared.until(|sender| sender.is_quiet().then_some(())).await;
        if let Phase::Failed(error) = shared.phase() {
            return Err(error);
        }
        let before = shared.standing().0;
        let needs_new_epoch = shared.sender.lock().transaction().needs_new_epoch;
        match shared.end(coordinator, false).await {
            Ok(producer) if producer != before || !needs_new_epoch => {
                shared.sender.lock().resume_as(producer)
            }
            Err(error) if error.is_retriable() => return Err(TransactionError::Unanswered(error)),
            // A transaction that has timed out looks fenced too. Only this can tell them apart.
            Ok(_) | Err(_) => shared.claim(coordinator).await?,
        }
        Ok(())
    }

    pub(super) async fn abort_if_open(&self) -> Result<(), TransactionError> {
        match self.0.shared.phase() {
            Phase::Open
            | Phase::Ending { commit: false }
            | Phase::Failed(TransactionError::Abortable(_)) => self.abort().await,
            _ => Ok(()),
        }
    }
}
