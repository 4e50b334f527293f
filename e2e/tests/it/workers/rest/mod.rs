//! One script of REST calls, wrong ones included, to our worker and to Kafka's. The answers must
//! agree in status, shape and every value but prose and versions, except where it states a difference.

mod caller;
mod connectors;
mod mistakes;
mod offsets;
mod plugins;

use std::thread;

use anyhow::Result;
use caller::{Caller, Transcript};
use millrace_e2e::cluster::System;
use tempfile::TempDir;

use super::broker;
use super::worker::{GROUP, Worker};

const SCRIPT: [fn(&mut Caller); 9] = [
    plugins::worker,
    plugins::plugins,
    plugins::validation,
    connectors::life,
    connectors::failure,
    offsets::source_and_sink,
    mistakes::absent_things,
    mistakes::bad_requests,
    plugins::loggers,
];

fn transcript(system: System) -> Result<Transcript> {
    let (cluster, folder) = (broker(System::Millrace)?, TempDir::new()?);
    let roots = folder.path().display();
    let properties = format!("{GROUP}\noffset.flush.interval.ms=200\nfile.roots={roots}");
    let worker = Worker::start(system, &cluster, &properties)?;
    let mut caller = Caller::new(system, worker.address(), folder.path());
    SCRIPT.iter().for_each(|part| part(&mut caller));
    Ok(caller.into_transcript())
}

#[test]
fn our_worker_answers_as_kafkas_does() -> Result<()> {
    let (ours, theirs) = thread::scope(|scope| {
        let theirs = scope.spawn(|| transcript(System::Kafka));
        (transcript(System::Millrace), theirs.join().unwrap())
    });
    let (ours, theirs) = (ours?, theirs?);
    assert_eq!(ours.answers.len(), theirs.answers.len());
    let differing = ours.answers.iter().zip(&theirs.answers).filter(|(a, b)| a != b);
    let shown = differing.map(|((call, ours), (_, theirs))| {
        format!("{call}\n  Millrace: {ours}\n  Kafka:    {theirs}")
    });
    let wrong: Vec<_> = ours.surprises.into_iter().chain(theirs.surprises).chain(shown).collect();
    assert!(wrong.is_empty(), "of {} calls:\n{}", ours.answers.len(), wrong.join("\n"));
    println!("{} answers agree", ours.answers.len());
    Ok(())
}
