//! FindCoordinator: which broker has a group or a transactional id.

use millrace_metadata::controller::InternalTopic;
use millrace_wire::messages::find_coordinator::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse,
};
use millrace_wire::{ErrorCode, Str};

use crate::codes::Failure;
use crate::lookup;
use crate::server::Context;

const FIRST_BATCHED_VERSION: i16 = 4;

pub(super) async fn answer(
    context: &Context,
    version: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let topic = provide(context, request.key_type).await;
    let view = context.engine.view();
    let find = |key: Str| {
        let node = topic.clone().and_then(|topic| {
            let leader = context.engine.coordinator_of(topic, &key);
            let node = leader.and_then(|id| lookup::node(view.image(), id, &context.listener));
            node.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE.into())
        });
        match node {
            Ok(node) => Coordinator {
                key,
                node_id: node.id,
                host: node.host,
                port: node.port,
                ..Default::default()
            },
            Err(Failure { code, message }) => Coordinator {
                key,
                node_id: -1,
                host: Str::EMPTY,
                port: -1,
                error_code: code,
                error_message: message,
            },
        }
    };
    if version >= FIRST_BATCHED_VERSION {
        let coordinators = request.coordinator_keys.into_iter().map(find).collect();
        return FindCoordinatorResponse { coordinators, ..Default::default() };
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
    FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() }
}

async fn provide(context: &Context, key_type: i8) -> Result<InternalTopic, Failure> {
    let topic = match key_type {
        0 => InternalTopic::Offsets,
        1 => InternalTopic::Transactions,
        _ => return Err(Failure::invalid("only groups and transactions have coordinators here")),
    };
    let provided = context.engine.provide_internal_topic(topic).await;
    provided
        .map(|()| topic)
        .map_err(|cause| Failure::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, cause))
}
