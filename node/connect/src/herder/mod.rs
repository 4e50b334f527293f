//! Shares out the tasks among the workers, and keeps each worker's share running.

mod assign;
mod keeper;
mod member;
mod pen;
mod publisher;
mod reload;
mod steward;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use pen::{Pen, PenCase, PenError};
use tokio::time::{sleep, timeout};

use crate::RunError;
use crate::config::Mode;
use crate::store::{StoreError, describe};
use crate::worker::Worker;

/// What a hand-over may take once the tasks have stopped.
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(10);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

/// Returns only if the worker cannot go on.
pub(crate) async fn run(worker: &Arc<Worker>) -> RunError {
    while let Err(error) = load(worker).await {
        if error.is_lasting() {
            return error.into();
        }
        obstruct(worker, format!("the brokers: {error}"));
        sleep(Duration::from_millis(500)).await;
    }
    worker.board.send_modify(|it| (it.is_loaded, it.obstacle) = (true, "its group".into()));
    let assigning = async {
        match worker.config.mode {
            Mode::Distributed => member::run(worker).await,
            Mode::Alone | Mode::Embedded => member::run_alone(worker).await,
        }
    };
    tokio::select! {
        error = assigning => error,
        never = keeper::run(worker) => match never {},
        never = steward::run(worker) => match never {},
        never = publisher::run(worker) => match never {},
        never = worker.loggers.follow(worker.configs.watch()) => match never {},
    }
}

fn obstruct(worker: &Worker, obstacle: String) {
    if worker.board.borrow().awaiting().as_ref() != Some(&obstacle) {
        tracing::warn!("the worker is waiting for {obstacle}");
    }
    worker.board.send_modify(|board| board.lose(obstacle));
}

async fn load(worker: &Worker) -> Result<(), StoreError> {
    let (admin, name) = (worker.admin(), worker.config.storage("config").name);
    _ = worker.cluster_id.set(admin.describe_cluster().await?.cluster_id);
    let Some(topic) = worker.configs.topic() else { return Ok(()) };
    if worker.config.mode == Mode::Embedded && describe(&admin, &name).await?.is_none() {
        return Ok(());
    }
    // Offsets are not waited for: a transaction in them may be open until this worker has joined.
    tokio::try_join!(worker.configs.catch_up(), worker.statuses.catch_up(), worker.offsets.open())?;
    if topic.partitions() > 1 {
        return Err(StoreError::Unfit { topic: name, need: "one partition" });
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
#[error("its tasks are stopped, but the group has not answered within {HAND_OVER_TIMEOUT:?}")]
pub(crate) struct Unheard;

/// Stops every task, and returns their number once the other workers have been given them.
pub(crate) async fn drain(worker: &Worker) -> Result<usize, Unheard> {
    let mut count = 0;
    worker.board.send_modify(|board| (board.is_draining, count) = (true, board.held.len()));
    worker.until(|board, _, _| board.held.is_empty().then_some(())).await;
    let told = worker.until(|board, _, statuses| {
        let is_known = board.has_handed_over && publisher::has_withdrawn(worker, statuses);
        (is_known || board.standing.is_none()).then_some(count)
    });
    timeout(HAND_OVER_TIMEOUT, told).await.map_err(|_| Unheard)
}

/// Call it once [`run`] has been dropped, or the worker would join again.
pub(crate) async fn leave(worker: &Worker) {
    let was_member = worker.board.borrow().standing.is_some();
    worker.board.send_modify(|board| board.lose("nothing, as it has stopped".into()));
    if worker.config.mode == Mode::Distributed && was_member {
        let (admin, instance) = (worker.admin(), member::instance_id(&worker.id));
        let left = timeout(LEAVE_TIMEOUT, admin.remove_member(&worker.config.group, &instance));
        if !matches!(left.await, Ok(Ok(()))) {
            tracing::warn!("could not leave the group, which will notice when the session ends");
        }
    }
}
