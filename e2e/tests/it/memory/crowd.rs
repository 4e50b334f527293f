//! A broker with 256 MB, a good client, and a crowd of bad ones who all stay connected.

use std::collections::VecDeque;
use std::fs;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use millrace_client::{Connection, ErrorCode, Options};
use millrace_e2e::build::{self, Profile};
use millrace_e2e::memory_cap::MemoryCap;
use millrace_security::Socket;
use millrace_testkit::{Authority, Broker, PATIENCE, until};
use millrace_wire::batch::{Compression, Producer};
use millrace_wire::messages::{
    create_topics, find_coordinator, init_producer_id, join_group, metadata, offset_fetch,
};
use millrace_wire::{Chunk, Output, Request, encode_request};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::{produce, requests};

const CAP_BYTES: u64 = 256_000_000;
/// Of each kind. Together they ask for several times the cap.
const CROWD: usize = 100;
/// The partitions of the topic `wide`.
const WIDTH: i32 = 1500;
const IN_FLIGHT: usize = 32;
const LONG_MS: i32 = 600_000;

#[test]
fn a_good_client_is_served_beside_a_crowd_of_bad_ones() -> Result<()> {
    Scene::play(None)
}

#[test]
fn a_good_client_is_served_beside_a_crowd_of_bad_ones_over_tls() -> Result<()> {
    Scene::play(Some(&Authority::new("ca")))
}

struct Scene {
    broker: Broker,
    options: Options,
    runtime: Runtime,
    /// The good client's own, so that it does not wait for the crowd's turns.
    apart: Runtime,
    /// It ends at its first failure.
    good: JoinHandle<Result<()>>,
    rounds: Arc<AtomicU64>,
    /// Each keeps a socket open, and never reads from it.
    crowd: Vec<JoinHandle<Socket>>,
    began: Instant,
}

