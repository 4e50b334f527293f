//! Transactions on one real broker, in both protocols.

use millrace_wire::messages::fetch::FetchRequest;

use crate::fixture::*;

const NOTHING: [&str; 0] = [];

fn start_with_producer(protocol: Protocol) -> (Broker, Partition, Transactor) {
    let (broker, client) = start(&QUICK_COORDINATORS);
    (broker, client.create("t", 2, &[]), Transactor::new(&client, "x", protocol))
}

#[test]
fn read_committed_stops_at_an_open_transaction_and_skips_an_aborted_one() {
    for protocol in PROTOCOLS {
        let (_broker, t, mut producer) = start_with_producer(protocol);
        t.write(&["before"]);
        producer.send(&t, "aborted").unwrap();
        t.write(&["between"]);
        assert_eq!((t.stable_end(), t.offset(LATEST)), (1, 3));
        assert_eq!(t.read_committed(), ["before"]);
        producer.end(false).unwrap();
        producer.send(&t, "committed").unwrap();
        producer.send(&t.sibling(1), "beside").unwrap();
        producer.end(true).unwrap();
        assert_eq!(t.read_settled(), ["before", "between", "committed"]);
        assert_eq!(t.sibling(1).read_settled(), ["beside"]);
    }
}

#[test]
fn a_waiting_read_committed_fetch_is_answered_by_the_commit() {
    let (broker, t, mut producer) = start_with_producer(Protocol::Kip890);
    producer.send(&t, "a").unwrap();
    let request = FetchRequest {
        isolation_level: 1,
        min_bytes: 1,
        max_wait_ms: i32::MAX,
        ..t.fetch_request(0)
    };
    let answer = t.via(&broker).client.begin(&request);
    producer.end(true).unwrap();
    let found = fetched(answer()).remove(0);
    assert_eq!((found.last_stable_offset, found.headers().len()), (2, 2));
}

#[test]
fn offsets_count_only_once_their_transaction_commits() {
    for protocol in PROTOCOLS {
        let (_broker, t, mut producer) = start_with_producer(protocol);
        let group = t.client.group("g");
        for (offset, commits) in [(5, true), (9, false)] {
            producer.commit_offset(&group, offset).unwrap();
            assert_eq!(group.fetch(), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT));
            producer.end(commits).unwrap();
            assert_eq!(group.offset(), 5);
        }
    }
}

#[test]
fn a_successor_aborts_and_fences_the_producer_before_it() {
    for protocol in PROTOCOLS {
        let (_broker, t, mut zombie) = start_with_producer(protocol);
        zombie.send(&t, "zombie").unwrap();
        let mut successor = Transactor::new(&t.client, "x", protocol);
        let late = zombie.deliver(&t, &zombie.request(&t, "late"));
        assert_eq!(late, Err(ErrorCode::INVALID_PRODUCER_EPOCH));
        assert_eq!(zombie.end(true), Err(ErrorCode::PRODUCER_FENCED));
        successor.send(&t, "successor").unwrap();
        successor.end(true).unwrap();
        assert_eq!(t.read_settled(), ["successor"]);
    }
}

#[test]
fn a_transaction_that_times_out_is_aborted() {
    for protocol in PROTOCOLS {
        let (_broker, t, _) = start_with_producer(protocol);
        let mut producer = Transactor::with_timeout(&t.client, "slow", protocol, 1);
        // It may time out before its first batch arrives.
        _ = producer.send(&t, "a");
        until("the abort", || producer.state() == "CompleteAbort");
        assert!(producer.end(true).is_err());
        assert_eq!(t.read_settled(), NOTHING);
    }
}

#[test]
fn a_batch_that_comes_after_its_transaction_has_ended_opens_none() {
    for protocol in PROTOCOLS {
        let (_broker, t, mut producer) = start_with_producer(protocol);
        producer.send(&t, "a").unwrap();
        let late = producer.request(&t, "late");
        producer.end(false).unwrap();
        assert_eq!(t.read_settled(), NOTHING);
        let refusal = match protocol {
            Protocol::Old => ErrorCode::TRANSACTION_ABORTABLE,
            Protocol::Kip890 => ErrorCode::INVALID_PRODUCER_EPOCH,
        };
        assert_eq!(producer.deliver(&t, &late), Err(refusal));
        assert_eq!(t.stable_end(), t.offset(LATEST));
    }
}

#[test]
fn a_commit_that_is_delayed_into_the_next_transaction_does_not_end_it() {
    for protocol in PROTOCOLS {
        let (broker, t, mut producer) = start_with_producer(protocol);
        producer.send(&t, "first").unwrap();
        let (abandoned, late) = (producer.client.clone(), producer.end_request(true));
        producer.client = Client::of(&broker);
        producer.end(true).unwrap();
        producer.send(&t.via(&broker), "second").unwrap();

        let version = if protocol == Protocol::Old { 4 } else { 5 };
        assert!(abandoned.at(version).try_send(&late).is_none_or(|it| !it.error_code.is_ok()));
        assert_eq!(producer.state(), "Ongoing");
        producer.end(false).unwrap();
        assert_eq!(t.via(&broker).read_settled(), ["first"]);
    }
}

#[test]
fn open_and_aborted_transactions_are_as_they_were_after_a_stop_and_after_a_crash() {
    for end in [Broker::stop, Broker::kill] {
        let (mut broker, t, mut producer) = start_with_producer(Protocol::Kip890);
        producer.send(&t, "aborted").unwrap();
        producer.end(false).unwrap();
        let open = producer.send(&t, "open").unwrap();
        producer.commit_offset(&t.client.group("g"), 5).unwrap();
        end(&mut broker);
        broker.start();

        let t = t.via(&broker);
        until("the stable end", || t.stable_end() == open);
        assert_eq!(t.read_committed(), NOTHING);
        producer.client = t.client.clone();
        producer.end(true).unwrap();
        assert_eq!(t.read_settled(), ["open"]);
        assert_eq!(t.client.group("g").offset(), 5);
    }
}
