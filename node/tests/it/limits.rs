//! What one client can take of a broker: partitions, connections, memory and time.

use std::fs;
use std::process::Command;

use millrace_testkit::until_some;
use millrace_wire::Records;
use millrace_wire::batch::{BatchBuilder, Compression};
use millrace_wire::messages::fetch::FetchRequest;
use millrace_wire::messages::metadata::{MetadataRequest, RequestTopic};
use millrace_wire::messages::produce::RequestPartition;

use crate::fixture::*;

/// The least there is: room for one frame of 2 MiB, eight read buffers, and 1 MiB of sessions.
const SMALL_BUDGET: &str = "queued.max.request.bytes=1";
const API_VERSIONS: i16 = 18;

#[test]
fn a_partition_over_the_clusters_limit_is_refused_with_the_key() {
    let (_broker, client) = start(&["max.partitions=3"]);
    client.create("a", 3, &[]);
    let refused = client.try_create(new_topic("b", 1, &[]));
    assert_eq!(refused.error_code, ErrorCode::POLICY_VIOLATION);
    assert!(refused.error_message.unwrap().contains("max.partitions is 3"));
    assert_eq!(client.metadata("b", true).error_code, ErrorCode::POLICY_VIOLATION);
    client.delete("a");
    client.create("b", 3, &[]);
}

#[test]
fn one_request_creates_a_hundred_topics_and_the_next_the_rest() {
    let (_broker, client) = start(&[]);
    let topic = |n| RequestTopic { name: Some(format!("t{n}").into()), ..Default::default() };
    let request = MetadataRequest {
        topics: Some((0..150).map(topic).collect()),
        allow_auto_topic_creation: true,
        ..Default::default()
    };
    assert_eq!(client.send(&request).topics[149].error_code, ErrorCode::LEADER_NOT_AVAILABLE);
    until("the first topics", || client.topics().len() == 100);
    client.send(&request);
    until("the rest", || client.topics().len() == 150);
}

#[test]
fn a_connection_over_a_limit_is_closed_until_another_has_gone() {
    for key in ["max.connections", "max.connections.per.ip"] {
        let mut broker = Broker::standalone(binary());
        broker.set(key, 2).start();
        let served = || {
            let mut socket = Socket::to(broker.host().kafka()).send(&framed(API_VERSIONS, 0, &[]));
            socket.receive().map(|_| socket)
        };
        let [first, _second] = [(); 2].map(|()| until_some("a connection", served));
        assert!(served().is_none(), "{key}");
        drop(first);
        until_some("the freed place", served);
        broker.stop();
        assert!(broker.log().contains(&format!("{key} is 2")));
    }
}

