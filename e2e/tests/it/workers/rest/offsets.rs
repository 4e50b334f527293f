//! The part of the script that reads, alters and resets the offsets of a source and of a sink.

use serde_json::{Value, json};

use super::caller::Caller;
use super::connectors::{sink, source};

fn one(partition: Value, offset: Value) -> Value {
    json!({"offsets": [{"partition": partition, "offset": offset}]})
}

fn in_file(offset: Value) -> Value {
    one(json!({"filename": "FOLDER/b"}), offset)
}

fn in_topic(offset: Value) -> Value {
    one(json!({"kafka_topic": "b", "kafka_partition": 0}), offset)
}

fn await_offsets(caller: &mut Caller, name: &str, offsets: &Value) {
    caller.settle(&format!("/connectors/{name}/offsets"), |found| found == offsets);
}

pub(super) fn source_and_sink(caller: &mut Caller) {
    caller.write_file("b", "one\ntwo\n");
    caller.send(201, "PUT /connectors/reader/config", source("b"));
    await_offsets(caller, "reader", &in_file(json!({"position": 8})));
    caller.send(201, "PUT /connectors/writer/config", sink("b"));
    await_offsets(caller, "writer", &in_topic(json!({"kafka_offset": 2})));

    let wrong_in_file = [
        one(json!({"other": "b"}), json!({"position": 1})),
        in_file(json!({"position": "first"})),
        in_file(json!({"position": -1})),
    ];
    alter(caller, "reader", &in_file(json!({"position": 4})), |caller| {
        for offsets in wrong_in_file {
            caller.differs([400, 500], "PATCH /connectors/reader/offsets", &offsets.to_string());
        }
    });
    caller.await_file("b.out", "one\ntwo\ntwo\n");
    await_offsets(caller, "writer", &in_topic(json!({"kafka_offset": 3})));

    let wrong_in_topic = [
        one(json!({"kafka_topic": "b"}), json!({"kafka_offset": 1})),
        one(json!({"kafka_topic": "b", "kafka_partition": "first"}), json!({"kafka_offset": 1})),
        in_topic(json!({"position": 1})),
        in_topic(json!({"kafka_offset": "first"})),
    ];
    alter(caller, "writer", &in_topic(json!({"kafka_offset": 2})), |caller| {
        for offsets in wrong_in_topic {
            caller.send(400, "PATCH /connectors/writer/offsets", offsets);
        }
    });
    caller.await_file("b.out", "one\ntwo\ntwo\ntwo\n");

    forget(caller, "writer", in_topic, json!({"kafka_offset": 1}));
    forget(caller, "reader", in_file, json!({"position": 4}));
}

/// Sets `offsets` while the connector is stopped, which is also the time for `mistakes`.
fn alter(caller: &mut Caller, name: &str, offsets: &Value, mistakes: impl FnOnce(&mut Caller)) {
    let patch = format!("PATCH /connectors/{name}/offsets");
    caller.send(400, &patch, offsets.clone());
    caller.ask(400, &format!("DELETE /connectors/{name}/offsets"));
    stop(caller, name);
    caller.send(400, &patch, json!({"offsets": []}));
    caller.send(400, &patch, json!({}));
    mistakes(caller);
    caller.send(200, &patch, offsets.clone());
    await_offsets(caller, name, offsets);
    caller.ask(202, &format!("PUT /connectors/{name}/resume"));
    caller.await_states(name, "RUNNING RUNNING");
}

/// Of one partition, and then of all.
fn forget(caller: &mut Caller, name: &str, place: fn(Value) -> Value, offset: Value) {
    let (patch, none) = (format!("PATCH /connectors/{name}/offsets"), json!({"offsets": []}));
    stop(caller, name);
    caller.send(200, &patch, place(Value::Null));
    await_offsets(caller, name, &none);
    caller.send(200, &patch, place(offset.clone()));
    await_offsets(caller, name, &place(offset));
    for _ in 0..2 {
        caller.ask(200, &format!("DELETE /connectors/{name}/offsets"));
        await_offsets(caller, name, &none);
    }
    caller.ask(204, &format!("DELETE /connectors/{name}"));
}

fn stop(caller: &mut Caller, name: &str) {
    caller.ask(204, &format!("PUT /connectors/{name}/stop"));
    caller.await_states(name, "STOPPED");
}
