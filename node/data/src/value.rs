//! Values, with and without a schema.

use std::sync::Arc;

use bytes::Bytes;

use crate::{Schema, Str};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    String(Str),
    Bytes(Bytes),
}

/// A key, a value or a header's value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    pub schema: Option<Arc<Schema>>,
    pub value: Value,
}
