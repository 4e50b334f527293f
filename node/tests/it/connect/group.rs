//! Workers that share their tasks while they come, go, crash and freeze.

use std::collections::{BTreeMap, BTreeSet};

use millrace_testkit::{Process, Signal};

use super::*;

fn datagen(tasks: usize) -> Value {
    json!({
        "connector.class": "DatagenConnector", "kafka.topic": "t", "records.per.second": 50, "tasks.max": tasks,
        "key.converter": STRING, "value.converter.schemas.enable": false, "value.converter": "JsonConverter",
    })
}

fn sink(rig: &Rig) -> Value {
    with(
        rig.sink("t", "out"),
        json!({"key.converter": STRING, "tasks.max": 2, "consumer.override.session.timeout.ms": 3000}),
    )
}

/// When each task that runs on these workers began to.
fn running(workers: &[&Worker]) -> Vec<BTreeMap<String, Value>> {
    let of = |worker: &&Worker| {
        let tasks = worker.status()["tasks"].as_array().unwrap().clone();
        let tasks = tasks.iter().filter(|it| it["state"] == "RUNNING");
        tasks
            .map(|it| (format!("{}-{}", it["connector"], it["task"]), it["since"].clone()))
            .collect()
    };
    workers.iter().map(of).collect()
}

#[track_caller]
fn await_even(workers: &[&Worker], total: usize) -> Vec<BTreeMap<String, Value>> {
    until_some(&format!("{total} tasks to be shared evenly"), || {
        let shares = running(workers);
        let loads: Vec<_> = shares.iter().map(BTreeMap::len).collect();
        let is_even = loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1;
        (is_even && loads.iter().sum::<usize>() == total).then_some(shares)
    })
}

#[track_caller]
fn assert_undisturbed(before: &[BTreeMap<String, Value>], after: &[BTreeMap<String, Value>]) {
    for (before, after) in before.iter().zip(after) {
        let kept = before.iter().filter(|(task, since)| after.get(*task) == Some(since)).count();
        assert_eq!(kept, before.len().min(after.len()), "{before:?} became {after:?}");
    }
}

/// Stops the source, and checks that each task's numbers are there once, and that the sink has them.
#[track_caller]
fn assert_each_once(rig: &Rig, rest: Rest, tasks: usize) {
    let before = rig.records("t").len();
    rig.await_records("t", before + 10 * tasks);
    rest.ask("PUT", "/connectors/in/pause", NONE);
    rest.await_tasks("in", tasks, "PAUSED");
    let records = rig.records("t");
    let mut numbers = BTreeMap::<_, Vec<usize>>::new();
    for (task, number) in
        records.iter().map(|it| it["key"].as_str().unwrap().split_once('-').unwrap())
    {
        numbers.entry(task).or_default().push(number.parse().unwrap());
    }
    assert_eq!(numbers.len(), tasks);
    for (task, mut numbers) in numbers {
        numbers.sort();
        assert_eq!(numbers, Vec::from_iter(0..numbers.len()), "task {task}");
    }
    until("the sink to have every record", || {
        let text = rig.text("out");
        let lines: BTreeSet<_> = text.lines().collect();
        records.iter().all(|it| lines.contains(it["value"].as_str().unwrap()))
    });
}

#[test]
fn scaling_stops_only_the_tasks_that_move_and_a_planned_stop_repeats_nothing() {
    let rig = Rig::start(&[("num.partitions", "4")]);
    let mut workers = [(); 3].map(|()| rig.worker());
    for worker in &mut workers {
        // So that a hand-over which waited for either would never end.
        worker.set("scheduled.rebalance.max.delay.ms", 600_000).set("session.timeout.ms", 600_000);
    }
    let [a, b, c] = &mut workers;
    a.start();
    a.rest().configure("in", datagen(5));
    a.rest().configure(
        "out",
        with(sink(&rig), json!({"consumer.override.session.timeout.ms": 600_000})),
    );
    let mut before = await_even(&[a], 7);
    b.start();
    let mut after = await_even(&[a, b], 7);
    assert_undisturbed(&before, &after);
    c.start();
    (before, after) = (after, await_even(&[a, b, c], 7));
    assert_undisturbed(&before, &after);

    let drained = rig.run(&format!("drain --http {}", a.host().http())).unwrap();
    assert!(drained.contains(&format!("{} tasks given up", after[0].len())), "{drained}");
    assert_eq!(a.status()["tasks"], json!([]));
    (before, after) = (after, await_even(&[b, c], 7));
    assert_undisturbed(&before[1..], &after);
    a.stop();
    b.stop();
    assert_undisturbed(&after[1..], &await_even(&[c], 7));
    assert_each_once(&rig, c.rest(), 5);
    assert_eq!(rig.text("out").lines().count(), rig.records("t").len());
}

fn exactly_once(rig: &Rig) -> Worker {
    let mut worker = rig.worker();
    worker.set("exactly.once.source.support", "enabled").set("session.timeout.ms", 3000);
    worker.set("scheduled.rebalance.max.delay.ms", 200).start();
    worker
}

