//! Starts what each partition needs next: its leader, its position, a check of that, or records.
//!
//! The work runs on tasks, so it goes on while the caller is busy, and a cancelled wait loses nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use millrace_wire::BrokerId;
use millrace_wire::messages::fetch::ResponsePartition;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::chunk::Point;
use super::cursors::{Cursors, Position};
use super::requests::{self, Asked};
use crate::cluster::{Cluster, Topics};
use crate::coordinator::Coordinator;
use crate::{Committed, Connection, Error, Place, TopicPartition, offsets};

/// A fetch waits no longer while other partitions are about to need the same connection.
const SHORT_WAIT: Duration = Duration::from_millis(25);
/// For how long leaders are read from, once a replica in the consumer's rack has failed.
const NEARER_PAUSE: Duration = Duration::from_secs(10);

pub(super) enum Answer {
    Committed(Option<Committed>),
    Offset(i64),
    EpochEnd(Point),
    Records(ResponsePartition),
}

pub(super) enum Done {
    Topics(Result<Topics, Error>),
    Partitions {
        task: u64,
        answers: Vec<(TopicPartition, Result<Answer, Error>)>,
        link: Option<(BrokerId, Option<Connection>)>,
    },
}

#[derive(Default)]
pub(super) struct Link {
    pub(super) is_busy: bool,
    pub(super) connection: Option<Connection>,
}

#[derive(Default)]
pub(super) struct Refresh {
    pub(super) is_wanted: bool,
    pub(super) is_running: bool,
    pub(super) ended_at: Option<Instant>,
}

pub(super) struct Fetcher {
    cluster: Arc<Cluster>,
    group: Option<Arc<Coordinator>>,
    pub(super) tasks: JoinSet<Done>,
    pub(super) links: BTreeMap<BrokerId, Link>,
    pub(super) refresh: Refresh,
    pub(super) nearer_failed_at: Option<Instant>,
    counter: u64,
}

/// What is due, by the broker that it is for.
#[derive(Default)]
struct Due {
    committed: Vec<TopicPartition>,
    seeks: BTreeMap<BrokerId, Vec<(TopicPartition, Place)>>,
    checks: BTreeMap<BrokerId, Vec<Asked>>,
    fetches: BTreeMap<BrokerId, Vec<Asked>>,
    /// Whether a partition is on its way to being fetched.
    is_preparing: bool,
    alarm: Option<Instant>,
}

fn pair<T>(
    partitions: impl Iterator<Item = TopicPartition>,
    results: Vec<Result<T, Error>>,
    wrap: fn(T) -> Answer,
) -> Vec<(TopicPartition, Result<Answer, Error>)> {
    partitions.zip(results.into_iter().map(|it| it.map(wrap))).collect()
}

impl Fetcher {
    pub(super) fn new(cluster: Arc<Cluster>, group: Option<Arc<Coordinator>>) -> Self {
        Self {
            cluster,
            group,
            tasks: JoinSet::new(),
            links: BTreeMap::new(),
            refresh: Refresh::default(),
            nearer_failed_at: None,
            counter: 0,
        }
    }

    fn survey(&mut self, cursors: &Cursors, now: Instant) -> Due {
        let mut due = Due::default();
        for (partition, cursor) in cursors.all.iter().filter(|(_, cursor)| !cursor.is_paused) {
            let needs_check = matches!(cursor.position, Position::At(Point { epoch: Some(epoch), .. }) if cursor.leader.epoch > epoch.max(cursor.validated_in));
            let is_ready = matches!(cursor.position, Position::At(_)) && !needs_check;
            due.is_preparing |= !is_ready && cursor.failing_since.is_none();
            if let Some(at) = cursor.retry_at.filter(|&at| at > now) {
                due.alarm = Some(due.alarm.map_or(at, |other| other.min(at)));
                continue;
            }
            let partition = partition.clone();
            match (cursor.position, cursor.leader.broker) {
                _ if cursor.task.is_some() => {}
                (Position::Committed, _) => due.committed.push(partition),
                (_, None) => self.refresh.is_wanted |= !self.refresh.is_running,
                (Position::Seeking(place), Some(leader)) => {
                    due.seeks.entry(leader).or_default().push((partition, place))
                }
                (Position::At(point), Some(leader)) => {
                    let list = if needs_check {
                        due.checks.entry(leader)
                    } else {
                        due.fetches.entry(cursor.nearer.unwrap_or(leader))
                    };
                    list.or_default().push((partition, point, cursor.leader.epoch));
                }
            }
        }
        due
    }

