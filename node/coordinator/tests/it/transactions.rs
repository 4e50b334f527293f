//! One transactional id through its life. Every change goes through its stored form.
//!
//! A producer is written `ID.EPOCH`, and `@N` is the connection of an old-protocol request.

use std::fmt::Write;

use expect_test::{Expect, expect};
use millrace_coordinator::Connection;
use millrace_coordinator::transactions::{
    Change, Decision, Init, Producer, Protocol, Refusal, Settings, Transactions,
};
use millrace_wire::batch::Stamp;
use millrace_wire::{Offset, Str};

const ID: Str = Str::from_static("x");
const SETTINGS: Settings = Settings {
    cap: millrace_coordinator::Cap::NONE,
    timeout_max_ms: 900_000,
    id_expiry_ms: 1_000_000,
    expiry_interval: std::time::Duration::MAX,
};

#[derive(Default)]
struct Script {
    live: Transactions,
    log: Vec<Change>,
    now_ms: i64,
    last_id: i64,
}

fn producer(text: &str) -> Producer {
    let (id, epoch) = text.split_once('.').unwrap();
    Producer { id: id.parse().unwrap(), epoch: epoch.parse().unwrap() }
}

impl Script {
    fn apply(&mut self, change: Change) {
        self.log.push(Change::from_entry(&change.to_entry()).unwrap());
        self.live
            .apply(change, Stamp { offset: Offset(self.log.len() as i64), ..Stamp::default() });
    }

    fn decide<T>(
        &mut self,
        rule: impl Fn(&Transactions, Option<i64>) -> Result<Decision<T>, Refusal>,
        show: fn(T) -> String,
    ) -> String {
        let mut decided = rule(&self.live, None);
        if matches!(decided, Err(Refusal::NeedsProducerId)) {
            self.last_id += 1;
            decided = rule(&self.live, Some(self.last_id));
        }
        match decided {
            Ok(Decision { change, reply }) => {
                change.into_iter().for_each(|change| self.apply(change));
                show(reply)
            }
            Err(Refusal::Error(code)) => code.to_string(),
            Err(refusal) => format!("{refusal:?}"),
        }
    }

    fn run(&mut self, command: &str) -> String {
        let (command, connection) = command
            .split_once('@')
            .map_or((command, None), |(it, on)| (it, Some(Connection(on.parse().unwrap()))));
        let (now_ms, name) = (self.now_ms, |it: Producer| format!("{}.{}", it.id, it.epoch));
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["init", ref known @ ..] => {
                let init = Init {
                    id: ID,
                    timeout_ms: 60_000,
                    known: known.first().map(|it| producer(it)),
                    connection: connection.unwrap_or_default(),
                };
                self.decide(
                    |it, spare| it.init(&SETTINGS, &init, spare, now_ms),
                    |it| it.map_or("aborting".into(), |it| format!("{}.{}", it.id, it.epoch)),
                )
            }
            ["add", by, topic] => self.decide(
                |it, _| it.add(&ID, producer(by), &[(topic.into(), 0)], connection, now_ms),
                |()| "ok".into(),
            ),
            ["verify", by, topic] => {
                format!("{:?}", self.live.verify(&ID, producer(by), &[(topic.into(), 0)]))
            }
            [how @ ("commit" | "abort"), by] => {
                let protocol = connection.map_or(Protocol::EpochEach, Protocol::Old);
                self.decide(
                    |it, spare| it.end(&ID, producer(by), how == "commit", protocol, spare, now_ms),
                    name,
                )
            }
            ["markers"] => {
                let Some(verdict) = self.live.verdict(&ID) else { return "none".into() };
                self.apply(self.live.complete(&ID, verdict.marker.decided, now_ms).unwrap());
                let (marker, topics) =
                    (verdict.marker, verdict.partitions.iter().map(|it| &it.0).collect::<Vec<_>>());
                let how = if marker.commit { "commit" } else { "abort" };
                format!("{how} {}.{} on {topics:?}", marker.producer_id, marker.producer_epoch)
            }
            ["wait", seconds] => {
                self.now_ms += seconds.parse::<i64>().unwrap() * 1000;
                let changes =
                    [self.live.time_out(self.now_ms), self.live.expire(&SETTINGS, self.now_ms)]
                        .concat();
                changes.into_iter().for_each(|change| self.apply(change));
                self.live.get(&ID).map_or("forgotten", |it| it.status.name()).into()
            }
            ["failover"] => {
                self.live = Transactions::default();
                std::mem::take(&mut self.log).into_iter().for_each(|change| self.apply(change));
                self.live.resume(connection.unwrap_or_default());
                self.live.get(&ID).unwrap().status.name().into()
            }
            ["exhaust"] => (0..i16::MAX).map(|_| self.run("init")).last().unwrap(),
            _ => panic!("there is no command {command}"),
        }
    }
}

