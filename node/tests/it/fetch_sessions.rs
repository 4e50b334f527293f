//! Fetch sessions: responses that hold only the news, and fairness between partitions.

use std::time::{Duration, Instant};

use millrace_wire::messages::fetch::{FetchRequest, FetchResponse, ForgottenTopic};

use crate::fixture::*;

/// A session over three partitions, which were empty when it began.
struct Session {
    t: Partition,
    id: i32,
    epoch: i32,
}

impl Session {
    fn open(client: &Client) -> Self {
        let t = client.create("t", 3, &[]);
        let topics = (0..3).map(|index| t.sibling(index).fetch_topic(0)).collect();
        let response =
            client.send(&FetchRequest { session_epoch: 0, topics, ..Default::default() });
        let id = response.session_id;
        assert!(id != 0 && fetched(response).len() == 3);
        Self { t, id, epoch: 0 }
    }

    /// The next request, which moves some partitions to new offsets.
    fn next(&mut self, moves: &[(i32, i64)]) -> FetchRequest {
        self.epoch += 1;
        let topics =
            moves.iter().map(|&(index, to)| self.t.sibling(index).fetch_topic(to)).collect();
        FetchRequest {
            session_id: self.id,
            session_epoch: self.epoch,
            topics,
            ..Default::default()
        }
    }
}

/// Each partition of a response, as its index and its values.
fn news(response: FetchResponse) -> Vec<String> {
    let found = fetched(response);
    found.iter().map(|it| format!("{}:{}", it.partition_index, it.values().concat())).collect()
}

#[test]
fn an_incremental_response_holds_only_partitions_with_news() {
    let (_broker, client) = start(&[]);
    let mut session = Session::open(&client);
    assert_eq!(news(client.send(&session.next(&[]))), [""; 0]);
    session.t.sibling(1).write(&["a"]);
    assert_eq!(news(client.send(&session.next(&[]))), ["1:a"]);
    assert_eq!(news(client.send(&session.next(&[]))), ["1:a"]);
    assert_eq!(news(client.send(&session.next(&[(1, 1)]))), [""; 0]);
    session.t.sibling(1).delete_before(1).unwrap();
    assert_eq!(news(client.send(&session.next(&[]))), ["1:"]);
}

#[test]
fn an_empty_incremental_fetch_waits_for_news() {
    let (broker, client) = start(&[]);
    let mut session = Session::open(&client);
    let began = Instant::now();
    let request = FetchRequest { max_wait_ms: 200, min_bytes: 1, ..session.next(&[]) };
    assert_eq!(news(client.send(&request)), [""; 0]);
    assert!(began.elapsed() >= Duration::from_millis(200));

    let answer =
        client.begin(&FetchRequest { max_wait_ms: i32::MAX, min_bytes: 1, ..session.next(&[]) });
    session.t.sibling(2).via(&broker).write(&["a"]);
    assert_eq!(news(answer()), ["2:a"]);
}

#[test]
fn a_forgotten_partition_is_silent_until_it_is_added_again() {
    let (_broker, client) = start(&[]);
    let mut session = Session::open(&client);
    session.t.write(&["a"]);
    session.t.sibling(1).write(&["b"]);
    let topic_id = session.t.topic_id;
    let forgotten_topics_data =
        vec![ForgottenTopic { topic_id, partitions: vec![0], ..Default::default() }];
    assert_eq!(
        news(client.send(&FetchRequest { forgotten_topics_data, ..session.next(&[]) })),
        ["1:b"]
    );
    assert_eq!(news(client.send(&session.next(&[(0, 0), (1, 1)]))), ["0:a"]);
}

#[test]
fn a_wrong_epoch_or_id_is_refused_and_the_session_lives_until_it_is_closed() {
    let (_broker, client) = start(&[]);
    let id = Session::open(&client).id;
    let ask = |session_id, session_epoch| {
        client.send(&FetchRequest { session_id, session_epoch, ..Default::default() }).error_code
    };
    assert_eq!(ask(id, 2), ErrorCode::INVALID_FETCH_SESSION_EPOCH);
    assert_eq!(ask(id ^ 1, 1), ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
    assert_eq!(ask(id, 1), ErrorCode::NONE);
    assert_eq!(ask(id, 1), ErrorCode::INVALID_FETCH_SESSION_EPOCH);
    assert_eq!(ask(id, -1), ErrorCode::NONE);
    assert_eq!(ask(id, 2), ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
}

#[test]
fn a_session_cannot_switch_from_topic_ids_to_names() {
    let (_broker, client) = start(&[]);
    let request = Session::open(&client).next(&[]);
    assert_eq!(client.at(12).send(&request).error_code, ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
}

#[test]
fn partitions_take_turns_when_responses_are_full() {
    let (_broker, client) = start(&[]);
    let mut session = Session::open(&client);
    for index in [0, 1, 2].repeat(3) {
        session.t.sibling(index).write(&["a"]);
    }
    let (mut moves, mut served) = (Vec::new(), Vec::new());
    for _ in 0..6 {
        let found = fetched(client.send(&FetchRequest { max_bytes: 1, ..session.next(&moves) }));
        let next = |it: &dyn Fetched| it.headers().last().map(|batch| batch.next_offset().0);
        moves = found.iter().filter_map(|it| Some((it.partition_index, next(it)?))).collect();
        served.extend(moves.iter().map(|&(index, _)| index));
    }
    assert_eq!(served, [0, 1, 2, 0, 1, 2]);
}
