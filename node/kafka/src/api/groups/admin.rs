//! ListGroups, DescribeGroups, ConsumerGroupDescribe and DeleteGroups.

use millrace_engine::Access;
use millrace_wire::messages::consumer_group_describe::{
    self, ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse,
};
use millrace_wire::messages::delete_groups::{
    DeleteGroupsRequest, DeleteGroupsResponse, ResponseGroup,
};
use millrace_wire::messages::describe_groups::{
    self, DescribeGroupsRequest, DescribeGroupsResponse,
};
use millrace_wire::messages::list_groups::{ListGroupsRequest, ListGroupsResponse};
use millrace_wire::{ErrorCode, Str};

use super::{check_name, with_groups};
use crate::api::controller::once_each;
use crate::server::Context;

/// Kafka's bits for Read, Delete, Describe, DescribeConfigs and AlterConfigs.
const GROUP_OPERATIONS: i32 = 0b1101_0100_1000;
/// Before this version, a missing group is described as dead.
const FIRST_NOT_FOUND_VERSION: i16 = 6;

fn distinct(ids: Vec<Str>) -> impl Iterator<Item = Str> {
    once_each(ids, Str::clone).into_iter().map(|(id, _)| id)
}

fn operations(wanted: bool) -> i32 {
    if wanted { GROUP_OPERATIONS } else { i32::MIN }
}

pub(crate) async fn list(
    context: &Context,
    _: i16,
    request: ListGroupsRequest,
) -> ListGroupsResponse {
    match context.engine.list_groups(&request).await {
        Ok(groups) => ListGroupsResponse { groups, ..Default::default() },
        Err(error_code) => ListGroupsResponse { error_code, ..Default::default() },
    }
}

pub(crate) async fn describe_classic(
    context: &Context,
    version: i16,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    use describe_groups::DescribedGroup;
    let authorized_operations = operations(request.include_authorized_operations);
    let mut response = DescribeGroupsResponse::default();
    for group_id in distinct(request.groups) {
        let found = with_groups(context, &group_id, Access::Read, |groups, _| {
            groups.describe_classic(&group_id)
        })
        .await;
        let dead = DescribedGroup {
            group_id,
            group_state: Str::from_static("Dead"),
            ..Default::default()
        };
        response.groups.push(match found {
            Ok(Ok(group)) => DescribedGroup { authorized_operations, ..group },
            Ok(Err(_)) if version < FIRST_NOT_FOUND_VERSION => {
                DescribedGroup { authorized_operations, ..dead }
            }
            Ok(Err(why)) => DescribedGroup {
                error_code: ErrorCode::GROUP_ID_NOT_FOUND,
                error_message: Some(why.into()),
                ..dead
            },
            Err(error_code) => DescribedGroup { error_code, group_state: Str::EMPTY, ..dead },
        });
    }
    response
}

pub(crate) async fn describe_consumer(
    context: &Context,
    _: i16,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    use consumer_group_describe::DescribedGroup;
    let authorized_operations = operations(request.include_authorized_operations);
    let mut response = ConsumerGroupDescribeResponse::default();
    for group_id in distinct(request.group_ids) {
        let found = async {
            check_name(&group_id)?;
            let described = with_groups(context, &group_id, Access::Read, |groups, turn| {
                groups.describe_consumer(&group_id, turn.image(), turn.settings())
            });
            described.await
        };
        let (found, missing) = (found.await, DescribedGroup { group_id, ..Default::default() });
        response.groups.push(match found {
            Ok(Ok(group)) => DescribedGroup { authorized_operations, ..group },
            Ok(Err(why)) => DescribedGroup {
                error_code: ErrorCode::GROUP_ID_NOT_FOUND,
                error_message: Some(why.into()),
                ..missing
            },
            Err(error_code) => DescribedGroup { error_code, ..missing },
        });
    }
    response
}

pub(crate) async fn delete(
    context: &Context,
    _: i16,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let mut response = DeleteGroupsResponse::default();
    for group_id in distinct(request.groups_names) {
        let deleted = with_groups(context, &group_id, Access::Write, |groups, turn| {
            groups.delete(turn, &group_id)
        })
        .await;
        response.results.push(ResponseGroup {
            group_id,
            error_code: deleted.flatten().err().unwrap_or_default(),
        });
    }
    response
}