#[track_caller]
fn check(text: &str, expected: Expect) {
    let (mut script, mut output) = (Script::default(), String::new());
    text.split("; ")
        .for_each(|command| writeln!(output, "{command}: {}", script.run(command)).unwrap());
    expected.assert_eq(&output);
}

#[test]
fn the_old_protocol_keeps_its_epoch() {
    check(
        "init; verify 1.0 a; add 1.0 a @0; verify 1.0 a; commit 1.0 @0; add 1.0 b @0; commit 1.0 @0; abort 1.0 @0; markers; verify 1.0 a; add 1.0 b @0; abort 1.0 @0; markers",
        expect![[r#"
            init: 1.0
            verify 1.0 a: Ok([false])
            add 1.0 a @0: ok
            verify 1.0 a: Ok([true])
            commit 1.0 @0: 1.0
            add 1.0 b @0: Busy
            commit 1.0 @0: 1.0
            abort 1.0 @0: INVALID_TXN_STATE
            markers: commit 1.0 on ["a"]
            verify 1.0 a: Ok([false])
            add 1.0 b @0: ok
            abort 1.0 @0: 1.0
            markers: abort 1.0 on ["b"]
        "#]],
    );
}

#[test]
fn the_new_protocol_answers_a_retry_with_the_same_epoch() {
    check(
        "init; add 1.0 a; commit 1.0; failover; commit 1.0; markers; failover; commit 1.0; abort 1.0; commit 1.1; abort 1.1; markers",
        expect![[r#"
            init: 1.0
            add 1.0 a: ok
            commit 1.0: 1.1
            failover: PrepareCommit
            commit 1.0: 1.1
            markers: commit 1.1 on ["a"]
            failover: CompleteCommit
            commit 1.0: 1.1
            abort 1.0: INVALID_TXN_STATE
            commit 1.1: INVALID_TXN_STATE
            abort 1.1: 1.2
            markers: abort 1.2 on []
        "#]],
    );
}

#[test]
fn late_requests_of_the_new_protocol_do_not_touch_the_next_transaction() {
    check(
        "init; add 1.0 a; abort 1.0; markers; add 1.0 b; add 1.1 c; abort 1.0; commit 1.1; markers",
        expect![[r#"
            init: 1.0
            add 1.0 a: ok
            abort 1.0: 1.1
            markers: abort 1.1 on ["a"]
            add 1.0 b: PRODUCER_FENCED
            add 1.1 c: ok
            abort 1.0: PRODUCER_FENCED
            commit 1.1: 1.2
            markers: commit 1.2 on ["c"]
        "#]],
    );
}

#[test]
fn late_requests_of_the_old_protocol_do_not_touch_the_next_transaction() {
    check(
        "init @1; add 1.0 a @1; commit 1.0 @2; markers; add 1.0 b @1; add 1.0 c @2; commit 1.0 @1; failover @5; commit 1.0 @2; abort 1.0 @5; markers",
        expect![[r#"
            init @1: 1.0
            add 1.0 a @1: ok
            commit 1.0 @2: 1.0
            markers: commit 1.0 on ["a"]
            add 1.0 b @1: Overtaken
            add 1.0 c @2: ok
            commit 1.0 @1: Overtaken
            failover @5: Ongoing
            commit 1.0 @2: Overtaken
            abort 1.0 @5: 1.0
            markers: abort 1.0 on ["c"]
        "#]],
    );
}

#[test]
fn a_new_instance_aborts_what_the_old_one_left_and_fences_it() {
    check(
        "init; add 1.0 a; init; init; abort 1.0; init 1.0; markers; init; add 1.0 a; commit 1.0 @0; add 2.0 a",
        expect![[r#"
            init: 1.0
            add 1.0 a: ok
            init: aborting
            init: Busy
            abort 1.0: PRODUCER_FENCED
            init 1.0: PRODUCER_FENCED
            markers: abort 1.1 on ["a"]
            init: 1.2
            add 1.0 a: PRODUCER_FENCED
            commit 1.0 @0: PRODUCER_FENCED
            add 2.0 a: INVALID_PRODUCER_ID_MAPPING
        "#]],
    );
}

#[test]
fn a_producer_renews_its_epoch_once_however_often_it_asks() {
    check(
        "init; init 1.0; failover; init 1.0; add 1.1 a; init 1.0; init 1.1; markers; init 1.1",
        expect![[r#"
            init: 1.0
            init 1.0: 1.1
            failover: Empty
            init 1.0: 1.1
            add 1.1 a: ok
            init 1.0: PRODUCER_FENCED
            init 1.1: aborting
            markers: abort 1.2 on ["a"]
            init 1.1: 1.3
        "#]],
    );
}

#[test]
fn a_transaction_that_times_out_is_aborted_and_its_producer_can_go_on() {
    check(
        "init; add 1.0 a; wait 40; add 1.0 b; failover; wait 20; markers; commit 1.0; commit 1.0 @0; abort 1.0; add 1.1 a",
        expect![[r#"
            init: 1.0
            add 1.0 a: ok
            wait 40: Ongoing
            add 1.0 b: ok
            failover: Ongoing
            wait 20: PrepareAbort
            markers: abort 1.1 on ["a", "b"]
            commit 1.0: INVALID_TXN_STATE
            commit 1.0 @0: PRODUCER_FENCED
            abort 1.0: 1.1
            add 1.1 a: ok
        "#]],
    );
}

#[test]
fn an_idle_id_is_forgotten() {
    check(
        "init; wait 999; wait 1; add 1.0 a; init",
        expect![[r#"
        init: 1.0
        wait 999: Empty
        wait 1: forgotten
        add 1.0 a: INVALID_PRODUCER_ID_MAPPING
        init: 2.0
    "#]],
    );
}

#[test]
fn a_new_id_takes_over_when_the_epochs_run_out() {
    check(
        "exhaust; add 1.32766 a; commit 1.32766; failover; commit 1.32766; markers; commit 1.32766; add 1.32766 a; add 2.0 a",
        expect![[r#"
            exhaust: 1.32766
            add 1.32766 a: ok
            commit 1.32766: 2.0
            failover: PrepareCommit
            commit 1.32766: 2.0
            markers: commit 1.32767 on ["a"]
            commit 1.32766: 2.0
            add 1.32766 a: PRODUCER_FENCED
            add 2.0 a: ok
        "#]],
    );
}

#[test]
fn the_last_epoch_can_still_be_fenced() {
    check(
        "exhaust; add 1.32766 a @0; wait 60; markers; add 1.32767 a; abort 1.32766; init 1.32766",
        expect![[r#"
            exhaust: 1.32766
            add 1.32766 a @0: ok
            wait 60: PrepareAbort
            markers: abort 1.32767 on ["a"]
            add 1.32767 a: PRODUCER_FENCED
            abort 1.32766: PRODUCER_FENCED
            init 1.32766: 2.0
        "#]],
    );
}
