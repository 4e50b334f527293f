//! Placeholders, and the values behind them.

use super::*;

const SECRET: &str = "hunter2-hunter2";

fn mount(rig: &Rig, value: &str) {
    fs::create_dir_all(rig.path("mounted/db")).unwrap();
    fs::write(rig.path("draft"), value).unwrap();
    fs::rename(rig.path("draft"), rig.path("mounted/db/password")).unwrap();
}

fn start(rig: &Rig) -> Worker {
    let mut worker = rig.worker();
    worker.set("secret.directory", rig.path("mounted")).set("log.level", "trace").start();
    worker
}

#[test]
fn a_secret_shows_in_no_topic_reply_status_or_log() {
    let rig = Rig::start(&[]);
    mount(&rig, SECRET);
    let mut worker = start(&rig);
    let rest = worker.rest();
    rig.append("in", "line\n");
    rest.configure("works", with(rig.source("in", "t"), json!({"token": "${secret:db:password}"})));
    rig.await_records("t", 1);
    let cast = json!({
        "errors.log.enable": true, "errors.log.include.messages": true,
        "errors.deadletterqueue.topic.name": "dead", "errors.deadletterqueue.context.headers.enable": true,
        "transforms": "a,b", "transforms.a.type": "HoistField$Value", "transforms.a.field": "x",
        "transforms.b.type": "ValueToKey", "transforms.b.fields": "${secret:db:password}",
    });
    rest.configure("fails", with(rig.sink("t", "out"), cast));
    rest.await_tasks("fails", 1, "FAILED");
    let wrong =
        with(rig.source("in", "t"), json!({"name": "a", "tasks.max": "${secret:db:password}"}));
    let mut seen = vec![
        rest.get("/connectors?expand=status&expand=info"),
        rest.get("/connectors/works/tasks"),
        rest.call("PUT", "/connectors/a/config", wrong.clone()).1,
        rest.ask("PUT", "/connector-plugins/FileStreamSource/config/validate", wrong),
    ];
    until("offsets", || !rig.records("g-offsets").is_empty());
    seen.push(rest.get("/connectors/works/offsets"));
    worker.stop();
    seen.extend(
        ["g-configs", "g-status", "g-offsets", "dead"]
            .map(|topic| rig.await_records(topic, 1).into()),
    );
    seen.push(worker.log().into());
    for text in seen.iter().map(Value::to_string) {
        assert!(!text.contains("hunter2"), "{text}");
    }
    assert!(
        seen[0]["fails"]["status"]["tasks"][0]["trace"].to_string().contains("[hidden]"),
        "{}",
        seen[0]
    );
}

#[test]
fn a_changed_secret_restarts_just_the_tasks_that_use_it() {
    let rig = Rig::start(&[]);
    mount(&rig, "first");
    let worker = start(&rig);
    let stamp = json!({
        "transforms": "a", "transforms.a.type": "InsertHeader", "transforms.a.header": "h",
        "transforms.a.value.literal": "${secret:db:password}",
    });
    worker.rest().configure("other", rig.source("in", "other"));
    worker.rest().configure("user", with(rig.source("in", "t"), stamp));
    rig.append("in", "1\n");
    rig.await_records("t", 1);
    worker.rest().await_tasks("other", 1, "RUNNING");
    let before = worker.status()["tasks"].clone();
    mount(&rig, "second");
    until("the restart", || {
        let task = &worker.status()["tasks"][1];
        task["since"] != before[1]["since"] && task["state"] == "RUNNING"
    });
    rig.append("in", "2\n");
    let stamps = rig.await_records("t", 2).into_iter().map(|it| it["headers"][0]["value"].clone());
    assert_eq!(Vec::from_iter(stamps), ["first", "second"]);
    assert_eq!(worker.status()["tasks"][0], before[0]);
}

#[test]
fn the_workers_roots_may_come_from_a_placeholder() {
    let rig = Rig::start(&[]);
    let mut worker = rig.worker();
    worker.set("config.providers", "env").set("file.roots", "${env:FILES}");
    let mut command = worker.command();
    command.env("FILES", rig.broker.folder());
    worker.spawn(command);
    worker.await_ready();
    worker.rest().configure("a", rig.source("in", "t"));
}
