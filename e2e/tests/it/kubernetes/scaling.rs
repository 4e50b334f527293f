//! An exactly-once source and a sink, through scaling, a killed worker and a deleted broker.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use millrace_e2e::kubernetes::Namespace;
use millrace_e2e::wait;
use serde_json::{Value, json};

use super::connect::Runs;
use super::sandbox::{self, Sandbox};

const SINK_TASKS: usize = 2;
const FILE: &str = "/out/numbers";

/// A record of the source: its task, and its number within that task.
type Record = (u64, u64);

#[test]
fn each_record_arrives_once_while_workers_and_tasks_scale_and_pods_die() -> Result<()> {
    sandbox::operated("scaling", |sandbox| {
        start(sandbox)?;
        let on_one = await_flow(sandbox, 1, 2)?;

        sandbox.scale("mrw/pipes", 3)?;
        let on_three = await_flow(sandbox, 3, 2)?;
        assert_kept_running(&on(&on_three, &["pipes-worker-0"]), &on_one);

        sandbox.scale("mrcn/numbers", 6)?;
        await_flow(sandbox, 3, 6)?;
        sandbox.kill("pod/pipes-worker-0")?;
        await_flow(sandbox, 3, 6)?;
        sandbox.delete("pod/demo-broker-0")?;
        sandbox.await_ready("mrc/demo")?;
        let on_three = await_flow(sandbox, 3, 6)?;

        sandbox.scale("mrw/pipes", 2)?;
        let on_two = await_flow(sandbox, 2, 6)?;
        assert_kept_running(&on(&on_three, &["pipes-worker-0", "pipes-worker-1"]), &on_two);

        sandbox.patch_spec("mrcn/numbers", "state: Stopped")?;
        sandbox.await_reason("mrcn/numbers", "Stopped")?;
        sandbox.await_runs(2, SINK_TASKS)?;
        check_records(sandbox)
    })
}

fn start(sandbox: &Sandbox) -> Result<()> {
    sandbox.apply_cluster("replicas: 3")?;
    sandbox.apply_topic("numbers", "partitions: 4")?;
    // The workers share it, so it outlasts each of them, and they all run on its node.
    sandbox.apply(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "out"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }))?;
    let mounts = json!([{"name": "out", "mountPath": "/out"}]);
    let mut tools = Namespace::tools_container();
    tools["volumeMounts"] = mounts.clone();
    let pod = json!({
        "shareProcessNamespace": true,
        "containers": [{"name": "worker", "volumeMounts": mounts}, tools],
        "volumes": [{"name": "out", "persistentVolumeClaim": {"claimName": "out"}}],
    });
    sandbox.start_tools()?;
    sandbox.await_ready("mrc/demo")?;
    sandbox.await_ready("mrt/numbers")?;
    sandbox.apply_worker(&format!(
        "cluster: demo, podTemplate: {{spec: {pod}}}, config: {{file.roots: /out,
         exactly.once.source.support: enabled, offset.flush.interval.ms: 1000}}"
    ))?;
    sandbox.start_connector(
        "numbers",
        "class: DatagenConnector, tasksMax: 2, config: {kafka.topic: numbers, records.per.second: 20,
         exactly.once.support: required, key.converter: StringConverter,
         value.converter: JsonConverter, value.converter.schemas.enable: false}",
    )?;
    let config = format!(
        "topics: numbers, file: {FILE}, consumer.override.isolation.level: read_committed,
         key.converter: StringConverter, value.converter: StringConverter"
    );
    let spec = format!("class: FileStreamSink, tasksMax: {SINK_TASKS}, config: {{{config}}}");
    sandbox.start_connector("file", &spec)
}

/// Waits until the tasks are spread, the resources show where they are, and records of every
/// task of the source reach the file.
fn await_flow(sandbox: &Sandbox, workers: usize, source_tasks: usize) -> Result<Runs> {
    sandbox.await_ready("mrw/pipes")?;
    let spread = || sandbox.await_runs(workers, source_tasks + SINK_TASKS);
    spread()?;
    let newest = || Ok::<_, anyhow::Error>(BTreeMap::from_iter(in_file(sandbox)?));
    let before = wait::until("the file", newest)?;
    wait::until("more records of each task", || {
        let now = newest()?;
        let all_grew = (0..source_tasks as u64).all(|task| now.get(&task) > before.get(&task));
        ensure!(all_grew, "the newest were {before:?}, and are {now:?}");
        Ok(())
    })?;
    wait::until("the resources to show the tasks", || {
        let runs = spread()?;
        for (name, (pod, _)) in &runs {
            let (connector, id) = name.split_once('/').unwrap();
            let id: usize = id.parse()?;
            let shown = sandbox.get(&format!("mrcn/{connector}"))?["status"]["tasks"][id].take();
            ensure!(
                shown == json!({"id": id, "state": "Running", "worker": pod}),
                "{name}: {shown}"
            );
        }
        Ok(runs)
    })
}

fn on(runs: &Runs, pods: &[&str]) -> Runs {
    runs.clone().into_iter().filter(|(_, (pod, _))| pods.contains(&pod.as_str())).collect()
}

/// Each of `some` tasks is in the same run, on the same pod, as it is among `all`.
#[track_caller]
fn assert_kept_running(some: &Runs, all: &Runs) {
    let is_kept = |(task, run)| all.get(task) == Some(run);
    assert!(!some.is_empty() && some.iter().all(is_kept), "not all of {some:?} are in {all:?}");
}

fn in_file(sandbox: &Sandbox) -> Result<BTreeSet<Record>> {
    let text = sandbox.busybox("pod/pipes-worker-0", &format!("cat {FILE}"))?;
    // A killed worker may leave the start of a line, and its successor then writes it again.
    let record = |line: &str| {
        let value: Value = serde_json::from_str(&line[line.rfind('{')?..]).ok()?;
        Some((value["task"].as_u64()?, value["number"].as_u64()?))
    };
    Ok(text.lines().filter_map(record).collect())
}

fn check_records(sandbox: &Sandbox) -> Result<()> {
    let committed = wait::until("the file to hold just what is committed", || {
        let parse = |key: &String| -> Result<Record> {
            let (task, number) = key.split_once('-').unwrap_or_default();
            Ok((task.parse()?, number.parse()?))
        };
        let committed = sandbox.keys("numbers")?.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let (distinct, filed) = (BTreeSet::from_iter(committed.clone()), in_file(sandbox)?);
        let odd: Vec<_> = distinct.symmetric_difference(&filed).take(10).collect();
        ensure!(odd.is_empty(), "only one of them has {odd:?}");
        Ok(committed)
    })?;
    for task in 0..6 {
        let mut numbers: Vec<_> =
            committed.iter().filter(|it| it.0 == task).map(|it| it.1).collect();
        numbers.sort_unstable();
        let wrong = numbers.iter().zip(0..).find(|&(&number, place)| number != place);
        ensure!(wrong.is_none(), "task {task} has a gap or a repeat: {wrong:?} (number, place)");
    }
    Ok(())
}
