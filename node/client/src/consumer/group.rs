//! The consumer's side of its group: follows the member's notices, and commits.

use std::future::pending;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::committer::{self, Commit};
use super::cursors::Cursors;
use super::member::{self, Line, Notice, Pulse, Standing, Subscription};
use super::{Config, ConsumeError, Event};
use crate::coordinator::Coordinator;
use crate::group::Identity;
use crate::{Committed, Error, TopicPartition};

type Outcome = oneshot::Receiver<Result<(), Error>>;

struct Joined {
    notices: mpsc::UnboundedReceiver<Notice>,
    /// One that has been received, and not yet acted on.
    next: Option<Notice>,
    /// What the caller has been told to finish.
    revoking: Option<(Vec<TopicPartition>, oneshot::Sender<()>)>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

pub(super) struct Group {
    coordinator: Arc<Coordinator>,
    config: Arc<Config>,
    commits: mpsc::UnboundedSender<Commit>,
    standing: watch::Receiver<Standing>,
    joined: Option<Joined>,
    /// When the next automatic commit is due, and the last one while it runs.
    commit_at: Instant,
    committing: Option<Outcome>,
}

fn outside(config: &Config) -> (watch::Sender<Standing>, watch::Receiver<Standing>) {
    watch::channel(Standing { identity: Identity::outside(&config.group.id), term: 0 })
}

impl Group {
    pub(super) fn new(coordinator: Arc<Coordinator>, config: Arc<Config>) -> Self {
        let (commits, queue) = mpsc::unbounded_channel();
        tokio::spawn(committer::run(coordinator.clone(), queue));
        let (standing, commit_at) =
            (outside(&config).1, Instant::now() + config.auto_commit_interval);
        Self { coordinator, config, commits, standing, joined: None, commit_at, committing: None }
    }

    pub(super) fn is_member(&self) -> bool {
        self.joined.is_some()
    }

    pub(super) fn identity(&self) -> Identity {
        self.standing.borrow().identity.clone()
    }

    pub(super) fn join(&mut self, subscription: Subscription, pulse: Pulse) {
        let ((tell, notices), (stop, stopped)) = (mpsc::unbounded_channel(), oneshot::channel());
        let standing;
        (standing, self.standing) = outside(&self.config);
        let (cluster, line) =
            (self.coordinator.cluster.clone(), Line { notices: tell, standing, pulse });
        let task =
            tokio::spawn(member::run(cluster, self.config.clone(), subscription, line, stopped));
        self.joined = Some(Joined { notices, next: None, revoking: None, stop, task });
    }

    pub(super) async fn leave(&mut self) -> Result<(), ConsumeError> {
        let Some(Joined { stop, task, notices, revoking, .. }) = self.joined.take() else {
            return Ok(());
        };
        // First, or the member would take the others for the word to join again.
        drop(stop);
        drop((notices, revoking));
        self.standing = outside(&self.config).1;
        task.await.unwrap_or(Ok(())).map_err(ConsumeError::Group)
    }

    /// Whether the next record of a batch may be handed out without a [`Group::step`].
    #[inline]
    pub(super) fn is_calm(&self) -> bool {
        let is_quiet =
            |it: &Joined| it.next.is_none() && it.revoking.is_none() && it.notices.is_empty();
        self.joined.as_ref().is_none_or(is_quiet)
    }

    /// Returns once [`Group::step`] has something to do.
    pub(super) async fn await_news(group: Option<&mut Self>) {
        let Some(group) = group else { return pending().await };
        let notice = async {
            match &mut group.joined {
                Some(joined) => match joined.notices.recv().await {
                    Some(notice) => joined.next = Some(notice),
                    // The runtime is shutting down.
                    None => pending().await,
                },
                None => pending().await,
            }
        };
        tokio::select! {
            () = notice => {}
            () = sleep_until(group.commit_at), if group.config.auto_commit => {}
        }
    }

