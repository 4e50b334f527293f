//! `millrace consume`.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write, stdout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use millrace_client::consumer::{Config, Event, Record};
use millrace_client::{Admin, Consumer, Isolation, Place, TopicPartition};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::timeout;

use super::json_line;
use super::output::Format;
use super::place::{self, FORMS, Spot};
use super::produce::separator;
use super::target::Target;

const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// For the last commit, and again for leaving the group.
const PARTING_TIMEOUT: Duration = Duration::from_secs(5);
const EXAMPLES: &str = r"Examples:
  millrace consume orders                       everything, and then what comes
  millrace consume orders --from -10 --until-end
  millrace consume orders --from 15m -o json | jq .value
  millrace consume users --key-separator '\t' --until-end > users.tsv
  millrace consume orders --group audit --count 100";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Command {
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,
    #[arg(long, value_name = "PLACE", default_value = "start", allow_hyphen_values = true, help = format!("Where to begin in each partition: {FORMS}"))]
    from: Spot,
    /// Only these partitions of each topic
    #[arg(
        short,
        long = "partition",
        value_name = "N",
        value_delimiter = ',',
        conflicts_with = "group"
    )]
    partitions: Vec<i32>,
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,
    /// Stop where the partitions end now
    #[arg(short = 'e', long)]
    until_end: bool,
    /// Read as a member of this group, from its offsets, and commit what is printed
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Print the key and this text before each value. \t stands for a tab
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = separator)]
    key_separator: Option<String>,
    /// Also print the records of open and aborted transactions
    #[arg(long)]
    uncommitted: bool,
    #[command(flatten)]
    target: Target,
}

/// A consumer that has been told where to begin.
pub(super) struct Reading {
    pub(super) consumer: Consumer,
    admin: Admin,
    /// Where each partition ended when the command began.
    ends: BTreeMap<TopicPartition, i64>,
    /// The partitions that it has, and is not done with. `None` until a group has assigned some.
    open: Option<Vec<TopicPartition>>,
    /// The offsets that were there to be read.
    pub(super) span: u64,
}

impl Reading {
    pub(super) async fn begin(
        target: &Target,
        mut config: Config,
        topics: &[String],
        chosen: &[i32],
        from: Spot,
    ) -> Result<Self> {
        (config.options, config.auto_commit, config.reports_ends) =
            (Target::options(), false, true);
        config.reset = match from {
            _ if config.group.id.is_empty() => Some(Place::Start),
            Spot::At(place @ (Place::Start | Place::End | Place::Time(_))) => Some(place),
            _ => bail!(
                "with a group, --from says where to begin without a committed offset: start, end or a time\nMove its offsets with `millrace group reset`."
            ),
        };
        target.apply(|key, value| config.set(key, value))?;
        let contact = target.contact_with(config.options.clone()).await?.check_advertised().await?;
        let partitions = place::choose(&place::describe(&contact.admin, topics).await?, chosen)?;
        let found = from.resolve(&contact.admin, &partitions, config.isolation).await?;
        let (is_member, mut open) = (!config.group.id.is_empty(), None);
        let mut consumer = Consumer::new(contact.bootstrap, config)?;
        if is_member {
            consumer.subscribe(topics)?;
        } else {
            consumer.assign(partitions.clone())?;
            for (partition, &(offset, _)) in partitions.iter().zip(&found) {
                consumer.seek(partition, Place::Offset(offset))?;
            }
            open = Some(
                partitions
                    .iter()
                    .zip(&found)
                    .filter(|(_, (offset, end))| offset < end)
                    .map(|(it, _)| it.clone())
                    .collect(),
            );
        }
        let span = found.iter().map(|(offset, end)| (end - offset).max(0) as u64).sum();
        Ok(Self {
            consumer,
            admin: contact.admin,
            ends: partitions.into_iter().zip(found.iter().map(|it| it.1)).collect(),
            open,
            span,
        })
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.open.as_ref().is_some_and(Vec::is_empty)
    }

    /// A group says nothing to a member that gets no more partitions, so this asks it.
    async fn check_for_more(&mut self) -> Result<()> {
        let (me, held) = (self.consumer.identity()?, self.consumer.assignment());
        let asked = timeout(PARTING_TIMEOUT, self.admin.describe_group(&me.group_id)).await;
        if let Ok(Ok(group)) = asked
            && group.state == "Stable"
            && let Some(member) = group.members.iter().find(|it| it.id == *me.member_id)
            && member.partitions.iter().all(|it| held.contains(it))
        {
            self.open = Some(Vec::new());
        }
        Ok(())
    }

