//! The connector worker: herder, tasks and REST API.

pub mod connector;
mod roots;

pub use roots::{Access, FileError, Roots};
