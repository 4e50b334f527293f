//! `millrace cluster reassign`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};
use millrace_balance::{Layout, THROTTLE};
use millrace_client::admin::{ConfigChange, ConfigResource, Reassignment};
use millrace_client::{Admin, BrokerId, ErrorCode, TopicPartition};
use serde::Deserialize;
use serde_json::json;

use super::output::{Format, ids, progress, report, table};
use super::place;

const PLAN_BYTES_MAX: u64 = 64 << 20;
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
const EXAMPLES: &str = "\
Examples:
  millrace cluster reassign orders --partition 3 --to 2,0,1
  millrace cluster reassign --plan plan.json --no-wait
  millrace cluster reassign
  millrace cluster reassign orders --cancel";

#[derive(Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("order").requires("topic"))]
pub(super) struct Command {
    #[arg(requires = "order")]
    topic: Option<String>,
    /// [default: every partition of the topic]
    #[arg(short, long = "partition", value_name = "N", value_delimiter = ',', requires = "topic")]
    partitions: Vec<i32>,
    /// The new replicas, the leader first. With several partitions, they take turns at being first
    #[arg(long, value_name = "BROKERS", value_delimiter = ',', group = "order")]
    to: Vec<i32>,
    /// Stop the moves, and go back to the old replicas
    #[arg(long, group = "order")]
    cancel: bool,
    /// The moves, in the JSON of kafka-reassign-partitions.sh
    #[arg(long, value_name = "FILE", conflicts_with = "topic")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    pace: Pace,
}

#[derive(Args)]
pub(super) struct Pace {
    /// Start the moves, and do not wait for their end
    #[arg(long)]
    pub(super) no_wait: bool,
    /// Set the bytes a second that each broker sends and takes for moves, these and later ones; 0 lifts it
    #[arg(long, value_name = "BYTES")]
    throttle: Option<u64>,
}

impl Pace {
    pub(super) async fn throttle(&self, admin: &Admin) -> Result<()> {
        let change = match self.throttle {
            None => return Ok(()),
            Some(0) => ConfigChange::Delete(THROTTLE.into()),
            Some(rate) => ConfigChange::Set(THROTTLE.into(), rate.to_string()),
        };
        Ok(admin.alter_config(ConfigResource::BrokerDefaults, vec![change]).await?)
    }
}

type Moves = Vec<(TopicPartition, Option<Vec<BrokerId>>)>;

#[derive(Deserialize)]
struct Plan {
    partitions: Vec<Planned>,
}

#[derive(Deserialize)]
struct Planned {
    topic: String,
    partition: i32,
    replicas: Vec<i32>,
}

fn read_plan(path: &Path) -> Result<Moves> {
    let mut text = String::new();
    File::open(path)?.take(PLAN_BYTES_MAX + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= PLAN_BYTES_MAX, "it has over {} MiB", PLAN_BYTES_MAX >> 20);
    let plan: Plan = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    let mut moves = BTreeMap::new();
    for Planned { topic, partition, replicas } in plan.partitions {
        let partition = TopicPartition::new(topic.trim(), partition);
        let replicas = replicas.into_iter().map(BrokerId).collect();
        ensure!(
            moves.insert(partition.clone(), Some(replicas)).is_none(),
            "it names {partition} twice"
        );
    }
    Ok(moves.into_iter().collect())
}

impl Command {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<()> {
        self.pace.throttle(admin).await?;
        let moves: Moves = match (&self.plan, self.topic) {
            (Some(path), _) => read_plan(path)
                .with_context(|| format!("cannot use the plan {}", path.display()))?,
            (None, Some(topic)) => {
                let partitions =
                    place::choose(&[admin.describe_topic(&topic).await?], &self.partitions)?;
                let turn = |nth: usize| {
                    self.to
                        .iter()
                        .cycle()
                        .skip(nth)
                        .take(self.to.len())
                        .copied()
                        .map(BrokerId)
                        .collect()
                };
                partitions
                    .into_iter()
                    .enumerate()
                    .map(|(nth, it)| (it, (!self.cancel).then(|| turn(nth))))
                    .collect()
            }
            (None, None) => return list(admin, format).await,
        };
        let outcomes = moves.iter().zip(admin.reassign(&moves).await?);
        let outcomes = outcomes.filter(|(_, it)| {
            !it.as_ref().is_err_and(|it| it.code() == Some(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS))
        });
        let (moves, outcomes): (Moves, Vec<_>) =
            outcomes.map(|(it, outcome)| (it.clone(), outcome)).unzip();
        if self.cancel && moves.is_empty() {
            eprintln!("Nothing is being moved.");
        }
        let result = match self.cancel {
            true => "cancelled",
            false if self.pace.no_wait || outcomes.iter().any(Result::is_err) => "started",
            false => wait(admin, &moves).await.map(|()| "moved")?,
        };
        let names: Vec<_> = moves.iter().map(|(it, _)| it.to_string()).collect();
        report(
            format,
            "partition",
            &names,
            outcomes.into_iter().map(|it| it.map(|()| result)).collect(),
        )
    }
}

async fn list(admin: &Admin, format: Format) -> Result<()> {
    let row = |it: Reassignment| json!({"topic": *it.partition.topic, "partition": it.partition.partition, "replicas": ids(&it.replicas), "adding": ids(&it.adding), "removing": ids(&it.removing)});
    let rows = admin.reassignments().await?.into_iter().map(row).collect();
    Ok(format
        .show(&rows, || table(&rows, &["topic", "partition", "replicas", "adding", "removing"]))?)
}

async fn bytes_left(admin: &Admin) -> Option<u64> {
    let layout = Layout::read(admin).await.ok()?;
    Some(layout.progress(&layout.sizes(admin).await).bytes_left)
}

pub(super) async fn wait(admin: &Admin, moves: &Moves) -> Result<()> {
    let (bar, wanted): (_, BTreeMap<_, _>) =
        (progress(0, "{bytes} of {total_bytes}"), moves.iter().cloned().collect());
    loop {
        match admin.reassignments().await {
            Ok(mut running) => {
                running.retain(|it| wanted.contains_key(&it.partition));
                if running.is_empty() {
                    break;
                }
                let left = if bar.is_hidden() { 0 } else { bytes_left(admin).await.unwrap_or(0) };
                let total = bar.length().unwrap_or(0).max(left);
                bar.set_length(total);
                bar.set_position(total - left);
                bar.set_message(format!(
                    "({} partitions; Ctrl-C leaves them moving)",
                    running.len()
                ));
            }
            Err(error) if error.is_retriable() => bar.set_message(format!("({error})")),
            Err(error) => return Err(error.into()),
        }
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
    bar.finish_and_clear();
    // A move also ends when somebody cancels it. The broker that is asked may be a moment behind.
    let topics =
        Vec::from_iter(wanted.keys().map(|it| it.topic.to_string()).collect::<BTreeSet<_>>());
    let mut astray = None;
    for _ in 0..10 {
        let found = place::describe(admin, &topics).await?;
        // The controller moves those of the coordinators too.
        let mut found = found.iter().filter(|topic| !topic.is_internal).flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|it| (TopicPartition::new(topic.name.as_str(), it.index), it))
        });
        astray = found
            .find(|(name, it)| wanted.get(name).is_some_and(|to| to.as_ref() != Some(&it.replicas)))
            .map(|(name, _)| name);
        if astray.is_none() {
            return Ok(());
        }
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
    bail!("the move of {} was cancelled or replaced", astray.expect("the loop ran"))
}
