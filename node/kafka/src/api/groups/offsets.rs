//! OffsetCommit, TxnOffsetCommit, OffsetFetch and OffsetDelete.

use millrace_coordinator::Overtaken;
use millrace_coordinator::groups::{Caller, Commit};
use millrace_coordinator::transactions::Producer;
use millrace_engine::Access;
use millrace_wire::ErrorCode;
use millrace_wire::messages::offset_commit::{self, OffsetCommitRequest, OffsetCommitResponse};
use millrace_wire::messages::offset_delete::{OffsetDeleteRequest, OffsetDeleteResponse};
use millrace_wire::messages::offset_fetch::{
    self, OffsetFetchRequest, OffsetFetchResponse, RequestGroup, ResponseGroup,
};
use millrace_wire::messages::txn_offset_commit::{
    self, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::{check_id, check_name, with_groups};
use crate::api::controller::once_each;
use crate::server::Context;

const FIRST_GROUP_ERROR_VERSION: i16 = 2;
const FIRST_BATCHED_VERSION: i16 = 8;
const FIRST_ABORTABLE_VERSION: i16 = 4;
/// From this version on, the client does not add the group to its transaction (KIP-890).
const FIRST_ADDING_VERSION: i16 = 5;

pub(crate) async fn commit(
    context: &Context,
    caller: &Caller,
    request: OffsetCommitRequest,
) -> Result<OffsetCommitResponse, Overtaken> {
    let commit = Commit {
        group: request.group_id,
        member: request.member_id,
        instance: request.group_instance_id,
        epoch: request.generation_id_or_member_epoch,
        producer: None,
        topics: request.topics,
    };
    let committed = with_groups(context, &commit.group, Access::Write, |groups, turn| {
        groups.commit(turn, caller, &commit)
    });
    let topics = committed.await.unwrap_or_else(|code| Ok(commit.fail(code)))?;
    Ok(OffsetCommitResponse { topics, ..Default::default() })
}

pub(crate) async fn commit_in_transaction(
    context: &Context,
    caller: &Caller,
    request: TxnOffsetCommitRequest,
) -> Result<TxnOffsetCommitResponse, Overtaken> {
    let partition = |it: txn_offset_commit::RequestPartition| offset_commit::RequestPartition {
        partition_index: it.partition_index,
        committed_offset: it.committed_offset,
        committed_leader_epoch: it.committed_leader_epoch,
        committed_metadata: it.committed_metadata,
    };
    let topic = |it: txn_offset_commit::RequestTopic| offset_commit::RequestTopic {
        name: it.name,
        partitions: it.partitions.into_iter().map(partition).collect(),
    };
    let commit = Commit {
        group: request.group_id,
        member: request.member_id,
        instance: request.group_instance_id,
        epoch: request.generation_id,
        producer: Some(request.producer_id),
        topics: request.topics.into_iter().map(topic).collect(),
    };
    let committed = async {
        check_id(&commit.group)?;
        let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
        let adds = caller.version >= FIRST_ADDING_VERSION;
        context
            .engine
            .commit_in_transaction(&request.transactional_id, producer, adds, caller, &commit)
            .await
    };
    let results = committed.await.unwrap_or_else(|code| match code {
        ErrorCode::TRANSACTION_ABORTABLE if caller.version < FIRST_ABORTABLE_VERSION => {
            Ok(commit.fail(ErrorCode::INVALID_TXN_STATE))
        }
        code => Ok(commit.fail(code)),
    })?;
    let topics = results.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|it| txn_offset_commit::ResponsePartition {
            partition_index: it.partition_index,
            error_code: it.error_code,
        });
        txn_offset_commit::ResponseTopic { partitions: partitions.collect(), name: topic.name }
    });
    Ok(TxnOffsetCommitResponse { topics: topics.collect(), ..Default::default() })
}

pub(crate) async fn fetch(
    context: &Context,
    version: i16,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    let fetch = async |group: &RequestGroup| {
        let fetched = with_groups(context, &group.group_id, Access::Read, |groups, turn| {
            groups.fetch(turn.image(), group, request.require_stable)
        });
        fetched.await.flatten()
    };
    let mut response = OffsetFetchResponse::default();
    if version >= FIRST_BATCHED_VERSION {
        for (group, _) in once_each(request.groups, |group| group.group_id.clone()) {
            let (topics, error_code) = fetch(&group)
                .await
                .map_or_else(|code| (Vec::new(), code), |it| (it, ErrorCode::NONE));
            response.groups.push(ResponseGroup { group_id: group.group_id, topics, error_code });
        }
        return response;
    }
    let group =
        RequestGroup { group_id: request.group_id, topics: request.topics, ..Default::default() };
    match fetch(&group).await {
        Ok(topics) => response.topics = topics,
        Err(code) if version >= FIRST_GROUP_ERROR_VERSION => response.error_code = code,
        Err(error_code) => {
            let failed = |partition_index| offset_fetch::ResponsePartition {
                partition_index,
                committed_offset: -1,
                error_code,
                ..Default::default()
            };
            let topics =
                group.topics.into_iter().flatten().map(|topic| offset_fetch::ResponseTopic {
                    name: topic.name,
                    partitions: topic.partition_indexes.into_iter().map(failed).collect(),
                });
            response.topics = topics.collect();
        }
    }
    response
}

pub(crate) async fn delete(
    context: &Context,
    _: i16,
    request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    let deleted = async {
        check_name(&request.group_id)?;
        with_groups(context, &request.group_id, Access::Write, |groups, turn| {
            groups.delete_offsets(turn, &request)
        })
        .await?
    };
    match deleted.await {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    }
}