/// Writes, reads that back, and commits, with no retry.
async fn behave(connection: Connection, rounds: Arc<AtomicU64>) -> Result<()> {
    for offset in 0.. {
        // Every other one needs room from the budget that the crowd competes for.
        let value = vec![offset as u8; [100, 200_000][offset as usize % 2]];
        let code = produce::once(&connection, Compression::None, &value).await?;
        ensure!(code.is_ok(), "a write got {code}");
        let read =
            requests::first_value(connection.send_at(12, &requests::fetch("t", 1, offset)).await?)?;
        ensure!(read == value, "offset {offset} has another value");
        let commit = requests::commit("good", "t", 1, 0);
        let code = connection.send(&commit).await?.topics[0].partitions[0].error_code;
        ensure!(code.is_ok(), "a commit got {code}");
        rounds.fetch_add(1, Ordering::SeqCst);
        // Its pace, which leaves the processor to the crowd.
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

fn frame<R: Request>(version: i16, request: &R) -> Result<Vec<u8>> {
    let (mut output, mut frame) = (Output::new(), Vec::new());
    encode_request(&mut output, 1, version, None, request)?;
    while let Some(Chunk::Bytes(bytes)) = output.pop() {
        frame.extend_from_slice(&bytes);
    }
    Ok(frame)
}

async fn connect(address: SocketAddr, options: &Options) -> Result<Connection> {
    Ok(Connection::connect(&address.into(), options).await?.with_timeout(PATIENCE))
}

async fn furnish(connection: &Connection) -> Result<()> {
    let topic = |(name, num_partitions): (&str, _)| create_topics::RequestTopic {
        name: name.into(),
        num_partitions,
        replication_factor: 1,
        ..Default::default()
    };
    let topics = [("t", 1), ("deep", 1), ("wide", WIDTH)].map(topic).into();
    connection.send(&create_topics::CreateTopicsRequest { topics, ..Default::default() }).await?;
    for key_type in [0, 1] {
        let coordinator_keys = vec!["any".into()];
        let find = find_coordinator::FindCoordinatorRequest {
            key_type,
            coordinator_keys,
            ..Default::default()
        };
        ensure!(connection.send(&find).await?.coordinators[0].error_code.is_ok());
    }
    for _ in 0..20 {
        let batch = produce::batch(Compression::None, None, &[0; 1_000_000])?;
        let written = connection.send_at(12, &produce::request("deep", [batch])).await?;
        ensure!(written.responses[0].partition_responses[0].error_code.is_ok());
    }
    let committed = connection.send(&requests::commit("heavy", "wide", WIDTH, 4000)).await?;
    ensure!(committed.topics[0].partitions.iter().all(|it| it.error_code.is_ok()));
    Ok(())
}

impl Scene {
    fn play(authority: Option<&Authority>) -> Result<()> {
        let cap = MemoryCap::new(CAP_BYTES)?;
        let mut scene = Self::open(&cap, authority)?;
        scene.await_service("nobody")?;
        scene.send_what_is_never_finished()?;
        scene.ask_for_what_is_never_read()?;
        scene.park()?;
        scene.flood()?;
        scene.good.abort();
        drop((scene.runtime, scene.apart));
        scene.broker.stop();
        Ok(())
    }

    fn open(cap: &MemoryCap, authority: Option<&Authority>) -> Result<Self> {
        let mut broker = Broker::node(build::binary(Profile::Dev, "millrace"));
        let mut options = Options { connect_timeout: PATIENCE, ..Options::default() };
        broker.set("node.id", 0).set("group.initial.rebalance.delay.ms", LONG_MS);
        broker
            .set("offsets.topic.num.partitions", 3)
            .set("transaction.state.log.num.partitions", 3);
        if let Some(authority) = authority {
            let store = authority.issue("broker", &[broker.host().ip()]).store;
            broker.set("listener.security.protocol.map", "PLAINTEXT:SSL");
            broker.set("ssl.keystore.location", store);
            options.set("security.protocol", "SSL")?;
            options.set("ssl.truststore.location", &authority.file())?;
        }
        broker.spawn(cap.confine(&broker.command()));
        broker.await_ready();
        let (runtime, apart, rounds) =
            (Runtime::new()?, Runtime::new()?, Arc::<AtomicU64>::default());
        let connection = apart.block_on(connect(broker.host().kafka(), &options))?;
        apart.block_on(furnish(&connection))?;
        let good = apart.spawn(behave(connection, rounds.clone()));
        Ok(Self {
            broker,
            options,
            runtime,
            apart,
            good,
            rounds,
            crowd: Vec::new(),
            began: Instant::now(),
        })
    }

    fn await_service(&mut self, beside: &str) -> Result<()> {
        let goal = self.rounds.load(Ordering::SeqCst) + 4;
        until(&format!("service beside {beside}"), || {
            self.good.is_finished() || self.rounds.load(Ordering::SeqCst) >= goal
        });
        assert_eq!(self.broker.process().exit_status(), None, "beside {beside}");
        if self.good.is_finished() {
            let failure = self.runtime.block_on(&mut self.good)?;
            bail!("beside {beside}: {failure:?}\n{}", self.broker.log());
        }
        let status = fs::read_to_string(format!("/proc/{}/status", self.broker.process().id()))?;
        let anonymous = status.lines().find(|line| line.starts_with("RssAnon")).unwrap_or_default();
        println!("served beside {beside}, after {:.0?}; {anonymous}", self.began.elapsed());
        Ok(())
    }

    /// All connect first, and then send `bytes` at once.
    fn gather(&mut self, count: usize, bytes: Vec<u8>) -> Result<()> {
        let (address, bytes) = (self.broker.host().kafka(), Arc::new(bytes));
        let open = async || -> Result<Socket> {
            let tcp = TcpSocket::new_v4()?;
            tcp.set_recv_buffer_size(4096)?;
            let tcp = tcp.connect(address).await?;
            Ok(match self.options.security.connector()? {
                Some(tls) => tls.connect(tcp, &address.ip().to_string()).await?,
                None => tcp.into(),
            })
        };
        let sockets = (0..count).map(|_| self.runtime.block_on(open()));
        for mut socket in sockets.collect::<Result<Vec<_>>>()? {
            let bytes = bytes.clone();
            self.crowd.push(self.runtime.spawn(async move {
                // The broker may hang up at any point.
                _ = socket.write_all(&bytes).await;
                _ = socket.flush().await;
                socket
            }));
        }
        Ok(())
    }

    /// Returns once the broker has taken every one of the requests up, and has served on.
    fn ask<R: Request>(&mut self, what: &str, version: i16, request: &R) -> Result<()> {
        let series = format!("millrace_kafka_requests_total{{api=\"{}\"}}", R::KEY);
        // The good client's fetches count too. It has had one for each round, and may have one more.
        let is_shared = R::KEY == millrace_wire::ApiKey::Fetch;
        let seen = |scene: &Self| {
            let all = scene.broker.metric(&series);
            all - if is_shared { scene.rounds.load(Ordering::SeqCst) as f64 } else { 0.0 }
        };
        let before = if is_shared { seen(self) - 1.0 } else { 0.0 };
        self.gather(CROWD, frame(version, request)?)?;
        until(what, || seen(self) >= before + CROWD as f64);
        self.await_service(what)
    }

    fn send_what_is_never_finished(&mut self) -> Result<()> {
        let begun = |claimed: u32, sent| [&claimed.to_be_bytes()[..], &vec![0; sent]].concat();
        for claimed in [CAP_BYTES as u32, i32::MAX as u32, u32::MAX] {
            self.gather(CROWD / 4, begun(claimed, 10_000))?;
        }
        self.await_service("oversized claims")?;
        for (claimed, sent) in [(30_000_000, 0), (60_000, 30_000), (2_000_000, 1_000_000)] {
            self.gather(CROWD, begun(claimed, sent))?;
        }
        self.gather(CROWD / 4, begun(30_000_000, 15_000_000))?;
        self.await_service("half-sent frames")
    }

    fn ask_for_what_is_never_read(&mut self) -> Result<()> {
        let mut everything = requests::fetch("deep", 1, 0);
        everything.topics[0].partitions[0].partition_max_bytes = i32::MAX;
        self.ask("readers who stall on records", 12, &everything)?;

        let group_id = "heavy".into();
        let offsets =
            offset_fetch::OffsetFetchRequest { group_id, topics: None, ..Default::default() };
        self.ask("readers who stall on 6 MB of offsets", 7, &offsets)?;

        let connection =
            self.runtime.block_on(connect(self.broker.host().kafka(), &self.options))?;
        let describe = |topics| {
            let request = metadata::MetadataRequest { topics: Some(topics), ..Default::default() };
            self.runtime.block_on(connection.send_at(12, &request))
        };
        let alias =
            |name: &str, topic_id| metadata::RequestTopic { name: Some(name.into()), topic_id };
        let id = describe(vec![alias("wide", Default::default())])?.topics[0].topic_id;
        let described = describe((0..20_000).map(|n| alias(&n.to_string(), id)).collect())?;
        assert_eq!(described.topics.len(), 1);
        Ok(())
    }

    fn park(&mut self) -> Result<()> {
        let mut patient = requests::fetch("wide", WIDTH, 0);
        (patient.max_wait_ms, patient.min_bytes, patient.session_epoch) = (LONG_MS, 1, 0);
        self.ask("parked fetches", 12, &patient)?;

        let metadata = vec![0; 100_000].into();
        let join = join_group::JoinGroupRequest {
            group_id: "parked".into(),
            session_timeout_ms: LONG_MS,
            rebalance_timeout_ms: LONG_MS,
            protocol_type: "test".into(),
            protocols: vec![join_group::RequestProtocol { name: "p".into(), metadata }],
            ..Default::default()
        };
        self.ask("parked joins", 3, &join)
    }

    fn flood(&mut self) -> Result<()> {
        let code = self.until_refused(
            8,
            |n| requests::commit(&format!("flood-{n}"), "t", 1, 0),
            |response| response.topics[0].partitions[0].error_code,
        )?;
        assert_eq!(code, ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
        self.await_service("a flood of groups")?;

        let init = |n| init_producer_id::InitProducerIdRequest {
            transactional_id: Some(format!("{n:0>1000}").into()),
            transaction_timeout_ms: LONG_MS,
            ..Default::default()
        };
        let code = self.until_refused(4, init, |response| response.error_code)?;
        assert_eq!(code, ErrorCode::POLICY_VIOLATION);
        self.await_service("a flood of transactional ids")?;

        let batch = |id| {
            let producer = Producer { id, epoch: 0, base_sequence: 0 };
            produce::batch(Compression::None, Some(producer), b"").unwrap()
        };
        let code = self.until_refused(
            12,
            |n| produce::request("deep", (n * 100..(n + 1) * 100).map(batch)),
            |response| response.responses[0].partition_responses[0].error_code,
        )?;
        assert_eq!(code, ErrorCode::THROTTLING_QUOTA_EXCEEDED);
        self.await_service("a flood of producer ids")
    }

    fn until_refused<R: Request>(
        &self,
        version: i16,
        request: impl Fn(i64) -> R,
        code: impl Fn(R::Response) -> ErrorCode,
    ) -> Result<ErrorCode> {
        self.runtime.block_on(async {
            let connection = connect(self.broker.host().kafka(), &self.options).await?;
            let mut sent = VecDeque::new();
            for n in 0..100_000 {
                sent.push_back(connection.enqueue(version, &request(n)).await?);
                let Some(oldest) = (sent.len() > IN_FLIGHT).then(|| sent.pop_front()).flatten()
                else {
                    continue;
                };
                let code = code(oldest.response().await?);
                if !code.is_ok() {
                    ensure!(n > 100, "the flood is over before it has begun");
                    return Ok(code);
                }
            }
            bail!("{} is never refused", R::KEY)
        })
    }
}
