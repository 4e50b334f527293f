//! DescribeClientQuotas lists the quotas of users and client ids.

use crate::codec::structs;
use crate::{ErrorCode, Str};

/// The values of `match_type`: one name, the default, or either.
pub const EXACT: i8 = 0;
pub const DEFAULT: i8 = 1;
pub const SPECIFIED: i8 = 2;

structs! {
    DescribeClientQuotasRequest {
        components: Vec<Component>,
        strict: bool,
    }

    Component {
        entity_type: Str,
        match_type: i8,
        r#match: Option<Str> = Some(Str::EMPTY),
    }

    DescribeClientQuotasResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::EMPTY),
        entries: Option<Vec<Entry>> = Some(Vec::new()),
    }

    Entry {
        entity: Vec<EntityPart>,
        values: Vec<Value>,
    }

    EntityPart {
        entity_type: Str,
        /// Null for the default.
        entity_name: Option<Str> = Some(Str::EMPTY),
    }

    Value {
        key: Str,
        value: f64,
    }
}
