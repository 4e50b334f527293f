//! A Kafka Streams application with a state store and `exactly_once_v2`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use millrace_e2e::clients::{Client, java};
use millrace_e2e::process::Run;
use millrace_e2e::tools::command;
use millrace_e2e::wait;
use millrace_testkit::{Broker, Process, Signal};

use super::{servers, three_brokers, tool};

const WORDS: usize = 20;

/// Every count that has committed for each word, in order.
fn counts(servers: &str) -> Result<BTreeMap<String, Vec<usize>>> {
    let mut kcat = command("kcat");
    // It finds the end only by a fetch that comes back empty, and a waiting one never would.
    kcat.args(["-X", "fetch.wait.max.ms=0"]);
    let output =
        kcat.args(["-C", "-e", "-q", "-b", servers, "-t", "tally", "-f", "%k %s\n"]).read()?;
    let mut counts = BTreeMap::<_, Vec<_>>::new();
    for line in output.lines() {
        let (word, count) = line.split_once(' ').context("a word and its count")?;
        counts.entry(word.to_owned()).or_default().push(count.parse()?);
    }
    Ok(counts)
}

fn await_rounds(servers: &str, application: &mut Process, rounds: usize) -> Result<()> {
    let waited = wait::until("the counts", || {
        assert_eq!(application.exit_status(), None, "the application ended");
        let counts = counts(servers)?;
        let reached = counts.values().filter(|it| it.len() >= rounds).count();
        ensure!(reached == WORDS, "{reached} words have {rounds} counts");
        Ok(())
    });
    waited.with_context(|| application.log())
}

/// Writes each word once in a round, until it is told to end.
fn write_rounds(servers: &str, rounds: &AtomicUsize, ends: &AtomicBool) -> Result<()> {
    let words: String = (0..WORDS).map(|n| format!("word-{n}\n")).collect();
    while !ends.load(Ordering::SeqCst) {
        let mut kcat = command("kcat");
        kcat.args(["-P", "-E", "-b", servers, "-t", "words", "-X", "enable.idempotence=true"]);
        kcat.pipe(words.as_bytes())?;
        rounds.fetch_add(1, Ordering::SeqCst);
    }
    Ok(())
}

fn start_application(brokers: &[Broker], state: &str) -> Result<Process> {
    let mut application = java::main_class("Tally")?;
    Ok(Process::spawn(application.arg(servers(brokers)).arg(brokers[0].folder().join(state))))
}

#[test]
fn streams_counts_exactly_while_each_broker_is_killed_and_after_its_state_is_lost() -> Result<()> {
    let mut brokers = three_brokers(&[]);
    let (servers, address) = (servers(&brokers), brokers[0].host().kafka());
    for topic in ["words", "tally"] {
        tool("TopicCommand", address, &format!("--create --topic {topic} --partitions 3"))?;
    }
    let mut application = start_application(&brokers, "state")?;
    let (rounds, ends) = (AtomicUsize::new(0), AtomicBool::new(false));
    let written = || rounds.load(Ordering::SeqCst);
    thread::scope(|scope| {
        let writer = scope.spawn(|| write_rounds(&servers, &rounds, &ends));
        let _ends_the_writer = SetOnDrop(&ends);
        await_rounds(&servers, &mut application, 1)?;
        // In turn, so that the kills meet both coordinators, whichever brokers those are.
        for broker in &mut brokers {
            broker.kill();
            await_rounds(&servers, &mut application, written() + 2)?;
            broker.start();
            await_in_sync(address)?;
        }
        application.signal(Signal::TERM);
        application.wait();
        ends.store(true, Ordering::SeqCst);
        writer.join().expect("the writer does not panic")
    })?;

    let last: Vec<_> = (0..WORDS).map(|n| format!("NULL\tword-{n}\t")).collect();
    Client::FranzGo.produce(address, "words", None, &last)?;
    await_rounds(&servers, &mut start_application(&brokers, "empty")?, written() + 1)?;
    for (word, counts) in counts(&servers)? {
        assert!(counts.iter().copied().eq(1..=written() + 1), "{word}: {counts:?}");
    }
    Ok(())
}

fn await_in_sync(address: SocketAddr) -> Result<()> {
    wait::until("every replica to be in sync", || {
        let listed = command("kcat").args(["-L", "-b", &address.to_string()]).read()?;
        let short = |line: &&str| {
            line.split_once("isrs: ").is_some_and(|(_, isr)| isr.split(',').count() < 3)
        };
        listed.lines().find(short).map_or(Ok(()), |line| Err(anyhow::anyhow!("{line}")))
    })
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}
