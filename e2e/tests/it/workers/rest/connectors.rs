//! The part of the script that creates, reads, changes, halts, restarts and deletes connectors.

use serde_json::{Value, json};

use super::caller::Caller;

pub(super) const SOURCE: &str = "org.apache.kafka.connect.file.FileStreamSourceConnector";

/// Reads the file that is named after the topic.
pub(super) fn source(topic: &str) -> Value {
    json!({"connector.class": SOURCE, "file": format!("FOLDER/{topic}"), "topic": topic})
}

pub(super) fn sink(topic: &str) -> Value {
    json!({"connector.class": "FileStreamSink", "file": format!("FOLDER/{topic}.out"), "topics": topic})
}

pub(super) fn with(mut config: Value, changes: Value) -> Value {
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    config
}

pub(super) fn life(caller: &mut Caller) {
    caller.ask(200, "GET /connectors");
    caller.ask(200, "GET /connectors?expand=status");
    caller.write_file("a", "one\ntwo\n");
    caller.send(201, "POST /connectors", json!({"name": "in", "config": source("a")}));
    caller.await_states("in", "RUNNING RUNNING");
    caller.send(409, "POST /connectors", json!({"name": "in", "config": source("a")}));
    caller.send(201, "PUT /connectors/out/config", with(sink("a"), json!({"tasks.max": 2})));
    caller.await_states("out", "RUNNING RUNNING RUNNING");
    caller.await_file("a.out", "one\ntwo\n");

    for query in
        ["", "/", "?expand=info", "?expand=status", "?expand=info&expand=status", "?expand=x"]
    {
        caller.ask(200, &format!("GET /connectors{query}"));
    }
    for name in ["in", "out"] {
        for part in ["", "/config", "/tasks", "/tasks/0/status"] {
            caller.ask(200, &format!("GET /connectors/{name}{part}"));
        }
    }
    topics(caller);
    changes(caller);
    states(caller);
    first_states(caller);
    for name in ["in", "out"] {
        caller.ask(204, &format!("DELETE /connectors/{name}"));
        caller.ask(404, &format!("DELETE /connectors/{name}"));
    }
    caller.settle("/connectors", |names| *names == json!([]));
}

fn topics(caller: &mut Caller) {
    for name in ["in", "out"] {
        let path = format!("/connectors/{name}/topics");
        caller.settle(&path, |topics| topics[name]["topics"] == json!(["a"]));
        caller.ask(202, &format!("PUT {path}/reset"));
        caller.settle(&path, |topics| topics[name]["topics"] == json!([]));
    }
}

fn changes(caller: &mut Caller) {
    let config = with(sink("a"), json!({"name": "out", "tasks.max": "3", "note": true}));
    caller.send(200, "PUT /connectors/out/config", config);
    caller.await_states("out", "RUNNING RUNNING RUNNING RUNNING");
    caller.send(200, "PATCH /connectors/out/config", json!({"tasks.max": "1", "note": null}));
    caller.await_states("out", "RUNNING RUNNING");
    caller.send(400, "PATCH /connectors/out/config", json!({"topics": null}));
    caller.send(400, "PUT /connectors/out/config", with(sink("a"), json!({"tasks.max": "many"})));
    caller.ask(200, "GET /connectors/out");
}

fn states(caller: &mut Caller) {
    for (verb, status, states) in [
        ("pause", 202, "PAUSED PAUSED"),
        ("pause", 202, "PAUSED PAUSED"),
        ("resume", 202, "RUNNING RUNNING"),
        ("stop", 204, "STOPPED"),
        ("stop", 204, "STOPPED"),
        ("pause", 202, "PAUSED"),
        ("resume", 202, "RUNNING RUNNING"),
    ] {
        caller.ask(status, &format!("PUT /connectors/in/{verb}"));
        caller.await_states("in", states);
        caller.ask(200, "GET /connectors/in/tasks");
    }
    for (status, restart) in [
        (204, "restart"),
        (204, "restart?includeTasks=false&onlyFailed=false"),
        (204, "tasks/0/restart"),
        (202, "restart?onlyFailed=true"),
        (202, "restart?includeTasks=true&onlyFailed=true"),
        (202, "restart?includeTasks=true"),
    ] {
        caller.ask(status, &format!("POST /connectors/in/{restart}"));
        caller.await_states("in", "RUNNING RUNNING");
    }
}

/// Also a name that has to be trimmed and escaped.
fn first_states(caller: &mut Caller) {
    for (name, escaped, state, states) in [
        ("idle", "idle", "paused", "PAUSED"),
        (" odd näme ", "odd%20n%C3%A4me", "STOPPED", "STOPPED"),
    ] {
        let request = json!({"name": name, "config": sink("idle"), "initial_state": state});
        caller.send(201, "POST /connectors", request);
        caller.await_states(escaped, states);
        caller.ask(200, &format!("GET /connectors/{escaped}"));
        caller.ask(204, &format!("DELETE /connectors/{escaped}"));
    }
}

pub(super) fn failure(caller: &mut Caller) {
    let json = json!({"value.converter": "org.apache.kafka.connect.json.JsonConverter"});
    caller.send(201, "PUT /connectors/picky/config", with(sink("a"), json));
    caller.await_states("picky", "RUNNING FAILED");
    caller.ask(200, "GET /connectors/picky/tasks/0/status");
    caller.ask(202, "POST /connectors/picky/restart?includeTasks=true&onlyFailed=true");
    caller.await_states("picky", "RUNNING FAILED");
    caller.send(200, "PATCH /connectors/picky/config", json!({"errors.tolerance": "all"}));
    caller.await_states("picky", "RUNNING RUNNING");
    caller.ask(204, "DELETE /connectors/picky");
}
