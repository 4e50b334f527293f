//! One side of the comparison: makes calls, and writes the answers down in a comparable form.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use millrace_e2e::cluster::System;
use millrace_e2e::wait;
use millrace_testkit::http::{self, Response};
use serde_json::{Value, json};

const JSON: &str = "application/json";
/// In calls and answers, this stands for the side's own folder.
const FOLDER: &str = "FOLDER";
/// What each worker is free to word or choose. Only their types are compared.
const FREE: [&str; 7] =
    ["last_modified", "message", "trace", "version", "commit", "kafka_cluster_id", "task.class"];

#[derive(Default)]
pub(super) struct Transcript {
    /// Each call, with its answer.
    pub(super) answers: Vec<(String, String)>,
    /// The answers whose status the script did not expect.
    pub(super) surprises: Vec<String>,
}

pub(super) struct Caller {
    system: System,
    address: SocketAddr,
    folder: PathBuf,
    transcript: Transcript,
}

impl Caller {
    pub(super) fn new(system: System, address: SocketAddr, folder: &Path) -> Self {
        Self { system, address, folder: folder.into(), transcript: Transcript::default() }
    }

    pub(super) fn into_transcript(self) -> Transcript {
        self.transcript
    }

    pub(super) fn write_file(&self, name: &str, text: &str) {
        fs::write(self.folder.join(name), text).unwrap();
    }

    /// `call` is a method and a path.
    pub(super) fn ask(&mut self, status: u16, call: &str) {
        self.send_text(status, call, JSON, "");
    }

    pub(super) fn send(&mut self, status: u16, call: &str, body: Value) {
        self.send_text(status, call, JSON, &body.to_string());
    }

    pub(super) fn send_text(&mut self, status: u16, call: &str, media_type: &str, body: &str) {
        self.compare(status, call, media_type, body, |body| body);
    }

    /// For an answer of which only a `view` is alike, since the workers' plugins and loggers differ.
    pub(super) fn view(&mut self, call: &str, body: Option<Value>, view: fn(Value) -> Value) {
        self.compare(200, call, JSON, &body.map(|it| it.to_string()).unwrap_or_default(), view);
    }

    /// A difference that `docs/compatibility.md` lists: our status, and Kafka's.
    pub(super) fn differs(&mut self, [ours, theirs]: [u16; 2], call: &str, body: &str) {
        let response = self.exchange(call, JSON, body);
        let status = if matches!(self.system, System::Millrace) { ours } else { theirs };
        self.expect(status, &format!("{call} {body}"), &response);
    }

    /// Waits until the answer to `GET path` is as `wanted`, and writes that one down.
    #[track_caller]
    pub(super) fn settle(&mut self, path: &str, wanted: impl Fn(&Value) -> bool) {
        let call = format!("GET {path}");
        let settled = wait::until(&format!("{path} of {:?} to settle", self.system), || {
            let response = self.exchange(&call, JSON, "");
            ensure!(response.status == 200 && wanted(&self.read(&response)), "{response:?}");
            Ok(response)
        });
        let response =
            settled.unwrap_or_else(|it| panic!("{it:#}\n{:#?}", self.transcript.surprises));
        self.note(call, &response, |body| body);
    }

    /// The `states` are the connector's and then those of its tasks.
    #[track_caller]
    pub(super) fn await_states(&mut self, name: &str, states: &str) {
        self.settle(&format!("/connectors/{name}/status"), |status| {
            let tasks = status["tasks"].as_array().into_iter().flatten();
            let all = [&status["connector"]].into_iter().chain(tasks);
            all.map(|it| it["state"].as_str()).eq(states.split(' ').map(Some))
        });
    }

    #[track_caller]
    pub(super) fn await_file(&self, name: &str, text: &str) {
        let filled = wait::until(&format!("the sink of {:?}", self.system), || {
            let found = fs::read_to_string(self.folder.join(name))?;
            ensure!(found == text, "its file holds {found:?}");
            Ok(())
        });
        filled.unwrap();
    }

    fn compare(
        &mut self,
        status: u16,
        call: &str,
        media: &str,
        body: &str,
        view: fn(Value) -> Value,
    ) {
        let response = self.exchange(call, media, body);
        let call = format!("{call} {body}");
        self.expect(status, &call, &response);
        self.note(call, &response, view);
    }

    /// Kafka's worker turns calls away during a rebalance, and while tasks stop. Ours is given no second chance.
    fn exchange(&self, call: &str, media_type: &str, body: &str) -> Response {
        let body = body.replace(FOLDER, &self.folder.to_string_lossy());
        let rest =
            format!("Content-Type: {media_type}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let answered = wait::until("a rebalance to end", || {
            let response = http::exchange(self.address, call, &rest)
                .unwrap_or_else(|error| panic!("{:?}, {call}: {error}", self.system));
            let passes = matches!((self.system, response.status), (System::Kafka, 409 | 500))
                && ["rebalance", "momentarily", "stopped completely"]
                    .iter()
                    .any(|word| response.body.contains(word));
            ensure!(!passes, "{call}: {response:?}");
            Ok(response)
        });
        answered.unwrap()
    }

    fn expect(&mut self, status: u16, call: &str, Response { status: got, body, .. }: &Response) {
        if *got != status {
            let surprise = format!("{call}\n  {:?} gave {got}, not {status}: {body}", self.system);
            self.transcript.surprises.push(surprise);
        }
    }

    fn without_places(&self, text: &str) -> String {
        let text = text.replace(&*self.folder.to_string_lossy(), FOLDER);
        text.replace(&self.address.to_string(), "WORKER")
    }

    fn read(&self, response: &Response) -> Value {
        let text = self.without_places(&response.body);
        serde_json::from_str(&text).unwrap_or(Value::String(text))
    }

    fn note(&mut self, call: String, response: &Response, view: fn(Value) -> Value) {
        let header = |name| {
            let value = response.head.lines().find_map(|line| line.strip_prefix(name));
            self.without_places(value.unwrap_or_default())
        };
        // Kafka's worker names none for a request that matches no route.
        let has_content = response.status < 400 && !response.body.is_empty();
        let media_type = if has_content { header("content-type:") } else { "".into() };
        // Relative or absolute, it leads to the same place.
        let (status, location) =
            (response.status, header("location:").replace("http://WORKER", ""));
        let mut body = blur(view(self.read(response)));
        body.sort_all_objects();
        self.transcript.answers.push((call, format!("{status}{location}{media_type} {body}")));
    }
}

/// Hides what is [`FREE`], and the order of lists of names.
fn blur(value: Value) -> Value {
    match value {
        Value::Array(mut names) if names.iter().all(Value::is_string) => {
            names.sort_by_key(Value::to_string);
            names.into()
        }
        Value::Array(items) => items.into_iter().map(blur).collect(),
        Value::Object(fields) => {
            let field = |(name, value): (String, Value)| {
                let is_free = FREE.contains(&&*name);
                (name, if is_free { shape(&value) } else { blur(value) })
            };
            fields.into_iter().map(field).collect()
        }
        other => other,
    }
}

/// The names of fields and the types of values. A list shows each shape of its items once.
pub(super) fn shape(value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Bool(_) => json!("a boolean"),
        Value::Number(_) => json!("a number"),
        Value::String(_) => json!("a string"),
        Value::Array(items) => {
            let mut shapes: Vec<_> = items.iter().map(shape).collect();
            shapes.sort_by_key(Value::to_string);
            shapes.dedup();
            shapes.into()
        }
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name.clone(), shape(it))).collect()
        }
    }
}