    /// Call it only when the caller is done with every record that it has been given.
    pub(super) fn step(&mut self, cursors: &mut Cursors) -> Option<Result<Event, ConsumeError>> {
        if self.config.auto_commit && self.commit_at <= Instant::now() {
            self.commit_at = Instant::now() + self.config.auto_commit_interval;
            let last = self.committing.as_mut().map(Outcome::try_recv);
            if !matches!(last, Some(Err(oneshot::error::TryRecvError::Empty))) {
                self.committing = Some(self.enqueue(cursors.positions()));
            }
            // A rebalance explains itself, and the next commit makes up for a failure that passes.
            if let Some(Ok(Err(error))) = last
                && !is_of_a_rebalance(&error)
            {
                return Some(if error.is_retriable() {
                    Ok(Event::Retrying(error))
                } else {
                    Err(ConsumeError::Commit(error))
                });
            }
        }
        if let Some((partitions, done)) = self.joined.as_mut()?.revoking.take() {
            self.give_up(&partitions, done, cursors);
        }
        loop {
            let joined = self.joined.as_mut()?;
            let event = match joined.next.take().or_else(|| joined.notices.try_recv().ok())? {
                Notice::Assigned(partitions) => {
                    partitions.iter().for_each(|it| cursors.add(it.clone()));
                    Event::Assigned(partitions)
                }
                Notice::Revoke(partitions, _) if partitions.is_empty() => continue,
                Notice::Revoke(partitions, done) => {
                    joined.revoking = Some((partitions.clone(), done));
                    Event::Revoking(partitions)
                }
                Notice::Retrying(error) => Event::Retrying(error),
                Notice::Lose(_done) if cursors.all.is_empty() => continue,
                Notice::Lose(_done) => lose(cursors),
                Notice::Failed(error) => {
                    (self.joined, self.standing) = (None, outside(&self.config).1);
                    if cursors.all.is_empty() {
                        return Some(Err(ConsumeError::Group(error)));
                    }
                    let lost = lose(cursors);
                    cursors.news.push_back(Err(ConsumeError::Group(error)));
                    lost
                }
            };
            return Some(Ok(event));
        }
    }

    /// The member lets go once every commit so far has its answer.
    fn give_up(
        &mut self,
        partitions: &[TopicPartition],
        done: oneshot::Sender<()>,
        cursors: &mut Cursors,
    ) {
        let committed =
            self.enqueue(if self.config.auto_commit { cursors.positions() } else { Vec::new() });
        partitions.iter().for_each(|it| cursors.remove(it));
        tokio::spawn(async move {
            _ = committed.await;
            drop(done);
        });
    }

    fn enqueue(&self, offsets: Vec<(TopicPartition, Committed)>) -> Outcome {
        let ((reply, outcome), then) = (oneshot::channel(), self.standing.borrow().clone());
        _ = self.commits.send(Commit { offsets, standing: self.standing.clone(), then, reply });
        outcome
    }

    pub(super) async fn commit(
        &self,
        offsets: Vec<(TopicPartition, Committed)>,
    ) -> Result<(), ConsumeError> {
        let outcome = self
            .enqueue(offsets)
            .await
            .map_err(|_| ConsumeError::Misuse("the runtime has shut down"))?;
        outcome.map_err(ConsumeError::Commit)
    }
}

fn lose(cursors: &mut Cursors) -> Event {
    let lost = std::mem::replace(cursors, Cursors::new(cursors.config.clone()));
    Event::Lost(lost.all.into_keys().collect())
}

fn is_of_a_rebalance(error: &Error) -> bool {
    use millrace_wire::ErrorCode as Code;
    matches!(
        error.code(),
        Some(
            Code::REBALANCE_IN_PROGRESS
                | Code::ILLEGAL_GENERATION
                | Code::UNKNOWN_MEMBER_ID
                | Code::STALE_MEMBER_EPOCH
                | Code::FENCED_MEMBER_EPOCH
        )
    )
}
