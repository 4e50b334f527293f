//! The part of the script that asks for what is not there, and sends what cannot be accepted.

use serde_json::json;

use super::caller::Caller;
use super::connectors::{sink, source, with};

pub(super) fn absent_things(caller: &mut Caller) {
    for (method, parts) in [
        ("GET", &["", "/config", "/status", "/tasks", "/tasks/0/status", "/offsets"][..]),
        ("PUT", &["/pause", "/resume", "/stop"]),
        ("POST", &["/restart", "/restart?includeTasks=true", "/tasks/0/restart"]),
        ("DELETE", &["", "/offsets"]),
    ] {
        for part in parts {
            caller.ask(404, &format!("{method} /connectors/absent{part}"));
        }
    }
    caller.send(404, "PATCH /connectors/absent/config", json!({"a": "b"}));
    let offsets = json!({"offsets": [{"partition": {"a": "b"}, "offset": {"c": 1}}]});
    caller.send(404, "PATCH /connectors/absent/offsets", offsets);
    caller.ask(200, "GET /connectors/absent/topics");
    caller.ask(202, "PUT /connectors/absent/topics/reset");

    caller.send(201, "PUT /connectors/one/config", sink("c"));
    caller.await_states("one", "RUNNING RUNNING");
    for call in [
        "GET /connectors/one/tasks/1/status",
        "GET /connectors/one/tasks/first/status",
        "POST /connectors/one/tasks/1/restart",
        "GET /connectors/one/tasks-config",
        "GET /nothing",
    ] {
        caller.ask(404, call);
    }
    for call in ["DELETE /connectors", "GET /connectors/one/pause", "POST /connectors/one/config"] {
        caller.ask(405, call);
    }
    caller.ask(204, "DELETE /connectors/one");
}

pub(super) fn bad_requests(caller: &mut Caller) {
    for config in [
        json!({}),
        json!({"connector.class": "FileStreamSource"}),
        with(source("d"), json!({"name": "other"})),
        with(source("d"), json!({"tasks.max": "0"})),
        with(source("d"), json!({"errors.tolerance": "some"})),
        with(source("d"), json!({"value.converter": "Absent"})),
        with(source("d"), json!({"transforms": "t"})),
        with(source("d"), json!({"transforms": "t", "transforms.t.type": "Absent"})),
        with(source("d"), json!({"exactly.once.support": "required"})),
        with(sink("d"), json!({"topics.regex": "d.*"})),
        with(sink("d"), json!({"errors.deadletterqueue.topic.name": "d"})),
        with(source("d"), json!({"connector.class": "Absent"})),
    ] {
        caller.send(400, "PUT /connectors/bad/config", config.clone());
        caller.send(400, "POST /connectors", json!({"name": "bad", "config": config}));
    }
    for request in [
        json!({"config": sink("d")}),
        json!({"name": " ", "config": sink("d")}),
        json!({"name": "a\u{7}b", "config": sink("d")}),
    ] {
        caller.send(400, "POST /connectors", request);
    }
    for body in ["", "{", "[]", r#"{"name": "bad"}"#, r#"{"name": "bad", "config": {"a": []}}"#] {
        caller.differs([400, 500], "POST /connectors", body);
    }
    let asleep = json!({"name": "bad", "config": sink("d"), "initial_state": "ASLEEP"});
    caller.differs([400, 500], "POST /connectors", &asleep.to_string());
    caller.send_text(415, "POST /connectors", "text/plain", "{}");
    caller.settle("/connectors", |names| *names == json!([]));
}
