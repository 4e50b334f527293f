//! AlterClientQuotas sets and removes the quotas of users and client ids.

use super::describe_client_quotas::EntityPart;
use crate::codec::structs;
use crate::{ErrorCode, Str};

structs! {
    AlterClientQuotasRequest {
        entries: Vec<RequestEntry>,
        validate_only: bool,
    }

    RequestEntry {
        entity: Vec<EntityPart>,
        ops: Vec<Op>,
    }

    Op {
        key: Str,
        value: f64,
        remove: bool,
    }

    AlterClientQuotasResponse {
        throttle_time_ms: i32,
        entries: Vec<ResponseEntry>,
    }

    ResponseEntry {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        entity: Vec<EntityPart>,
    }
}
