//! Kafka's protocol, and the files and records that a broker stores.

mod batches;
mod logs;
mod messages;
mod stored;

use crate::Target;

pub const TARGET: Target = Target {
    name: "binary",
    parsers: &[
        messages::REQUESTS,
        messages::RESPONSES,
        batches::PRODUCED,
        batches::FETCHED,
        stored::GROUPS,
        stored::TRANSACTIONS,
        stored::CONSUMERS,
        logs::FILES,
    ],
};