    /// Follows the way to the ends. Returns the event's record, unless that is beyond them.
    pub(super) fn until_end(&mut self, event: Event) -> Result<Option<Record>> {
        let (reached, record) = match event {
            Event::Record(record) => {
                let partition = TopicPartition::new(record.topic.clone(), record.partition);
                let end = self.ends.get(&partition).copied().unwrap_or(0);
                if record.offset >= end {
                    self.consumer.seek(&partition, Place::Offset(record.offset))?;
                }
                (
                    (record.offset + 1 >= end).then_some(partition),
                    Some(record).filter(|it| it.offset < end),
                )
            }
            Event::End(partition, _) => (Some(partition), None),
            Event::Assigned(partitions) => {
                self.open.get_or_insert_default().extend(partitions);
                return Ok(None);
            }
            Event::Revoking(gone) | Event::Lost(gone) => {
                // After an eager rebalance they may well come back.
                self.open = self
                    .open
                    .take()
                    .map(|open| open.into_iter().filter(|it| !gone.contains(it)).collect())
                    .filter(|it: &Vec<_>| !it.is_empty());
                return Ok(None);
            }
            _ => return Ok(None),
        };
        if let Some(partition) = reached {
            self.consumer.pause(&partition)?;
            self.open.iter_mut().for_each(|open| open.retain(|it| *it != partition));
        }
        Ok(record)
    }
}

pub(super) fn warn(event: &Event) {
    match event {
        Event::Retrying(error) => eprintln!("millrace: still trying: {error}"),
        Event::Truncated { partition, from, to } => {
            eprintln!("millrace: {partition} has lost its records from offset {to} to {}", from - 1)
        }
        Event::OutOfRange(partition, offset) => {
            eprintln!(
                "millrace: {partition} does not have offset {offset}, so records are skipped or come again"
            )
        }
        Event::Lost(_) => {
            eprintln!("millrace: the group has dropped this member, so some records may come again")
        }
        _ => {}
    }
}

/// Turns true at SIGINT or SIGTERM. A second one ends the process, which may be stuck on a pipe.
fn interruption() -> Result<watch::Receiver<bool>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (tell, told) = watch::channel(false);
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if tell.send_replace(true) {
                std::process::exit(130);
            }
        }
    });
    Ok(told)
}

impl Command {
    pub(super) async fn run(self) -> Result<()> {
        let mut config = Config::default();
        config.group.id = self.group.clone().unwrap_or_default();
        config.isolation =
            if self.uncommitted { Isolation::ReadUncommitted } else { Isolation::ReadCommitted };
        let mut reading =
            Reading::begin(&self.target, config, &self.topics, &self.partitions, self.from).await?;
        let outcome = self.print_all(&mut reading).await;
        // A member that cannot say that it leaves is dropped at the end of its session.
        let closed = timeout(PARTING_TIMEOUT, reading.consumer.close()).await.unwrap_or(Ok(()));
        outcome.and(closed.map_err(Into::into))
    }

    /// Commits only what the output has taken.
    async fn print_all(&self, reading: &mut Reading) -> Result<()> {
        let commits = reading.consumer.identity().is_ok();
        let mut interrupted = if commits { interruption()? } else { watch::channel(false).1 };
        let (mut output, mut left) =
            (BufWriter::with_capacity(64 << 10, stdout().lock()), self.count.unwrap_or(u64::MAX));
        let mut commit_at = None::<Instant>;
        while left > 0 && !(self.until_end && reading.is_at_end()) && !*interrupted.borrow() {
            let awaits_group = self.until_end && reading.open.is_none();
            let event = match reading.consumer.try_recv() {
                Some(event) => Some(event?),
                None => {
                    output.flush()?;
                    tokio::select! {
                        event = reading.consumer.recv() => Some(event?),
                        Ok(()) = interrupted.changed() => None,
                        () = tokio::time::sleep(COMMIT_INTERVAL), if commit_at.is_some() || awaits_group => None,
                    }
                }
            };
            if awaits_group && event.is_none() && !*interrupted.borrow() {
                reading.check_for_more().await?;
            }
            let is_revoking = matches!(event, Some(Event::Revoking(_)));
            event.iter().for_each(warn);
            let record = match event {
                Some(event) if self.until_end => reading.until_end(event)?,
                Some(Event::Record(record)) => Some(record),
                _ => None,
            };
            if let Some(record) = record {
                self.print(&mut output, &record)?;
                left -= 1;
                commit_at = commit_at.or_else(|| commits.then(|| Instant::now() + COMMIT_INTERVAL));
            }
            if commit_at.take_if(|at| *at <= Instant::now()).is_some() || is_revoking {
                output.flush()?;
                let committed = tokio::select! {
                    committed = reading.consumer.commit() => committed,
                    Ok(()) = interrupted.changed() => Ok(()),
                };
                if let Err(error) = committed {
                    eprintln!("millrace: a commit failed: {error}");
                }
            }
        }
        output.flush()?;
        if commits {
            let committed = timeout(PARTING_TIMEOUT, reading.consumer.commit()).await;
            committed
                .ok()
                .context("the last commit had no answer, so some records may come again")??;
        }
        Ok(())
    }

    fn print(&self, output: &mut impl Write, record: &Record) -> std::io::Result<()> {
        if self.target.output == Format::Json {
            json_line::write(output, record)?;
        } else {
            if let Some(separator) = &self.key_separator {
                output.write_all(record.key.as_deref().unwrap_or_default())?;
                output.write_all(separator.as_bytes())?;
            }
            output.write_all(record.value.as_deref().unwrap_or_default())?;
        }
        output.write_all(b"\n")
    }
}
