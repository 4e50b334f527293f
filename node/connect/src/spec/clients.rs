//! The settings of a task's clients: ours, then the worker's, then the connector's overrides.

use std::time::Duration;

use millrace_client::{Admin, Bootstrap, ConfigError, Options, Place, consumer, producer};
use millrace_data::config::{Parsed, Problems, Settings, names, under};

use crate::Config;

const KINDS: [&str; 3] = ["producer", "consumer", "admin"];
const BUFFER_BYTES: usize = 4 << 20;
const PUT_RECORDS: usize = 500;

/// Keys of Kafka's clients that only tune what ours do in another way.
const IGNORED: &str = "auto.include.jmx.reporter check.crcs client.dns.lookup \
    compression.gzip.level compression.lz4.level compression.zstd.level connections.max.idle.ms \
    default.api.timeout.ms enable.metrics.push exclude.internal.topics metadata.max.age.ms \
    metadata.max.idle.ms metadata.recovery.strategy metric.reporters metrics.num.samples \
    metrics.recording.level metrics.sample.window.ms partition.assignment.strategy \
    partitioner.adaptive.partitioning.enable partitioner.availability.timeout.ms \
    receive.buffer.bytes reconnect.backoff.max.ms reconnect.backoff.ms retries retry.backoff.max.ms \
    retry.backoff.ms send.buffer.bytes socket.connection.setup.timeout.max.ms \
    allow.auto.create.topics client.rack";

/// The client keys that a connector may override.
#[derive(Clone, Debug)]
pub(crate) struct Policy(Option<Vec<String>>);

impl Policy {
    pub(crate) fn new(worker: &Parsed) -> Result<Self, Problems> {
        const KEY: &str = "connector.client.config.override.policy";
        const SUFFIX: &str = "ConnectorClientConfigOverridePolicy";
        let is = |name: &str| {
            let class = format!("org.apache.kafka.connect.connector.policy.{name}{SUFFIX}");
            names(&class, worker.text(KEY), SUFFIX)
        };
        let allowed = match ["All", "None", "Principal", "Allowlist"].into_iter().find(|it| is(it))
        {
            Some("All") => return Ok(Self(None)),
            Some("None") => Vec::new(),
            Some("Principal") => vec!["security.protocol", "sasl.jaas.config", "sasl.mechanism"],
            Some(_) => worker.list("connector.client.config.override.allowlist"),
            None => return Err(Problems::of(KEY, "expected All, None, Principal or Allowlist")),
        };
        Ok(Self(Some(allowed.into_iter().map(String::from).collect())))
    }
}

#[derive(Clone)]
pub(crate) struct Clients {
    pub(crate) producer: producer::Config,
    pub(crate) consumer: consumer::Config,
    admin: Options,
    /// Of each kind, where it is not the worker's.
    servers: [Option<Bootstrap>; 3],
    /// `max.poll.records`
    pub(crate) put_records_max: usize,
}

impl Default for Clients {
    fn default() -> Self {
        let mut producer = producer::Config::default();
        producer.buffer_bytes = BUFFER_BYTES;
        // Giving up would mean reading the source again.
        producer.delivery_timeout = Duration::from_millis(i32::MAX as u64);
        let mut consumer = consumer::Config::default();
        (consumer.reset, consumer.fetch_bytes_max) = (Some(Place::Start), BUFFER_BYTES);
        consumer.group.session_timeout = Duration::from_secs(10);
        consumer.group.heartbeat_interval = Duration::from_millis(250);
        let (admin, servers) = Default::default();
        Self { producer, consumer, admin, servers, put_records_max: PUT_RECORDS }
    }
}

impl Clients {
    /// With the worker's settings.
    pub(crate) fn check(worker: &Settings) -> Result<Self, Problems> {
        Self::default().with(worker, ".", &Policy(None))
    }

    pub(crate) fn new(worker: &Config, connector: &Settings) -> Result<Self, Problems> {
        Self::check(&worker.settings)?.with(connector, ".override.", &worker.policy)
    }

    fn with(mut self, settings: &Settings, infix: &str, policy: &Policy) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        for (nth, kind) in KINDS.into_iter().enumerate() {
            let prefix = format!("{kind}{infix}");
            let before = problems.0.len();
            for (key, value) in under(settings, &prefix) {
                let outcome = match &policy.0 {
                    Some(allowed) if !allowed.contains(&key) => {
                        Err("the worker's connector.client.config.override.policy forbids it"
                            .into())
                    }
                    _ => self.set(nth, &key, value.trim()),
                };
                problems.absorb(&prefix, outcome.map_err(|it| Problems::of(&key, it)));
            }
            let whole = match kind {
                "producer" => self.producer.check(),
                "consumer" => self.consumer.check(),
                _ => Ok(()),
            };
            if problems.0.len() == before {
                problems.absorb(&prefix, whole.map_err(|it| Problems::of(&it.key, it.problem)));
            }
        }
        // The worker commits, once the sink has flushed.
        self.consumer.auto_commit = false;
        self.producer.buffer_bytes =
            self.producer.buffer_bytes.max(self.producer.request_bytes_max * 2);
        problems.or(self)
    }

    fn set(&mut self, nth: usize, key: &str, value: &str) -> Result<(), String> {
        let outcome: Result<(), ConfigError> = match (KINDS[nth], key) {
            (_, "bootstrap.servers") => {
                self.servers[nth] = Some(value.parse().map_err(|it| format!("{it}"))?);
                Ok(())
            }
            (_, "security.protocol") if value.eq_ignore_ascii_case("PLAINTEXT") => Ok(()),
            (_, "security.protocol") => return Err("there is no TLS and no SASL".into()),
            // As in Kafka, the worker chooses it.
            ("producer", "transactional.id") => Ok(()),
            ("consumer", "max.poll.records") => {
                let count = value.parse().ok().filter(|&count| count > 0);
                self.put_records_max = count.ok_or("expected a whole number from 1")?;
                Ok(())
            }
            ("producer", _) => self.producer.set(key, value),
            ("consumer", _) => self.consumer.set(key, value),
            _ => self.admin.set(key, value),
        };
        let is_harmless = || IGNORED.split_whitespace().any(|ignored| ignored == key);
        outcome
            .or_else(|it| if it.is_unknown() && is_harmless() { Ok(()) } else { Err(it.problem) })
    }

    /// Whether the producer writes to another cluster than the worker's.
    pub(crate) fn writes_elsewhere(&self, worker: &Config) -> bool {
        self.writes_to(worker).addresses() != worker.bootstrap.addresses()
    }

    pub(crate) fn writes_to(&self, worker: &Config) -> Bootstrap {
        self.servers[0].as_ref().unwrap_or(&worker.bootstrap).clone()
    }

    pub(crate) fn reads_from(&self, worker: &Config) -> Bootstrap {
        self.servers[1].as_ref().unwrap_or(&worker.bootstrap).clone()
    }

    /// For the cluster of the client that it helps, unless it has servers of its own.
    pub(crate) fn admin(&self, beside: Bootstrap) -> Admin {
        Admin::new(self.servers[2].clone().unwrap_or(beside), self.admin.clone())
    }
}
