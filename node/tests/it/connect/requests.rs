//! What the worker refuses: requests, and its own configuration.

use millrace_testkit::http;

use super::*;

#[track_caller]
fn wrong_keys(rig: &Rig, config: Value) -> String {
    let (status, answer) = rig.rest().call("PUT", "/connectors/a/config", config);
    assert_eq!(status, 400, "{answer}");
    let lines = answer["message"].as_str().unwrap().lines().skip(1);
    let mut keys: Vec<_> = lines.map(|line| line.split_once(':').unwrap().0).collect();
    keys.sort();
    keys.join(" ")
}

#[test]
fn a_bad_config_gets_every_wrong_key_named_and_is_not_stored() {
    let rig = Rig::start(&[("connect.connector.client.config.override.policy", "None")]);
    let wrong = json!({
        "tasks.max": "many", "errors.tolerance": "some", "key.converter": "io.confluent.connect.avro.AvroConverter",
        "file": "/etc/hostname", "topics": "a b", "consumer.override.group.id": "g",
        "transforms": "a,b", "transforms.a.type": "Nothing", "transforms.b.type": "HoistField$Key",
    });
    let expected = "consumer.override.group.id errors.tolerance file key.converter tasks.max topics \
                    transforms.a.type transforms.b.field";
    assert_eq!(wrong_keys(&rig, with(rig.sink("t", "out"), wrong)), expected);
    for (config, expected) in [
        (json!({"connector.class": "FileStreamSource", "file": "../in"}), "file topic"),
        (json!({"connector.class": "Datagen", "quickstart": "users"}), "kafka.topic quickstart"),
        (
            json!({"connector.class": "FileStreamSink", "topics.regex": "(", "errors.deadletterqueue.topic.name": "?"}),
            "errors.deadletterqueue.topic.name topics.regex",
        ),
    ] {
        assert_eq!(wrong_keys(&rig, config), expected);
    }
    assert_eq!(rig.rest().get("/connectors"), json!([]));
    assert_eq!(rig.run("topic list -o json").unwrap(), "[]\n");
}

#[test]
fn a_source_is_refused_a_name_that_no_topic_can_have_unless_it_is_routed() {
    let rig = Rig::start(&[]);
    for topic in ["\"logs\"", "logs # all of them", "a,b"] {
        assert_eq!(wrong_keys(&rig, rig.source("in", topic)), "topic");
        let datagen = json!({"connector.class": "Datagen", "kafka.topic": topic});
        assert_eq!(wrong_keys(&rig, datagen), "kafka.topic");
    }
    let route = json!({
        "transforms": "a", "transforms.a.type": "RegexRouter",
        "transforms.a.regex": "my (.*)", "transforms.a.replacement": "$1",
    });
    rig.append("in", "1\n");
    rig.rest().configure("a", with(rig.source("in", "my logs"), route));
    rig.await_records("logs", 1);
}

#[test]
fn a_connectors_keys_that_have_no_effect_are_taken_and_logged() {
    let rig = Rig::start(&[]);
    let mut worker = rig.worker();
    worker.start();
    let keys = json!({
        "task.max": 2, "key.converter.schemas.enable": false, "topic": "t", "owner": "me",
        "consumer.max.poll.records": 1, "consumer.override.max.poll.records": 1,
        "transforms": "a.b", "transforms.a.b.type": "Filter", "transforms.mask.type": "MaskField$Value",
        "topic.creation.default.partitions": 1, "topic.creation.wide.partitions": 9,
        "initial_state": "PAUSED",
    });
    worker.rest().configure("a", with(rig.sink("t", "out"), keys));
    worker.stop();
    let log = worker.log();
    let lines: Vec<_> = log.lines().filter(|it| it.contains("has no effect")).collect();
    let reasons = [
        "it is consumer.override.max.poll.records",
        "beside name and config",
        "does not set key.converter",
        "the nearest is tasks.max",
        "topic.creation.groups does not list wide",
        "transforms does not list mask",
    ];
    assert_eq!(lines.len(), reasons.len(), "{log}");
    assert!(lines.iter().zip(reasons).all(|(line, reason)| line.contains(reason)), "{log}");
}

#[test]
fn a_stray_member_beside_the_config_is_refused_but_a_connector_as_it_was_read_is_not() {
    let rig = Rig::start(&[]);
    let body = json!({"name": "a", "config": rig.source("in", "t"), "_comment": ["remark"]});
    for stray in ["initialState", "tasks.max"] {
        let body = with(body.clone(), json!({stray: "PAUSED"}));
        let (status, answer) = rig.rest().call("POST", "/connectors", body);
        assert_eq!(status, 400);
        assert!(answer["message"].as_str().unwrap().contains(stray), "{answer}");
    }
    let read = rig.rest().ask("POST", "/connectors", body);
    rig.rest().ask("DELETE", "/connectors/a", NONE);
    rig.rest().ask("POST", "/connectors", read);
}

