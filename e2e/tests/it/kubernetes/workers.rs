//! The life of a ConnectWorker: changes of its pods, Secrets, plugins, and brokers of others.

use anyhow::{Context, Result, ensure};
use millrace_e2e::kubernetes::PLUGIN_IMAGE;
use millrace_e2e::process::Run;
use millrace_e2e::wait;
use serde_json::{Value, json};

use super::sandbox::{self, Sandbox};

const NUMBERS: &str =
    "class: DatagenConnector, config: {kafka.topic: numbers, records.per.second: 5}";

fn uids(sandbox: &Sandbox) -> Result<[Value; 2]> {
    Ok([sandbox.uid("pod/pipes-worker-0")?, sandbox.uid("pod/pipes-worker-1")?])
}

#[test]
fn a_bad_change_stops_at_one_worker_and_rolling_and_scaling_in_hand_over_in_prestop() -> Result<()>
{
    sandbox::operated("roll", |sandbox| {
        // The test would give up before a worker that did not hand over was missed.
        sandbox.start_worker("replicas: 2, config: {scheduled.rebalance.max.delay.ms: 600000}")?;
        sandbox.start_connector("numbers", &format!("tasksMax: 4, {NUMBERS}"))?;
        sandbox.await_runs(2, 4)?;

        let first = uids(sandbox)?;
        sandbox.patch_spec("mrw/pipes", "config: {offset.flush.interval.ms: often}")?;
        let message = sandbox.await_reason("mrw/pipes", "WorkerFailing")?;
        ensure!(message.contains("offset.flush.interval.ms"), "{message}");
        sandbox.await_runs(1, 4)?;
        assert_eq!(uids(sandbox)?[0], first[0]);
        wait::until("the budget to protect the last worker", || {
            let budget = sandbox.get("pdb/pipes-worker")?["status"].take();
            ensure!(budget["currentHealthy"] == 1 && budget["disruptionsAllowed"] == 0, "{budget}");
            Ok(())
        })?;
        let refusal = sandbox.evict("pipes-worker-0").err().context("it was evicted")?;
        ensure!(refusal.to_string().contains("disruption budget"), refusal);

        hands_over(sandbox, "pod/pipes-worker-0", || {
            sandbox.patch_spec("mrw/pipes", "config: {offset.flush.interval.ms: 1000}")
        })?;
        assert_ne!(uids(sandbox)?[0], first[0]);
        sandbox.await_runs(2, 4)?;
        hands_over(sandbox, "pod/pipes-worker-1", || sandbox.scale("mrw/pipes", 1))?;
        sandbox.await_runs(1, 4).map(drop)
    })
}

/// Makes a `change` that stops `pod`, which must have given up its tasks by the end of preStop.
fn hands_over(sandbox: &Sandbox, pod: &str, change: impl FnOnce() -> Result<()>) -> Result<()> {
    let log =
        sandbox.log_to_the_end(pod, || change().and_then(|()| sandbox.await_ready("mrw/pipes")))?;
    // The kubelet asks a process to stop when its preStop hook has ended.
    let (in_prestop, after) = log.split_once("asked to stop").with_context(|| log.clone())?;
    ensure!(in_prestop.contains("handed over") && after.starts_with(" tasks=0\n"), "{log}");
    Ok(())
}

#[test]
fn an_autoscaler_finds_the_workers_and_their_requests_and_scales_them() -> Result<()> {
    sandbox::operated("autoscaler", |sandbox| {
        sandbox.apply_cluster("")?;
        sandbox.apply_worker("cluster: demo")?;
        // It needs no metrics to reach its minimum.
        sandbox.ask("autoscale mrw/pipes --min=2 --max=3").read()?;
        wait::until("the autoscaler to act", || {
            ensure!(sandbox.get("mrw/pipes")?["spec"]["replicas"] == 2);
            Ok(())
        })?;
        sandbox.await_ready("mrw/pipes")?;
        let scale = sandbox.get("mrw/pipes --subresource=scale")?["status"].take();
        let selector = scale["selector"].as_str().context("there is no selector")?;
        let pods = sandbox.get(&format!("pods -l {selector}"))?["items"].take();
        let requests = |pod: &Value| pod["spec"]["containers"][0]["resources"]["requests"].clone();
        let requests: Vec<_> = pods.as_array().into_iter().flatten().map(requests).collect();
        assert_eq!(requests, vec![json!({"cpu": "100m", "memory": "64Mi"}); 2]);
        assert_eq!(scale["replicas"], 2);
        Ok(())
    })
}

#[test]
fn a_plugin_in_a_derived_image_is_a_connector_whose_crash_fails_only_its_task() -> Result<()> {
    sandbox::operated("plugin", |sandbox| {
        sandbox.start_worker(&format!(
            "image: '{PLUGIN_IMAGE}', config: {{key.converter: StringConverter}}"
        ))?;
        sandbox.start_connector("kind", "class: Greeter")?;
        sandbox.await_keys("greetings", &["hello"])?;
        let runs = sandbox.await_runs(1, 1)?;

        sandbox.apply_connector("rude", "class: test.GreeterConnector, config: {mood: foul}")?;
        let message = sandbox.await_reason("mrcn/rude", "TaskFailed")?;
        ensure!(message.contains("not today"), "{message}");
        sandbox.delete("mrcn/rude")?;
        assert_eq!(sandbox.await_runs(1, 1)?, runs);
        Ok(())
    })
}

#[test]
fn a_rotated_secret_restarts_just_the_tasks_that_use_it() -> Result<()> {
    sandbox::operated("secrets", |sandbox| {
        let write = |topic| sandbox.write_secret("target", json!({"topic": topic}));
        let await_record =
            |topic| wait::until("a record", || sandbox.kcat(&format!("-C -t {topic} -c 1"), &[]));
        let stamp = || {
            let mut pod = sandbox.get("pod/pipes-worker-0")?;
            Ok::<_, anyhow::Error>(pod["metadata"]["annotations"]["millrace.dev/secrets"].take())
        };
        sandbox.apply_cluster("")?;
        sandbox.apply_worker(
            "external: {bootstrapServers: 'demo-bootstrap:9092'}, replicas: 2, secrets: [target]",
        )?;
        sandbox.start_tools()?;
        sandbox.await_reason("mrw/pipes", "SecretNotFound")?;
        sandbox.start_connector("plain", NUMBERS)?;
        sandbox.apply_connector(
            "secretive",
            "class: DatagenConnector, config: {kafka.topic: '${secret:target:topic}', records.per.second: 5}",
        )?;
        let message = sandbox.await_reason("mrcn/secretive", "Refused")?;
        ensure!(message.contains("kafka.topic"), "{message}");

        write("hush-1")?;
        sandbox.await_ready("mrw/pipes")?;
        await_record("hush-1")?;
        let (pods, before, first_stamp) = (uids(sandbox)?, sandbox.await_runs(2, 2)?, stamp()?);
        write("hush-2")?;
        await_record("hush-2")?;
        let after = sandbox.await_runs(2, 2)?;
        assert_ne!(after["secretive/0"], before["secretive/0"]);
        assert_eq!(after["plain/0"], before["plain/0"]);
        assert_eq!(uids(sandbox)?, pods);
        assert_ne!(stamp()?, first_stamp);
        assert!(!sandbox.get("mrcn,mrw,events")?.to_string().contains("hush-"));
        Ok(())
    })
}