    /// Returns when to call again, if no task ends before.
    pub(super) fn plan(&mut self, cursors: &mut Cursors) -> Option<Instant> {
        let (now, config) = (Instant::now(), cursors.config.clone());
        let due = self.survey(cursors, now);
        if !due.committed.is_empty() {
            let (task, group, partitions) =
                (self.claim(cursors, due.committed.iter()), self.group.clone(), due.committed);
            self.tasks.spawn(async move {
                let found = match group {
                    Some(group) => {
                        offsets::committed(&group, Some(&partitions), true, Duration::ZERO).await
                    }
                    None => Ok(BTreeMap::new()),
                };
                let results = partitions
                    .iter()
                    .map(|it| {
                        found.as_ref().map(|found| found.get(it).cloned()).map_err(Error::clone)
                    })
                    .collect();
                Done::Partitions {
                    task,
                    answers: pair(partitions.into_iter(), results, Answer::Committed),
                    link: None,
                }
            });
        }
        for (leader, places) in due.seeks {
            let (task, cluster, isolation) = (
                self.claim(cursors, places.iter().map(|it| &it.0)),
                self.cluster.clone(),
                config.isolation,
            );
            self.tasks.spawn(async move {
                let found = offsets::find(&cluster, leader, &places, isolation).await;
                Done::Partitions {
                    task,
                    answers: pair(places.into_iter().map(|it| it.0), found, Answer::Offset),
                    link: None,
                }
            });
        }
        for (leader, asked) in due.checks {
            let (task, cluster) =
                (self.claim(cursors, asked.iter().map(|it| &it.0)), self.cluster.clone());
            self.tasks.spawn(async move {
                let ends = requests::epoch_ends(&cluster, leader, &asked).await;
                Done::Partitions {
                    task,
                    answers: pair(asked.into_iter().map(|it| it.0), ends, Answer::EpochEnd),
                    link: None,
                }
            });
        }
        let wait =
            if due.is_preparing { config.fetch_wait.min(SHORT_WAIT) } else { config.fetch_wait };
        for (broker, mut asked) in due.fetches {
            let link = self.links.entry(broker).or_default();
            if link.is_busy || cursors.buffered_bytes() > config.fetch_bytes_max {
                continue;
            }
            link.is_busy = true;
            let (mut connection, cluster, config) =
                (link.connection.take(), self.cluster.clone(), config.clone());
            // A response fills from the front, so each partition must get there.
            let turn = fastrand::usize(..asked.len());
            asked.rotate_left(turn);
            let task = self.claim(cursors, asked.iter().map(|it| &it.0));
            let names_rack = self.nearer_failed_at.is_none_or(|at| at + NEARER_PAUSE <= now)
                || asked.iter().any(|it| cursors.all[&it.0].nearer.is_some());
            self.tasks.spawn(async move {
                let rack = config.rack.as_deref().filter(|_| names_rack);
                let found = requests::fetch(
                    (&cluster, &config),
                    broker,
                    &mut connection,
                    &asked,
                    wait,
                    rack,
                )
                .await;
                Done::Partitions {
                    task,
                    answers: pair(asked.into_iter().map(|it| it.0), found, Answer::Records),
                    link: Some((broker, connection)),
                }
            });
        }
        self.plan_refresh(cursors, now).into_iter().chain(due.alarm).min()
    }

    fn plan_refresh(&mut self, cursors: &Cursors, now: Instant) -> Option<Instant> {
        let refresh =
            Some(&mut self.refresh).filter(|it| !it.is_running && !cursors.all.is_empty())?;
        // A leader that is cut off does not learn of its successor, and just has nothing new.
        let pause = if refresh.is_wanted {
            cursors.config.retry_backoff
        } else {
            cursors.config.metadata_age_max
        };
        if let Some(at) = refresh.ended_at.map(|at| at + pause).filter(|&at| at > now) {
            return Some(at);
        }
        (refresh.is_wanted, refresh.is_running) = (false, true);
        let names: BTreeSet<_> = cursors.all.keys().map(|it| it.topic.clone()).collect();
        let cluster = self.cluster.clone();
        self.tasks.spawn(async move {
            cluster.take_turns().await;
            Done::Topics(cluster.topics(Some(names.into_iter().collect()), false).await)
        });
        None
    }

    /// Returns the number of a new task.
    fn claim<'a>(
        &mut self,
        cursors: &mut Cursors,
        partitions: impl Iterator<Item = &'a TopicPartition>,
    ) -> u64 {
        self.counter += 1;
        for partition in partitions {
            cursors.all.get_mut(partition).expect("it was just seen").task = Some(self.counter);
        }
        self.counter
    }
}
