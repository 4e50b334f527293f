//! Kafka Connect's data model, converters and transforms. Nothing here does I/O.

mod cache;
pub mod config;
pub mod converter;
mod decimal;
mod java;
mod map;
mod record;
mod schema;
pub mod transform;
mod value;

pub use decimal::Decimal;
pub use java::pattern::{Pattern, PatternError};
pub use map::Map;
pub use millrace_wire::Str;
pub use record::{DataError, Header, Record};
pub use schema::{Field, Logical, Schema, Type};
pub use value::{Data, Struct, Value};

/// How deep arrays and objects may lie within each other in what is decoded.
const DEPTH_MAX: usize = 128;
