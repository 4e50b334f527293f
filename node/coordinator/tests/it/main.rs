//! The coordinators' rules, as transcripts and as properties.

mod assignors;
mod caps;
mod classic;
mod consumer;
mod lag;
mod offsets;
mod patterns;
mod script;
mod stage;
mod transactions;
