//! Other people's clients and Kafka's own tools, against real brokers.

mod administration;
mod moves;
mod records;

use millrace_e2e::build::{self, Profile};
use millrace_testkit::Broker;

fn standalone() -> Broker {
    let mut broker = Broker::standalone(build::binary(Profile::Dev, "millrace"));
    broker.start();
    broker
}