#[test]
fn a_name_stays_text_in_paths_and_metrics() {
    let rig = Rig::start(&[]);
    let mut worker = rig.worker();
    worker.start();
    let (name, path) = ("a/b \"é\"?-1", "/connectors/a%2Fb%20%22%C3%A9%22%3F-1");
    let body = json!({"name": name, "config": rig.source("in", "t")}).to_string();
    let created = http::send(worker.host().rest(), "POST", "/connectors/", &body).unwrap();
    assert!(created.head.contains(&format!("location: {}", path.to_lowercase())), "{created:?}");
    worker.rest().await_tasks(&path["/connectors/".len()..], 1, "RUNNING");
    let metrics = http::get(worker.host().http(), "/metrics").unwrap().body;
    assert!(
        metrics.contains(r#"task_records_total{connector="a/b \"é\"?-1",task="0"} 0"#),
        "{metrics}"
    );
}

#[test]
fn web_pages_forms_and_huge_or_broken_bodies_change_nothing() {
    let rig = Rig::start(&[]);
    let config = rig.source("in", "t").to_string();
    let put = |headers: &str, body: &str| {
        let rest = format!("{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        http::exchange(rig.broker.host().rest(), "PUT /connectors/a/config", &rest).unwrap().status
    };
    assert_eq!(put("Origin: http://example.com\r\n", &config), 403);
    assert_eq!(put("Content-Type: text/plain\r\n", &config), 415);
    assert_eq!(put("", &" ".repeat((1 << 20) + 1)), 413);
    for broken in ["", "[]", &config[1..], r#"{"topic": {}}"#, &"[".repeat(100_000)] {
        assert_eq!(put("", broken), 400, "{broken:.50}");
    }
    assert_eq!(rig.rest().get("/connectors"), json!([]));
    assert_eq!(put("", &config), 201);
}

#[test]
fn a_logger_is_turned_down_on_one_worker_or_on_all() {
    let rig = Rig::start(&[]);
    let mut workers = [rig.worker(), rig.worker()];
    workers.iter_mut().for_each(Worker::start);
    let [a, b] = workers.each_ref().map(Worker::rest);
    let level = |rest: Rest| rest.get("/admin/loggers/millrace.connect")["level"].clone();
    b.ask("PUT", "/admin/loggers/millrace?scope=cluster", json!({"level": "WARN"}));
    until("both to follow", || level(a) == "WARN" && level(b) == "WARN");
    a.ask("PUT", "/admin/loggers/org.apache.kafka.connect", json!({"level": "INFO"}));
    a.configure(
        "x",
        json!({"connector.class": "Datagen", "kafka.topic": "t", "iterations": 1, "tasks.max": 2}),
    );
    a.await_tasks("x", 2, "RUNNING");
    assert_eq!(
        workers.each_ref().map(|it| it.log().contains("the task has started")),
        [true, false]
    );
}

#[test]
fn a_worker_that_cannot_work_stops_with_one_line_that_says_why() {
    let rig = Rig::start(&[]);
    rig.run("topic create plain").unwrap();
    rig.run("topic create wide -p 2 --set cleanup.policy=compact").unwrap();
    let taken = format!("http://{}", rig.broker.host().rest());
    for (key, value, culprit) in [
        ("group.idd", "g", "the nearest is group.id"),
        ("value.converter.schemas.enable", "perhaps", "value.converter.schemas.enable"),
        ("value.converter.schema.enable", "false", "the nearest is value.converter.schemas.enable"),
        ("group.id", "my group", "group.id: 'my group' cannot name a topic"),
        ("status.storage.topic", "\"s\"", "status.storage.topic: '\"s\"' cannot name a topic"),
        ("offset.storage.partitions", "0", "INVALID_PARTITIONS"),
        ("offset.storage.segment.byte", "1048576", "unknown config segment.byte"),
        ("rest.advertised.host.name", "localhost:8083", "without a scheme or a port"),
        ("security.protocol", "SASL_SSL", "sasl.mechanism"),
        ("listeners", &taken, "for listeners"),
        ("offset.storage.topic", "plain", "topic plain must have cleanup.policy=compact"),
        ("config.storage.topic", "wide", "topic wide must have one partition"),
    ] {
        assert_refused(rig.worker().set(key, value).command(), &[culprit]);
    }
}

#[test]
fn a_worker_does_not_start_with_a_nameless_connector_file_or_two_of_one_name() {
    let rig = Rig::start(&[]);
    rig.append("nameless", "connector.class=Datagen\nkafka.topic=t");
    rig.append("named", "name=a\nconnector.class=Datagen\nkafka.topic=t");
    rig.append("worker.properties", "");
    for (second, culprit) in [("nameless", "nameless: name"), ("named", "the name a")] {
        let mut command = rig.worker().command();
        command.args(["worker.properties", "named", second].map(|file| rig.path(file)));
        assert_refused(command, &[culprit]);
    }
}

#[test]
fn a_connectors_file_is_not_taken_for_the_workers() {
    let rig = Rig::start(&[]);
    rig.append("a.properties", "name=a\nconnector.class=Datagen\nkafka.topic=t");
    rig.append("a.json", "{\n  \"name\": \"a\",\n  \"config\": {}\n}");
    for file in ["a.properties", "a.json"] {
        let mut command = rig.worker().command();
        command.arg(rig.path(file));
        assert_refused(command, &[file, "this is a connector's config"]);
    }
}
