//! FindCoordinator. There are no coordinators, but librdkafka uses LZ4 only with a broker that
//! has this API.

use millrace_wire::messages::find_coordinator::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse,
};
use millrace_wire::{ErrorCode, Str};

use crate::server::Context;

pub(super) async fn answer(
    _: &Context,
    _: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let error_code = ErrorCode::COORDINATOR_NOT_AVAILABLE;
    let error_message =
        Some(Str::from_static("this broker has no consumer groups or transactions"));
    let missing = |key| Coordinator {
        key,
        node_id: -1,
        host: Str::EMPTY,
        port: -1,
        error_code,
        error_message: error_message.clone(),
    };
    FindCoordinatorResponse {
        coordinators: request.coordinator_keys.into_iter().map(missing).collect(),
        error_code,
        error_message,
        node_id: -1,
        port: -1,
        ..Default::default()
    }
}
