//! InitProducerId: gives an idempotent producer an id of its own.

use millrace_wire::ErrorCode;
use millrace_wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};

use crate::server::Context;

pub(super) async fn answer(
    context: &Context,
    _: i16,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let id = match request.transactional_id {
        _ if (request.producer_id == -1) != (request.producer_epoch == -1) => {
            Err(ErrorCode::INVALID_REQUEST)
        }
        Some(id) if id.is_empty() => Err(ErrorCode::INVALID_REQUEST),
        Some(_) => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
        None => context
            .engine
            .new_producer_id()
            .await
            .map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    };
    match id {
        Ok(producer_id) => {
            InitProducerIdResponse { producer_id, producer_epoch: 0, ..Default::default() }
        }
        Err(error_code) => {
            InitProducerIdResponse { error_code, producer_epoch: -1, ..Default::default() }
        }
    }
}
