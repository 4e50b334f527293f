//! Records on their way from a source to a sink, and the offsets that say how far they are.

use super::*;

#[test]
fn standalone_runs_connector_files_as_people_save_them_and_goes_on_after_a_restart() {
    let mut rig = Rig::unstarted();
    rig.append("in.txt", "one\ntwo\n");
    rig.append(
        "source.properties",
        "\u{feff}name = lines \r\nconnector.class=FileStreamSource\r\nfile=in.txt\r\ntopic=t \r\n\
         transforms=wrap\r\ntransforms.wrap.type=org.apache.kafka.connect.transforms.HoistField$Value\r\n\
         transforms.wrap.field=line\r\n",
    );
    let config = r#"{"connector.class": "FileStreamSink", "tasks.max": 1, "topics": "t", "file": "out.txt"}"#;
    rig.append(
        "sink.json",
        &format!("\u{feff} {{\"name\": \"copy\",\r\n \"config\": {config}}}\r\n"),
    );
    rig.broker.argument("source.properties").argument("sink.json");
    // Only the stop commits.
    rig.broker.set("connect.offset.flush.interval.ms", 3_600_000).start();
    rig.await_text("out.txt", "Struct{line=one}\nStruct{line=two}\n");

    rig.broker.stop();
    rig.append("in.txt", "three\n");
    rig.broker.start();
    rig.await_text("out.txt", "Struct{line=one}\nStruct{line=two}\nStruct{line=three}\n");
    until("the topic to be recorded", || {
        rig.rest().get("/connectors/copy/topics") == json!({"copy": {"topics": ["t"]}})
    });
}

#[test]
fn standalone_makes_no_topic_until_it_has_a_connector_and_then_keeps_it() {
    let mut rig = Rig::start(&[]);
    assert_eq!(rig.rest().get("/connectors"), json!([]));
    assert_eq!(rig.run("topic list -o json").unwrap(), "[]\n");
    rig.rest().configure("a", rig.source("in", "t"));
    rig.rest().ask("PUT", "/connectors/a/pause", NONE);
    rig.broker.kill();
    rig.broker.start();
    until("the connector to be paused", || {
        rig.rest().get("/connectors/a/status")["connector"]["state"] == "PAUSED"
    });
}

#[test]
fn a_worker_that_runs_alone_keeps_its_offsets_in_a_file_that_no_other_may_use() {
    let rig = Rig::start(&[]);
    let alone = || {
        let mut worker = rig.worker();
        worker.set("offset.storage.file.filename", rig.path("offsets"));
        worker
    };
    let mut worker = alone();
    for (line, position) in [("one\n", 4), ("two\n", 8)] {
        rig.append("in", line);
        worker.start();
        worker.rest().configure("a", rig.source("in", "t"));
        await_offsets(worker.rest(), "a", "position", position);
        assert_refused(alone().command(), &["offsets", "another worker is using it"]);
        worker.kill();
    }
    assert_eq!(rig.run("consume t --until-end").unwrap(), "one\ntwo\n");
    fs::write(rig.path("offsets"), "a=b").unwrap();
    assert_refused(worker.command(), &["offsets", "damaged"]);
    assert_eq!(rig.text("offsets"), "a=b");
}

#[test]
fn the_offsets_of_a_stopped_connector_can_be_altered_and_reset() {
    let rig = Rig::start(&[("connect.exactly.once.source.support", "enabled")]);
    let rest = rig.rest();
    rig.append("in", "a\nb\n");
    rest.configure("in", with(rig.source("in", "t"), json!({"offsets.storage.topic": "own"})));
    rest.configure("out", rig.sink("t", "out"));
    let change = |name: &str, method, offsets: Value| {
        let path = format!("/connectors/{name}/offsets");
        assert_eq!(rest.call(method, &path, offsets.clone()).0, 400, "it is running");
        rest.ask("PUT", &format!("/connectors/{name}/stop"), NONE);
        rest.ask(method, &path, offsets);
        let now = rest.get(&path);
        rest.ask("PUT", &format!("/connectors/{name}/resume"), NONE);
        now
    };
    let mut offsets = await_offsets(rest, "in", "position", 4);
    assert!(!rig.records("own").is_empty());
    offsets["offsets"][0]["offset"] = json!({"position": 2});
    assert_eq!(change("in", "PATCH", offsets.clone()), offsets);
    rig.await_text("out", "a\nb\nb\n");
    assert_eq!(change("in", "DELETE", NONE), json!({"offsets": []}));
    rig.await_text("out", "a\nb\nb\na\nb\n");

    let last = rig.records("t")[4]["offset"].clone();
    let partition = json!({"kafka_topic": "t", "kafka_partition": 0});
    let offsets = json!({"offsets": [{"partition": partition, "offset": {"kafka_offset": last}}]});
    assert_eq!(change("out", "PATCH", offsets.clone()), offsets);
    rig.await_text("out", "a\nb\nb\na\nb\nb\n");
    assert_eq!(change("out", "DELETE", NONE), json!({"offsets": []}));
    rig.await_text("out", "a\nb\nb\na\nb\nb\na\nb\nb\na\nb\n");
}

#[test]
fn a_source_makes_topics_by_its_rules_and_a_sink_finds_them_by_a_pattern() {
    let rig = Rig::start(&[("auto.create.topics.enable", "false")]);
    rig.rest()
        .configure("out", with(rig.sink("", "out"), json!({"topics.regex": "(?!other).*-log"})));
    rig.rest().await_tasks("out", 1, "RUNNING");
    let rules = json!({
        "topic.creation.default.partitions": 2, "topic.creation.default.replication.factor": -1,
        "topic.creation.groups": "wide", "topic.creation.wide.include": "shop.*",
        "topic.creation.wide.partitions": 3, "topic.creation.wide.retention.ms": 90000,
    });
    for (topic, partitions, configs) in [("other-log", 2, 0), ("shop-log", 3, 1)] {
        rig.append(topic, &format!("from {topic}\n"));
        rig.rest().configure(topic, with(rig.source(topic, topic), rules.clone()));
        rig.await_records(topic, 1);
        let described: Value =
            rig.run(&format!("topic describe {topic} -o json")).unwrap().parse().unwrap();
        let count = |key: &str| described[key].as_array().unwrap().len();
        assert_eq!((count("partitions"), count("configs")), (partitions, configs));
    }
    rig.await_text("out", "from shop-log\n");
}

#[test]
fn a_paused_or_deleted_source_writes_nothing() {
    let rig = Rig::start(&[]);
    let rest = rig.rest();
    rig.append("in", "1\n");
    for name in ["paused", "deleted", "witness"] {
        rest.configure(name, rig.source("in", name));
        rig.await_records(name, 1);
    }
    rest.ask("PUT", "/connectors/paused/pause", NONE);
    rest.ask("DELETE", "/connectors/deleted", NONE);
    rest.await_tasks("paused", 1, "PAUSED");
    until("both tasks to stop", || rig.broker.log().matches("the task has stopped").count() == 2);
    rig.append("in", "2\n");
    rig.await_records("witness", 2);
    assert_eq!([rig.records("paused").len(), rig.records("deleted").len()], [1, 1]);
    rest.ask("PUT", "/connectors/paused/resume", NONE);
    assert_eq!(rig.await_records("paused", 2)[1]["value"], "2");
}
