//! The APIs of producer ids and transactions.

pub(super) mod admin;
pub(super) mod producer;
