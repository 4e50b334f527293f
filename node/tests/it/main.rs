//! The `millrace` binary, driven from outside as its clients and its operators drive it.

mod bad_input;
mod cluster;
mod commands;
mod compaction;
mod compression;
mod configs;
mod connect;
mod fetch;
mod fetch_sessions;
mod fixture;
mod groups;
mod http;
mod idempotence;
mod library;
mod life_cycle;
mod limits;
mod offsets;
mod produce;
mod properties;
mod quotas;
mod refused_starts;
mod retention;
mod security;
mod topics;
mod transactions;
mod versions;