#[test]
fn fetches_go_without_a_session_while_other_sessions_have_all_the_memory() {
    let (broker, client) = start(&[SMALL_BUDGET]);
    let t = client.create("t", 1, &[]);
    t.write(&["a"]);
    let request = |session_id, session_epoch, indexes: std::ops::Range<i32>| {
        let topics = indexes.map(|index| t.sibling(index).fetch_topic(0)).collect();
        FetchRequest { session_id, session_epoch, topics, ..Default::default() }
    };
    let id = client.send(&request(0, 0, 0..2000)).session_id;
    assert_ne!(id, 0);

    let other = Client::of(&broker);
    let response = other.send(&request(0, 0, 0..2000));
    assert_eq!(response.session_id, 0);
    assert_eq!(fetched(response)[0].values(), ["a"]);

    let outgrown = client.send(&request(id, 1, 2000..4000));
    assert_eq!(outgrown.error_code, ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
    assert_ne!(other.send(&request(0, 0, 0..2000)).session_id, 0);
}

/// Were each of them given its time to arrive, the write would outlast the client's patience.
#[test]
fn frames_that_stop_arriving_give_way_to_a_write() {
    let (broker, client) = start(&[SMALL_BUDGET]);
    let t = client.create("t", 1, &[]);
    for sent_bytes in [0, 4000] {
        let begun = [&(2_i32 << 20).to_be_bytes()[..], &vec![0; sent_bytes]].concat();
        let stalled = |_| {
            // Once this is answered, the broker has seen what follows it.
            let bytes = [&framed(API_VERSIONS, 0, &[])[..], &begun].concat();
            let mut socket = Socket::to(broker.host().kafka()).send(&bytes);
            socket.receive().unwrap();
            socket
        };
        let _stalled: Vec<_> = (0..70).map(stalled).collect();
        t.produce(sized(1_000_000)).unwrap();
    }
}

#[test]
fn frames_of_any_size_are_read_with_or_without_a_borrowed_buffer() {
    let (broker, client) = start(&[SMALL_BUDGET]);
    let t = client.create("t", 1, &[]);
    let sizes = [1, 2000, 8000, 8200, 30_000, 1, 65_000, 66_000, 5000, 5000, 300_000, 1];
    let requests = sizes.map(|bytes| encoded(1, 9, &t.produce_request(sized(bytes)))).concat();
    let write = |_| {
        let mut socket = Socket::to(broker.host().kafka()).send(&requests);
        assert!(sizes.iter().all(|_| socket.receive().is_some()));
        socket
    };
    let _open: Vec<_> = (0..12).map(write).collect();
    assert_eq!(t.read_all().iter().map(String::len).collect::<Vec<_>>(), sizes.repeat(12));
}

/// The codes for one request with `count` batches that each expand to `bytes`.
fn expand(overrides: &[&str], count: usize, bytes: usize) -> Vec<ErrorCode> {
    let (_broker, client) = start(overrides);
    let t = client.create("t", 1, &[]);
    let batch = fill(BatchBuilder::new(Compression::Zstd), &[&"0".repeat(bytes)]);
    let mut request = t.produce_request(batch.clone());
    request.topic_data[0].partition_data =
        vec![RequestPartition { index: 0, records: Some(Records::Bytes(batch)) }; count];
    let results = client.send(&request).responses.remove(0).partition_responses;
    let codes: Vec<_> = results.iter().map(|result| result.error_code).collect();
    assert_eq!(t.offset(LATEST), codes.iter().filter(|code| code.is_ok()).count() as i64);
    codes
}

#[test]
fn the_batches_behind_a_bomb_are_sent_back_unchecked() {
    for (limit, bytes) in [(500_000, 1 << 20), (20_000_000, 20 << 20)] {
        assert_eq!(
            expand(&[&format!("log.message.decompressed.max.bytes={limit}")], 2, bytes),
            [ErrorCode::MESSAGE_TOO_LARGE, ErrorCode::REQUEST_TIMED_OUT]
        );
    }
}

#[test]
fn a_request_is_cut_short_once_its_batches_have_expanded_to_128_mib() {
    let expected = [vec![ErrorCode::NONE; 13], vec![ErrorCode::REQUEST_TIMED_OUT; 2]].concat();
    assert_eq!(expand(&[], 15, 10 << 20), expected);
}

#[test]
fn a_listener_has_its_own_limit_and_the_brokers_own_has_seats_to_spare() {
    let mut broker = Broker::node(binary());
    let (host, ip) = (broker.host().listeners(), broker.host().ip());
    broker.set("listeners", format!("{host},OWN://{ip}:19094,FEW://{ip}:19095")).set("node.id", 0);
    broker
        .set("listener.security.protocol.map", "OWN:PLAINTEXT,FEW:PLAINTEXT")
        .set("inter.broker.listener.name", "OWN");
    broker.set("max.connections", 2).set("listener.name.few.max.connections", 1).start();
    let served = |port| {
        let mut socket = Socket::to((ip, port).into()).send(&framed(API_VERSIONS, 0, &[]));
        socket.receive().map(|_| socket)
    };
    let usual = broker.host().kafka().port();
    let sockets = [19095, 19095, usual, usual, 19094].map(served);
    assert_eq!(sockets.each_ref().map(Option::is_some), [true, false, true, false, true]);
}

#[test]
fn those_who_have_not_read_for_longest_are_closed_when_memory_runs_short() {
    let (broker, client) = start(&[SMALL_BUDGET]);
    let t = client.create("t", 1, &[]);
    (0..20).for_each(|_| _ = t.produce(sized(1_000_000)));
    let request = encoded(1, 13, &FetchRequest { max_bytes: i32::MAX, ..t.fetch_request(0) });
    let _deaf = Vec::from_iter((0..40).map(|_| Socket::to(broker.host().kafka()).send(&request)));
    until("all to have asked", || {
        broker.metric("millrace_kafka_requests_total{api=\"Fetch\"}") == 40.0
    });
    until("most to be closed", || broker.metric("millrace_kafka_connections") < 20.0);
    assert_eq!(t.read_all().len(), 20);
}

#[test]
fn a_connection_keeps_only_its_newest_fetch_sessions() {
    let (_broker, t) = start_with_topic(&[]);
    let send = |session_id, session_epoch| {
        t.client.send(&FetchRequest { session_id, session_epoch, ..t.fetch_request(0) })
    };
    let ids = [(); 5].map(|()| send(0, 0).session_id);
    assert_eq!(ids.map(|id| send(id, 1).error_code.is_ok()), [false, true, true, true, true]);
}

/// Each of them asks for other segments, and together for more than the broker can have open.
#[test]
fn those_who_do_not_read_cannot_use_up_the_descriptors() {
    const DESCRIPTORS: usize = 256;
    const PARTITIONS: i32 = 20;
    const READERS: i64 = 15;
    let mut broker = Broker::standalone(binary());
    let (inner, mut limited) =
        (broker.set("message.max.bytes", 9 << 20).command(), Command::new("sh"));
    limited.args(["-c", &format!(r#"ulimit -n {DESCRIPTORS} && exec "$0" "$@""#)]);
    limited.arg(inner.get_program()).args(inner.get_args());
    broker.spawn(limited);
    broker.await_ready();
    let client = Client::of(&broker);
    let (plug, t) =
        (client.create("plug", 1, &[]), client.create("t", PARTITIONS, &["segment.ms=1"]));
    // More than a socket takes, so that what follows it in a response stays unsent.
    plug.produce(sized(8 << 20)).unwrap();
    let all = || (0..PARTITIONS).map(|index| t.sibling(index));
    for _ in 0..READERS {
        let began = now_ms();
        all().for_each(|it| _ = it.write(&["a"]));
        until("the segments to be due to roll", || now_ms() > began + 2);
    }
    let request = |offset| {
        let topics =
            [plug.fetch_topic(0)].into_iter().chain(all().map(|it| it.fetch_topic(offset)));
        FetchRequest { topics: topics.collect(), max_bytes: i32::MAX, ..Default::default() }
    };
    let stall = |offset| {
        let mut socket = Socket::to(broker.host().kafka()).send(&encoded(1, 13, &request(offset)));
        socket.receive_bytes(4);
        socket
    };
    let _stalled = Vec::from_iter((0..READERS).map(stall));
    let open = fs::read_dir(format!("/proc/{}/fd", broker.process().id())).unwrap().count();
    assert!(open < DESCRIPTORS - 32, "{open} descriptors are open");
    let t = t.via(&broker);
    t.write(&["b"]);
    assert_eq!(t.read_all().len(), READERS as usize + 1);
}