#[test]
fn an_exactly_once_source_outlasts_a_killed_leader_a_zombie_and_a_new_task_count() {
    let rig = Rig::start(&[("num.partitions", "2")]);
    let [mut a, mut b, c] = [(); 3].map(|()| exactly_once(&rig));
    let transactions =
        json!({"transaction.boundary": "interval", "transaction.boundary.interval.ms": 300});
    c.rest().configure("in", with(datagen(3), transactions));
    c.rest().configure(
        "out",
        with(sink(&rig), json!({"consumer.override.isolation.level": "read_committed"})),
    );
    await_even(&[&a, &b, &c], 5);
    rig.await_records("t", 30);
    a.kill();
    c.rest().ask("PATCH", "/connectors/in/config", json!({"tasks.max": 4}));
    await_even(&[&b, &c], 6);
    b.process().freeze();
    await_even(&[&c], 6);
    b.process().signal(Signal::CONT);
    until("the zombie to rejoin", || c.status()["members"].as_array().unwrap().len() == 2);
    await_even(&[&b, &c], 6);
    assert_each_once(&rig, b.rest(), 4);
}

#[test]
fn a_worker_that_comes_back_from_a_crash_has_its_tasks_at_once() {
    let rig = Rig::start(&[]);
    let mut workers = [rig.worker(), rig.worker()];
    for worker in &mut workers {
        worker
            .set("scheduled.rebalance.max.delay.ms", 600_000)
            .set("session.timeout.ms", 2000)
            .start();
    }
    let [a, b] = &mut workers;
    a.rest().configure("in", datagen(4));
    let before = await_even(&[a, b], 4);
    a.rest().await_tasks("in", 4, "RUNNING");
    b.kill();
    until("its tasks to show as unassigned", || {
        a.rest().get("/connectors/in/status").to_string().matches("UNASSIGNED").count() == 2
    });
    b.start();
    // Tasks that have not started again would not wait for it.
    a.rest().await_tasks("in", 4, "RUNNING");
    // And again, within its session.
    b.kill();
    b.start();
    let after = await_even(&[a, b], 4);
    assert_eq!(after[0], before[0]);
    assert!(after[1].keys().eq(before[1].keys()));
}

#[test]
fn a_worker_that_loses_its_coordinator_cancels_its_tasks_and_goes_on_later() {
    let mut rig = Rig::start(&[]);
    let worker = exactly_once(&rig);
    worker.rest().configure("in", datagen(2));
    worker.rest().configure(
        "out",
        with(sink(&rig), json!({"consumer.override.isolation.level": "read_committed"})),
    );
    rig.await_records("t", 10);
    rig.broker.process().freeze();
    until("the tasks to be cancelled", || worker.status()["tasks"] == json!([]));
    assert!(worker.status()["awaiting"].to_string().contains("group"));
    rig.broker.kill();
    rig.broker.start();
    await_even(&[&worker], 4);
    assert_each_once(&rig, worker.rest(), 2);
}

#[test]
fn any_worker_takes_any_request_back_to_back() {
    let rig = Rig::start(&[]);
    let workers = [(); 2].map(|()| exactly_once(&rig));
    let rests = workers.each_ref().map(Worker::rest);
    for nth in 0..10 {
        let body = json!({"name": format!("c{nth}"), "config": rig.source("in", "t")});
        assert_eq!(rests[nth % 2].call("POST", "/connectors", body.clone()).0, 201);
        assert_eq!(rests[1 - nth % 2].get(&format!("/connectors/c{nth}"))["type"], "source");
        assert_eq!(rests[1 - nth % 2].call("POST", "/connectors", body).0, 409);
    }
    let before = await_even(&workers.each_ref(), 10);
    let elsewhere = before[0].keys().next().unwrap().split('"').nth(1).unwrap();
    rests[1].ask("POST", &format!("/connectors/{elsewhere}/tasks/0/restart"), NONE);
    let after = await_even(&workers.each_ref(), 10);
    assert_eq!(before[0].iter().zip(&after[0]).filter(|(a, b)| a != b).count(), 1);
    assert_eq!(before[1], after[1]);
}

#[test]
fn of_two_workers_with_one_id_the_earlier_stops_and_says_why() {
    let rig = Rig::start(&[]);
    let [first, mut second] = [(); 2].map(|()| {
        let mut worker = rig.worker();
        worker.set("rest.advertised.host.name", "127.0.0.1").set("rest.advertised.port", 1);
        worker
    });
    let mut process = Process::spawn(&mut first.command());
    until("the first to join", || process.log().contains("rebalanced"));
    second.start();
    assert_eq!(process.wait().code(), Some(1));
    assert!(process.log().contains("another worker has joined as 127.0.0.1:1"));
}

#[test]
fn a_session_that_the_brokers_refuse_stops_the_worker_and_names_the_keys() {
    let rig = Rig::start(&[("group.max.session.timeout.ms", "20000")]);
    let mut worker = rig.worker();
    let mut process = Process::spawn(&mut worker.set("session.timeout.ms", 20_001).command());
    assert_eq!(process.wait().code(), Some(1));
    assert!(process.log().contains("group.max.session.timeout.ms"), "{}", process.log());
}
