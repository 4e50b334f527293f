//! The controller's decisions as transcripts, and the image that they replay into.

mod acls;
mod brokers;
mod configs;
mod elections;
mod image;
mod internal_topics;
mod placement;
mod reassignment;
mod script;
mod topics;
