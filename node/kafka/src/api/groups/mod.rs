//! The APIs of groups and their offsets.

pub(super) mod admin;
pub(super) mod members;
pub(super) mod offsets;

use millrace_coordinator::ID_BYTES_MAX;
use millrace_coordinator::groups::{Groups, Turn};
use millrace_engine::Access;
use millrace_wire::ErrorCode;

use crate::server::Context;

/// Offsets can be kept under an empty id, as in Kafka.
fn check_id(id: &str) -> Result<(), ErrorCode> {
    if id.len() > ID_BYTES_MAX { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(()) }
}

/// A group with members needs a name.
fn check_name(id: &str) -> Result<(), ErrorCode> {
    if id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { check_id(id) }
}

async fn with_groups<T>(
    context: &Context,
    id: &str,
    access: Access,
    act: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T,
) -> Result<T, ErrorCode> {
    check_id(id)?;
    context.engine.with_groups(id, access, act).await
}
