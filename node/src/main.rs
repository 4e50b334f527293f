//! The `millrace` command line.

mod drain;
mod logging;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Event streaming that Kafka clients use unchanged.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one broker on 127.0.0.1, with Kafka on port 9092 and HTTP on 8080
    Standalone(serve::Standalone),
    /// Run a broker from a Kafka properties file
    Broker(serve::Broker),
    /// Hand over the leaderships of this machine's broker, and leave it running
    Drain(drain::Drain),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Standalone(standalone) => standalone.run(),
        Command::Broker(broker) => broker.run(),
        Command::Drain(drain) => drain.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging::fatal(&error);
            ExitCode::FAILURE
        }
    }
}
