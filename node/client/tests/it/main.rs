//! The client against a scripted peer, which can misbehave as no real broker will on demand.

mod admin;
mod connection;
mod peer;
