//! An exactly-once source of ours on Apache Kafka's broker, through a frozen worker and a killed one.

use anyhow::{Context, Result, ensure};
use millrace_e2e::cluster::{Cluster, System};
use millrace_testkit::Signal;
use serde_json::{Value, json};

use super::worker::{GROUP, Worker};
use super::{broker, committed};

const TASKS: usize = 2;

/// Without transactions, offsets would be stored too seldom to prevent repeats.
const PROPERTIES: &str = "
    exactly.once.source.support=enabled
    offset.flush.interval.ms=600000
    scheduled.rebalance.max.delay.ms=0";

/// The numbers of each task's committed records, in their order.
fn numbers(kafka: &Cluster) -> Result<[Vec<usize>; TASKS]> {
    let mut numbers = <[Vec<usize>; TASKS]>::default();
    for key in committed(kafka, "numbers", "%k")? {
        let (task, number) = key.split_once('-').context(key.clone())?;
        numbers[task.parse::<usize>()?].push(number.parse()?);
    }
    Ok(numbers)
}

/// Waits until the tasks run on just these workers, and each has committed more records since.
fn await_flow(kafka: &Cluster, workers: &[&Worker]) -> Result<()> {
    let asked = workers[0];
    asked.until("the tasks to be spread", || {
        let tasks = asked.get("/connectors/numbers/status")?["tasks"].take();
        let share = |worker: &&Worker| {
            let id = worker.address().to_string();
            let is_there = |task: &&Value| task["state"] == "RUNNING" && task["worker_id"] == id;
            tasks.as_array().into_iter().flatten().filter(is_there).count()
        };
        ensure!(workers.iter().all(|it| share(it) == TASKS / workers.len()), "they are {tasks}");
        Ok(())
    })?;
    let counts = || Ok(numbers(kafka)?.map(|numbers| numbers.len()));
    let before = asked.until("the topic", counts)?;
    asked.until("more records of each task", || {
        let now = counts()?;
        ensure!(now.iter().zip(before).all(|(&now, before)| now > before), "there are {now:?}");
        Ok(())
    })
}

#[test]
fn each_record_is_committed_once_though_a_worker_freezes_and_another_is_killed() -> Result<()> {
    let kafka = broker(System::Kafka)?;
    let start = || Worker::start(System::Millrace, &kafka, &format!("{GROUP}{PROPERTIES}"));
    let (mut first, mut second) = (start()?, start()?);
    let config = json!({
        "connector.class": "DatagenConnector",
        "tasks.max": TASKS,
        "kafka.topic": "numbers",
        "records.per.second": 50,
        "exactly.once.support": "required",
    });
    second.put("/connectors/numbers/config", &config)?;
    await_flow(&kafka, &[&first, &second])?;

    first.process.freeze();
    await_flow(&kafka, &[&second])?;
    first.process.signal(Signal::CONT);
    await_flow(&kafka, &[&first, &second])?;
    second.process.signal(Signal::KILL);
    await_flow(&kafka, &[&first])?;
    first.stop();

    for (task, numbers) in numbers(&kafka)?.into_iter().enumerate() {
        let wrong = numbers.into_iter().enumerate().find(|(place, number)| place != number);
        assert_eq!(wrong, None, "task {task} has a gap or a repeat, as (place, number)");
    }
    Ok(())
}
