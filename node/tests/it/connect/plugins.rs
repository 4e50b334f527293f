//! A sink in a plugin, whose target is away, rejects records, or is lost.

use std::os::unix::fs::symlink;

use super::*;

/// A call fails while the file `no-CALL` is there. The value `bad` is rejected.
const SINK: &str = r#"
on_describe() { describe sink ',"calls":["release"]'; }
on_release() { result null; }
is_away() { [ -e "$home/no-$call" ] && answer '"error":"the target is away","retriable":true'; }
on_flush() { is_away || result null; }
on_put() {
    is_away && return
    printf '%s\n' "$request" >>"$home/taken"
    before=${request%%\"bad\"*}
    [ "$before" = "$request" ] && result null && return
    result '[{"index":'$(($(printf %s "$before" | grep -o '"origin"' | wc -l)))',"error":"it is bad"}]'
}
"#;

/// `more` defines functions in place of those of [`SINK`].
fn start(more: &str) -> Rig {
    let mut rig = Rig::unstarted();
    let shell = concat!(env!("CARGO_MANIFEST_DIR"), "/connectors/tests/it/scripted.sh");
    fs::create_dir(rig.path("plugins")).unwrap();
    symlink(shell, rig.path("plugins/plugin")).unwrap();
    rig.append("plugins/.script", &format!("{SINK}{more}"));
    let (plugins, secrets) = (rig.path("plugins"), rig.path("mounted"));
    rig.broker.set("connect.plugin.path", plugins).set("connect.secret.directory", secrets).start();
    rig
}

fn sink(more: Value) -> Value {
    let usual = json!({
        "connector.class": "Scripted", "topics": "t", "value.converter": STRING,
        "errors.retry.delay.max.ms": 50,
    });
    with(usual, more)
}

fn requests(rig: &Rig, file: &str) -> Vec<Value> {
    let text = rig.text(&format!("plugins/{file}"));
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[track_caller]
fn await_more_calls(rig: &Rig, call: &str, more: usize) {
    let count = || requests(rig, ".requests").iter().filter(|it| it["call"] == call).count();
    let before = count();
    until(&format!("{more} calls of {call}"), || count() >= before + more);
}

fn taken(rig: &Rig) -> Vec<Value> {
    let records = |put: Value| put["records"].as_array().unwrap().clone();
    requests(rig, "taken").into_iter().flat_map(records).map(|it| it["value"].clone()).collect()
}

#[track_caller]
fn await_trace(rig: &Rig) -> String {
    rig.rest().await_tasks("out", 1, "FAILED")[0]["trace"].as_str().unwrap().into()
}

#[test]
fn a_target_that_is_away_through_a_rebalance_gets_each_record_once_and_in_order() {
    let rig = start("");
    let rest = rig.rest();
    rig.run("topic create t u").unwrap();
    rig.produce("t", "1\n");
    rest.configure("out", sink(json!({"topics": "t,u", "consumer.override.max.poll.records": 2})));
    await_offsets(rest, "out", "kafka_offset", 1);
    rig.append("plugins/no-put", "");
    rig.produce("t", "2\n3\n4\n");
    await_more_calls(&rig, "put", 3);

    // A second connector in the group rebalances it, and leaves the first one's task running.
    let guest = json!({"topics": "u", "consumer.override.group.id": "connect-out"});
    rest.configure("guest", sink(guest));
    until("the rebalance", || rig.text("plugins/.requests").contains("\"release\""));
    rig.produce("t", "5\n");
    await_more_calls(&rig, "put", 3);
    rest.await_tasks("out", 1, "RUNNING");
    await_offsets(rest, "out", "kafka_offset", 1);

    fs::remove_file(rig.path("plugins/no-put")).unwrap();
    await_offsets(rest, "out", "kafka_offset", 5);
    assert_eq!(taken(&rig), ["1", "2", "3", "4", "5"]);
}

#[test]
fn nothing_is_committed_until_a_flush_succeeds() {
    let rig = start("");
    rig.append("plugins/no-flush", "");
    rig.produce("t", "1\n2\n");
    rig.rest().configure("out", sink(json!({})));
    await_more_calls(&rig, "flush", 3);
    assert_eq!(rig.rest().get("/connectors/out/offsets"), json!({"offsets": []}));
    fs::remove_file(rig.path("plugins/no-flush")).unwrap();
    await_offsets(rig.rest(), "out", "kafka_offset", 2);
    assert_eq!(taken(&rig), ["1", "2"]);
}

#[test]
fn a_target_that_outstays_the_retry_timeout_fails_the_task_and_no_record_is_skipped() {
    for switch in ["plugins/no-put", "plugins/no-flush"] {
        let rig = start("");
        rig.append(switch, "");
        rig.produce("t", "1\n");
        let more = json!({"errors.retry.timeout": 200, "errors.tolerance": "all"});
        rig.rest().configure("out", sink(more));
        assert_eq!(await_trace(&rig), "errors.retry.timeout has passed: the target is away");
        assert_eq!(rig.rest().get("/connectors/out/offsets"), json!({"offsets": []}));
    }
}

#[test]
fn a_rejected_record_is_where_the_task_fails_and_where_it_goes_on() {
    let rig = start("");
    let rest = rig.rest();
    rig.produce("t", "1\n2\nbad\n3\n");
    rest.configure("out", sink(json!({})));
    let trace = await_trace(&rig);
    assert!(trace.starts_with("it is bad; in Scripted (TASK_PUT), at offset 2 of t-0"), "{trace}");
    assert_eq!(rest.get("/connectors/out/offsets")["offsets"][0]["offset"]["kafka_offset"], 2);

    fs::remove_file(rig.path("plugins/taken")).unwrap();
    let tolerant = json!({"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"});
    rest.configure("out", sink(tolerant));
    await_offsets(rest, "out", "kafka_offset", 4);
    assert_eq!(taken(&rig), ["bad", "3"]);
    assert_eq!(rig.run("consume dead --until-end").unwrap(), "bad\n");
}

#[test]
fn a_plugin_that_ends_while_it_is_idle_fails_its_task() {
    let rig = start("on_start() { result null; echo farewell >&2; exit 3; }");
    rig.run("topic create t").unwrap();
    rig.rest().configure("out", sink(json!({})));
    let trace = await_trace(&rig);
    assert!(trace.ends_with("ended between calls (exit status: 3)\nfarewell"), "{trace}");
}

#[test]
fn a_secret_that_a_plugin_gives_to_its_tasks_is_stored_as_its_placeholder() {
    let rig = start(
        r#"on_describe() { describe sink ',"calls":["divide"],"keys":[{"name":"token"}]'; }
        on_divide() { result '[{"token":"hunter2","url":"db://hunter2@host"}]'; }"#,
    );
    fs::create_dir_all(rig.path("mounted/db")).unwrap();
    rig.append("mounted/db/token", "hunter2\n");
    rig.rest().configure("out", sink(json!({"token": "${secret:db:token}"})));
    rig.rest().await_tasks("out", 1, "RUNNING");
    let stored = &rig.rest().get("/connectors/out/tasks")[0]["config"];
    assert_eq!(
        [&stored["token"], &stored["url"]],
        ["${secret:db:token}", "db://${secret:db:token}@host"]
    );
    let start = requests(&rig, ".requests").into_iter().find(|it| it["call"] == "start").unwrap();
    assert_eq!(start["config"]["url"], "db://hunter2@host");
}
