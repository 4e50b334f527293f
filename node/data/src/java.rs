//! The behaviour of Java's library that shows in Kafka Connect's output and settings.

pub(crate) mod calendar;
pub(crate) mod date_format;
mod date_parse;
pub(crate) mod number;
pub(crate) mod pattern;
pub(crate) mod text;
