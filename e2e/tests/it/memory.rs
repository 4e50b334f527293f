//! Bad input against a broker that the kernel kills if it uses more than its container's memory.

mod crowd;

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::thread;

use anyhow::Result;
use millrace_client::{Connection, ErrorCode, Options};
use millrace_e2e::build::{self, Profile};
use millrace_e2e::clients::Client;
use millrace_e2e::memory_cap::MemoryCap;
use millrace_testkit::{Broker, PATIENCE};
use millrace_wire::batch::Compression;
use millrace_wire::messages::{fetch, metadata};

use crate::produce;

const CAP_BYTES: usize = 96 << 20;

/// Runs `abuse` between two good writes, and checks that both can be read.
fn survives(abuse: impl FnOnce(SocketAddr) -> Result<()>) -> Result<()> {
    let cap = MemoryCap::new(CAP_BYTES as u64)?;
    let mut broker = Broker::standalone(build::binary(Profile::Dev, "millrace"));
    // Snappy cannot shrink a bomb to the default limit.
    broker.set("message.max.bytes", 8 << 20);
    broker.spawn(cap.confine(&broker.command()));
    broker.await_ready();
    let (address, records) = (broker.host().kafka(), ["k\tbefore\t".into(), "k\tafter\t".into()]);
    Client::Kcat.produce(address, "t", None, &records[..1])?;
    let abused = abuse(address);
    assert_eq!(broker.process().exit_status(), None);
    abused?;
    Client::Kcat.produce(address, "t", None, &records[1..])?;
    assert_eq!(Client::Kcat.consume(address, "t", 2)?, records);
    broker.stop();
    Ok(())
}

/// Sends one Metadata request on each of many connections at once, and waits until all close.
fn flood(broker: SocketAddr, connections: usize, body: &[u8]) {
    let header = [0, 3, 0, 4, 0, 0, 0, 1, 0xff, 0xff];
    let frame = [&((header.len() + body.len()) as u32).to_be_bytes()[..], &header, body].concat();
    let send = || {
        let mut socket = TcpStream::connect(broker).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        // The broker may hang up at any point.
        _ = socket.write_all(&frame);
        _ = socket.shutdown(Shutdown::Write);
        _ = socket.read_to_end(&mut Vec::new());
    };
    thread::scope(|scope| (0..connections).for_each(|_| drop(scope.spawn(send))));
}

#[test]
fn large_frames_from_many_connections_stay_within_the_cap() -> Result<()> {
    survives(|broker| {
        for (connections, bytes) in [(2, CAP_BYTES), (30, 10 << 20), (200, 1 << 20)] {
            flood(broker, connections, &vec![0x7f; bytes]);
        }
        Ok(())
    })
}

#[test]
fn huge_arrays_stay_within_the_cap() -> Result<()> {
    survives(|broker| {
        flood(broker, 4, &i32::MAX.to_be_bytes());
        for (connections, count) in [(4, 4_000_000), (100, 20_000)] {
            // Empty names, at two bytes each, and no wish to create them.
            let names = [&(count as u32).to_be_bytes()[..], &vec![0; 2 * count + 1]].concat();
            flood(broker, connections, &names);
        }
        Ok(())
    })
}

#[test]
fn a_batch_that_expands_beyond_the_cap_costs_only_its_request() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    survives(|broker| {
        let connection =
            runtime.block_on(Connection::connect(&broker.into(), &Options::default()))?;
        for &codec in &Compression::ALL[1..] {
            let bomb = vec![0; CAP_BYTES + (8 << 20)];
            let code = runtime.block_on(produce::once(&connection, codec, &bomb))?;
            assert_eq!(code, ErrorCode::MESSAGE_TOO_LARGE, "{codec}");
        }
        Ok(())
    })
}

#[test]
fn asking_for_ever_more_topics_ends_at_the_partition_limit() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    survives(|broker| {
        let connection =
            runtime.block_on(Connection::connect(&broker.into(), &Options::default()))?;
        for round in 0.. {
            let name = |n| Some(format!("{round:0>240}-{n}").into());
            let topic = |n| metadata::RequestTopic { name: name(n), ..Default::default() };
            let request = metadata::MetadataRequest {
                topics: Some((0..if round < 2 { 10_000 } else { 100 }).map(topic).collect()),
                allow_auto_topic_creation: true,
                ..Default::default()
            };
            let response =
                runtime.block_on(connection.with_timeout(PATIENCE).send_at(12, &request))?;
            if response.topics[0].error_code == ErrorCode::POLICY_VIOLATION {
                break;
            }
        }
        Ok(())
    })
}

#[test]
fn fetch_sessions_that_keep_growing_stay_within_the_cap() -> Result<()> {
    const STEP: i32 = 24_000;
    let runtime = tokio::runtime::Runtime::new()?;
    survives(|broker| {
        let connection =
            runtime.block_on(Connection::connect(&broker.into(), &Options::default()))?;
        let (mut session_id, mut session_epoch) = (0, 0);
        for round in 0..12 {
            let partition = |partition| fetch::RequestPartition { partition, ..Default::default() };
            let partitions = (round * STEP..(round + 1) * STEP).map(partition).collect();
            let topics = vec![fetch::RequestTopic {
                topic: "absent".into(),
                partitions,
                ..Default::default()
            }];
            let request =
                fetch::FetchRequest { session_id, session_epoch, topics, ..Default::default() };
            session_id = runtime
                .block_on(connection.with_timeout(PATIENCE).send_at(12, &request))?
                .session_id;
            session_epoch = if session_id == 0 { 0 } else { session_epoch + 1 };
        }
        Ok(())
    })
}

#[test]
fn unfinished_small_frames_from_many_connections_stay_within_the_cap() -> Result<()> {
    survives(|broker| {
        let begun = [&65_000_u32.to_be_bytes()[..], &[0x7f; 64_000]].concat();
        let mut sockets = Vec::new();
        for _ in 0..900 {
            let mut socket = TcpStream::connect(broker)?;
            socket.write_all(&begun)?;
            sockets.push(socket);
        }
        // This is served behind them, while they are open.
        Client::Kcat.produce(broker, "other", None, &[format!("k\t{}\t", "x".repeat(100_000))])
    })
}
