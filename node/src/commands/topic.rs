//! `millrace topic`.

use anyhow::{Result, bail};
use clap::{ArgGroup, Args, Subcommand, value_parser};
use millrace_client::admin::{ConfigChange, ConfigResource, ConfigSource, NewTopic};
use millrace_client::{Admin, Error, ErrorCode, Isolation, Place};
use serde_json::{Value, json};

use super::output::{ids, report, section, summary, table};
use super::place;
use super::target::{Target, pair};

const EXAMPLES: &str = "\
Examples:
  millrace topic create orders --partitions 6 --set retention.ms=86400000
  millrace topic describe orders
  millrace topic alter orders --partitions 12 --unset retention.ms
  millrace topic list -o json";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Command {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Create topics
    #[command(
        after_help = "Example:\n  millrace topic create users -p 6 -r 3 --set cleanup.policy=compact"
    )]
    Create {
        #[arg(required = true, value_name = "TOPIC")]
        topics: Vec<String>,
        /// [default: the cluster's]
        #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// [default: the cluster's]
        #[arg(short, long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
        replicas: Option<i16>,
        /// Give the topic a config
        #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
        set: Vec<(String, String)>,
        /// Leave a topic that exists as it is
        #[arg(long)]
        if_not_exists: bool,
    },
    /// List the topics
    List {
        /// Include the brokers' own
        #[arg(long)]
        internal: bool,
    },
    /// Show a topic's partitions, offsets and configs
    Describe {
        topic: String,
        /// Include the configs that the topic does not set itself
        #[arg(long)]
        all: bool,
    },
    /// Add partitions to a topic, or change its configs
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    Alter {
        topic: String,
        /// The new total. Keys then go to other partitions than before
        #[arg(short, long, value_name = "N", group = "change", value_parser = value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// Change a config
        #[arg(long, value_name = "KEY=VALUE", group = "change", value_parser = pair)]
        set: Vec<(String, String)>,
        /// Return a config to its default
        #[arg(long, value_name = "KEY", group = "change")]
        unset: Vec<String>,
    },
    /// Delete topics, with all their records
    Delete {
        #[arg(required = true, value_name = "TOPIC")]
        topics: Vec<String>,
    },
}

impl Command {
    pub(super) async fn run(self) -> Result<()> {
        let (admin, format) = (self.target.contact().await?.admin, self.target.output);
        match self.action {
            Action::Create { topics, partitions, replicas, set, if_not_exists } => {
                let config = set.into_iter().collect();
                let new = NewTopic {
                    name: String::new(),
                    partitions,
                    replication_factor: replicas,
                    config,
                };
                let new: Vec<_> = topics
                    .iter()
                    .map(|name| NewTopic { name: name.clone(), ..new.clone() })
                    .collect();
                let outcomes =
                    admin.create_topics(&new).await?.into_iter().map(|outcome| match outcome {
                        Err(error)
                            if if_not_exists
                                && error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) =>
                        {
                            Ok("exists")
                        }
                        outcome => outcome.map(|_| "created"),
                    });
                report(format, "topic", &topics, outcomes.collect())
            }
            Action::List { internal } => {
                let topics =
                    admin.list_topics().await?.into_iter().filter(|it| internal || !it.is_internal);
                let replicas = |it: &millrace_client::admin::TopicDescription| {
                    it.partitions.first().map(|it| it.replicas.len())
                };
                let listed = topics.map(|it| json!({"topic": it.name, "partitions": it.partitions.len(), "replicas": replicas(&it)})).collect();
                Ok(format.show(&listed, || table(&listed, &["topic", "partitions", "replicas"]))?)
            }
            Action::Describe { topic, all } => {
                let it = describe(&admin, topic, all).await?;
                let partitions = section(
                    &it["partitions"],
                    &["partition", "leader", "replicas", "inSync", "start", "end"],
                );
                let configs = section(&it["configs"], &["key", "value", "source"]);
                Ok(format.show(&it, || summary(&it, &["topic", "id"]) + &partitions + &configs)?)
            }
            Action::Alter { topic, partitions, set, unset } => {
                let present = admin.describe_topic(&topic).await?.partitions.len() as i32;
                if partitions.is_some_and(|total| total < present) {
                    bail!("topic {topic} has {present} partitions, and they cannot be removed");
                }
                let set = set.into_iter().map(|(key, value)| ConfigChange::Set(key, value));
                let changes: Vec<_> =
                    set.chain(unset.into_iter().map(ConfigChange::Delete)).collect();
                // First what can be undone, in case the other is refused.
                if !changes.is_empty() {
                    admin.alter_config(ConfigResource::Topic(topic.clone()), changes).await?;
                }
                if let Some(total) = partitions.filter(|&total| total > present) {
                    admin.create_partitions(&[(topic.clone(), total)]).await?.remove(0)?;
                }
                report(format, "topic", &[topic], vec![Ok::<_, Error>("altered")])
            }
            Action::Delete { topics } => {
                let outcomes = admin
                    .delete_topics(&topics)
                    .await?
                    .into_iter()
                    .map(|it| it.map(|()| "deleted"));
                report(format, "topic", &topics, outcomes.collect())
            }
        }
    }
}

async fn describe(admin: &Admin, name: String, all: bool) -> Result<Value> {
    let topic = admin.describe_topic(&name).await?;
    let named = place::choose(std::slice::from_ref(&topic), &[])?;
    let find = |place| place::find(admin, &named, place, Isolation::ReadUncommitted);
    let (starts, ends) = tokio::try_join!(find(Place::Start), find(Place::End))?;
    if let Some(error) = ends.iter().find_map(|it| it.as_ref().err()) {
        eprintln!("millrace: some offsets are missing: {error}");
    }
    let partitions = topic.partitions.iter().zip(starts.into_iter().zip(ends)).map(|(it, (start, end))| {
        json!({
            "partition": it.index, "leader": it.leader.map(|id| id.0), "replicas": ids(&it.replicas), "inSync": ids(&it.isr),
            "start": start.ok(), "end": end.ok(),
        })
    });
    let mut configs = admin.describe_config(&ConfigResource::Topic(name)).await?;
    configs.retain(|it| all || it.source == ConfigSource::Topic);
    configs.sort_by(|a, b| a.name.cmp(&b.name));
    let configs = configs.into_iter().map(|it| {
        let source = match it.source {
            ConfigSource::Topic => "topic",
            ConfigSource::Default => "default",
            _ => "broker",
        };
        json!({"key": it.name, "value": it.value, "source": source})
    });
    Ok(
        json!({"topic": topic.name, "id": topic.id.to_string(), "partitions": partitions.collect::<Value>(), "configs": configs.collect::<Value>()}),
    )
}
