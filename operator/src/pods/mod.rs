//! What brokers and workers have in common: a pool of pods that is replaced one at a time.

pub(crate) mod apply;
pub(crate) mod credentials;
pub(crate) mod health;
pub(crate) mod names;
pub(crate) mod network;
pub(crate) mod observe;
mod overlay;
pub(crate) mod properties;
pub(crate) mod roll;
pub(crate) mod template;

/// Where every pod serves its probes, `/status` and `/metrics`.
pub(crate) const HTTP_PORT: i32 = 8080;
