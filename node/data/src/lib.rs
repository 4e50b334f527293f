//! Kafka Connect's data model, converters and transforms. Nothing here does I/O.

pub mod config;
pub mod converter;
mod record;
mod schema;
pub mod transform;
mod value;

pub use millrace_wire::Str;
pub use record::{DataError, Header, Record};
pub use schema::Schema;
pub use value::{Data, Value};
