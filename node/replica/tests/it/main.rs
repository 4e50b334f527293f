//! A replica's rules, as transcripts of three replicas of one partition.

mod high_watermark;
mod isr;
mod producers;
mod script;
mod transactions;
mod truncation;
