//! One side of the comparison: sends requests, and writes the answers down in a comparable form.

use std::collections::HashMap;
use std::fmt::Debug;
use std::net::SocketAddr;

use millrace_client::{Connection, Options};
use millrace_testkit::{PATIENCE, until_some};
use millrace_wire::Request;
use tokio::runtime::{Builder, Runtime};

pub(super) const SASL_PORT: u16 = 19094;
/// What passes by itself, and a client waits out.
const PASSING: [&str; 5] = [
    "CONCURRENT_TRANSACTIONS",
    "COORDINATOR_LOAD_IN_PROGRESS",
    "COORDINATOR_NOT_AVAILABLE",
    "NOT_COORDINATOR",
    "NOT_LEADER_OR_FOLLOWER",
];
/// Prose, addresses and times.
const IGNORED: [&str; 7] = [
    "error_message",
    "batch_index_error_message",
    "host",
    "client_host",
    "cluster_id",
    "last_timestamp",
    "transaction_start_time_ms",
];
/// What a broker is free to choose. These are compared by the order in which they first appear.
const OPAQUE: [&str; 7] = [
    "topic_id",
    "producer_id",
    "member_id",
    "leader",
    "group_epoch",
    "assignment_epoch",
    "member_epoch",
];
const ABSENT: [&str; 5] = ["-1", "-2", "\"\"", "None", "AAAAAAAAAAAAAAAAAAAAAA"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum System {
    Millrace,
    Kafka,
}

pub(super) struct Peer {
    system: System,
    address: SocketAddr,
    runtime: Runtime,
    connection: Connection,
    ids: HashMap<String, usize>,
    transcript: Vec<(String, String)>,
}

fn connect(runtime: &Runtime, address: SocketAddr, settings: &[(&str, &str)]) -> Connection {
    let mut options = Options { request_timeout: PATIENCE, ..Options::default() };
    settings.iter().for_each(|(key, value)| options.set(key, value).unwrap());
    runtime.block_on(Connection::connect(&address.into(), &options)).unwrap()
}

impl Peer {
    pub(super) fn new(system: System, address: SocketAddr) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let connection = connect(&runtime, address, &[]);
        Self { system, address, runtime, connection, ids: HashMap::new(), transcript: Vec::new() }
    }

    /// Runs `script` as `alice`, who is no super user.
    pub(super) fn as_alice(&mut self, script: impl FnOnce(&mut Self)) {
        let login = [
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.username", "alice"),
            ("sasl.password", "hers"),
        ];
        let hers = connect(&self.runtime, (self.address.ip(), SASL_PORT).into(), &login);
        let own = std::mem::replace(&mut self.connection, hers);
        script(self);
        self.connection = own;
    }

    pub(super) fn into_transcript(self) -> impl Iterator<Item = (String, String)> {
        self.transcript.into_iter()
    }

    /// Repeats a request until its answer, as text, is `settled`. Writes nothing down.
    pub(super) fn repeat<R: Request>(
        &self,
        version: i16,
        request: &R,
        settled: impl Fn(&str) -> bool,
    ) -> R::Response {
        until_some(&format!("{:?} to settle {request:?}", self.system), || {
            let sent = self.runtime.block_on(self.connection.send_at(version, request));
            let response =
                sent.unwrap_or_else(|error| panic!("{:?}, {request:?}: {error}", self.system));
            let text = format!("{response:?}");
            (settled(&text) && !PASSING.iter().any(|code| text.contains(code))).then_some(response)
        })
    }

    pub(super) fn send<R: Request>(&self, request: &R) -> R::Response {
        self.repeat(*R::VERSIONS.end(), request, |_| true)
    }

    /// Waits until the answer contains `part`.
    pub(super) fn expect<R: Request>(&self, request: &R, part: &str) -> R::Response {
        self.repeat(*R::VERSIONS.end(), request, |text| text.contains(part))
    }

    pub(super) fn ask<R: Request>(&mut self, step: &str, request: &R) -> R::Response {
        self.ask_at(*R::VERSIONS.end(), step, request)
    }

    pub(super) fn ask_at<R: Request>(
        &mut self,
        version: i16,
        step: &str,
        request: &R,
    ) -> R::Response {
        let response = self.repeat(version, request, |_| true);
        self.note(&format!("{} v{version}, {step}", R::KEY), &response);
        response
    }

    /// Sends on a connection of its own, and returns the function that waits for the answer.
    pub(super) fn begin<R: Request>(
        &self,
        request: &R,
    ) -> impl FnOnce(&Self) -> R::Response + use<R> {
        let connection = connect(&self.runtime, self.address, &[]);
        let pending =
            self.runtime.block_on(connection.enqueue(*R::VERSIONS.end(), request)).unwrap();
        move |peer| {
            let _open = connection;
            peer.runtime.block_on(pending.response()).unwrap()
        }
    }

    /// A difference that `docs/compatibility.md` lists: what Millrace's answer has, and Kafka's.
    #[track_caller]
    pub(super) fn differs<R: Request>(&self, request: &R, [ours, theirs]: [&str; 2]) {
        let text = format!("{:?}", self.send(request));
        let part = if self.system == System::Millrace { ours } else { theirs };
        assert!(text.contains(part), "{:?} answered {text}", self.system);
    }

    pub(super) fn note(&mut self, step: &str, answer: &impl Debug) {
        let (text, mut shown) = (format!("{answer:?}"), String::new());
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once(": ") {
            shown.extend([before, ": "]);
            let field = before.rsplit(' ').next().unwrap_or_default();
            rest = after;
            if IGNORED.contains(&field) || OPAQUE.contains(&field) {
                let value;
                (value, rest) = after.split_at(value_length(after));
                if OPAQUE.contains(&field) {
                    shown.push_str(&self.alias(value));
                }
            }
        }
        self.transcript.push((step.into(), shown + rest));
    }

    fn alias(&mut self, value: &str) -> String {
        if ABSENT.contains(&value) {
            return value.into();
        }
        let next = self.ids.len();
        format!("#{}", self.ids.entry(value.into()).or_insert(next))
    }
}

/// Of the value that `text` starts with, in the format of `Debug`.
fn value_length(text: &str) -> usize {
    let (mut quoted, mut escaped) = (false, false);
    let ends = |letter| {
        quoted ^= letter == '"' && !escaped;
        escaped = letter == '\\' && !escaped;
        !quoted && matches!(letter, ',' | ' ')
    };
    text.find(ends).unwrap_or(text.len())
}
