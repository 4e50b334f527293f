//! The settings of a task's clients: ours, then the worker's, then the connector's overrides.

use std::time::Duration;

use millrace_client::{
    Admin, Bootstrap, ClientSecurity, ConfigError, Options, Place, consumer, producer,
};
use millrace_data::config::{Parsed, Problems, Settings, items, names, under};

use crate::{Config, Roots};

const KINDS: [&str; 3] = ["producer", "consumer", "admin"];
const SERVERS: &str = "bootstrap.servers";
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

    fn permit(&self, key: &str, value: &str, roots: &Roots) -> Result<(), String> {
        if self.0.as_ref().is_some_and(|allowed| !allowed.iter().any(|it| it == key)) {
            return Err("the worker's connector.client.config.override.policy forbids it".into());
        } else if key.ends_with(".location") && !value.is_empty() {
            roots.resolve(value.as_ref()).map_err(|it| it.to_string())?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) struct Clients {
    pub(crate) producer: producer::Config,
    pub(crate) consumer: consumer::Config,
    admin: Options,
    /// Whether the admin client has servers or security of its own.
    is_admin_apart: bool,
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
        Self {
            producer,
            consumer,
            admin,
            is_admin_apart: false,
            servers,
            put_records_max: PUT_RECORDS,
        }
    }
}

impl Clients {
    /// With the worker's settings, and the security of its own clients.
    pub(crate) fn check(worker: &Settings, own: &ClientSecurity) -> Result<Self, Problems> {
        Self::build(worker, own, &Settings::new(), &Policy(None), &Roots::default())
    }

    pub(crate) fn new(worker: &Config, connector: &Settings) -> Result<Self, Problems> {
        Self::build(
            &worker.settings,
            &worker.options.security,
            connector,
            &worker.policy,
            &worker.roots,
        )
    }

    fn build(
        worker: &Settings,
        own: &ClientSecurity,
        connector: &Settings,
        policy: &Policy,
        roots: &Roots,
    ) -> Result<Self, Problems> {
        let (mut clients, mut problems) = (Self::default(), Problems::default());
        let home = worker.get(SERVERS).map(|list| items(list).collect::<Vec<_>>());
        for (nth, kind) in KINDS.into_iter().enumerate() {
            let prefixes = [format!("{kind}."), format!("{kind}.override.")];
            let (usual, overrides) = (under(worker, &prefixes[0]), under(connector, &prefixes[1]));
            // The worker's own password must not go to whatever servers a connector names.
            let servers = overrides.get(SERVERS).or(usual.get(SERVERS));
            let follows_away = kind == "admin" && clients.servers.iter().any(Option::is_some);
            if servers.map_or(!follows_away, |list| Some(items(list).collect()) == home) {
                clients.options_mut(nth).security = own.clone();
            }
            let before = problems.0.len();
            for (key, value) in &usual {
                let outcome = clients.set(nth, key, value.trim());
                problems.absorb(&prefixes[0], outcome.map_err(|it| Problems::of(key, it)));
            }
            for (key, value) in &overrides {
                let outcome = policy
                    .permit(key, value.trim(), roots)
                    .and_then(|()| clients.set(nth, key, value.trim()));
                problems.absorb(&prefixes[1], outcome.map_err(|it| Problems::of(key, it)));
            }
            if problems.0.len() == before {
                let whole = match kind {
                    "producer" => clients.producer.check(),
                    "consumer" => clients.consumer.check(),
                    _ => clients.admin.check(),
                };
                let prefix = &prefixes[usize::from(!overrides.is_empty())];
                problems.absorb(prefix, whole.map_err(|it| Problems::of(&it.key, it.problem)));
            }
            if kind == "admin" {
                let is_own = |key: &String| key == SERVERS || ClientSecurity::has_key(key);
                clients.is_admin_apart = usual.keys().chain(overrides.keys()).any(is_own);
            }
        }
        // The worker commits, once the sink has flushed.
        clients.consumer.auto_commit = false;
        clients.producer.buffer_bytes =
            clients.producer.buffer_bytes.max(clients.producer.request_bytes_max * 2);
        problems.or(clients)
    }

    fn options_mut(&mut self, nth: usize) -> &mut Options {
        [&mut self.producer.options, &mut self.consumer.options, &mut self.admin]
            .into_iter()
            .nth(nth)
            .expect("there is one of each kind")
    }

    fn set(&mut self, nth: usize, key: &str, value: &str) -> Result<(), String> {
        let outcome: Result<(), ConfigError> = match (KINDS[nth], key) {
            (_, SERVERS) => {
                self.servers[nth] = Some(value.parse().map_err(|it| format!("{it}"))?);
                Ok(())
            }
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

    pub(crate) fn admin_of_producer(&self, worker: &Config) -> Admin {
        self.admin(self.writes_to(worker), &self.producer.options)
    }

    pub(crate) fn admin_of_consumer(&self, worker: &Config) -> Admin {
        self.admin(self.reads_from(worker), &self.consumer.options)
    }

    /// It goes where the client that it helps goes, and as the same user, unless it has keys of its own.
    fn admin(&self, servers: Bootstrap, helped: &Options) -> Admin {
        let security = if self.is_admin_apart { &self.admin } else { helped }.security.clone();
        Admin::new(
            self.servers[2].clone().unwrap_or(servers),
            Options { security, ..self.admin.clone() },
        )
    }
}
