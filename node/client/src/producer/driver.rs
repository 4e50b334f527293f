//! Carries out the sender's actions, on tasks that end with the producer.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use millrace_wire::messages::init_producer_id::InitProducerIdRequest;
use millrace_wire::messages::produce::ProduceRequest;
use millrace_wire::{BrokerId, ErrorCode, Str};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::sender::{Action, ProducerId};
use super::{Acks, Shared};
use crate::cluster::Topics;
use crate::{Connection, Error};

/// The last version that names topics, and the last in which clients add partitions themselves.
const NAMED_VERSION: i16 = 12;
const OLD_TRANSACTIONS_VERSION: i16 = 11;

pub(super) async fn run(shared: Arc<Shared>) {
    let (mut tasks, mut links) = (JoinSet::new(), BTreeMap::new());
    let mut alarm = std::pin::pin!(sleep_until(Instant::now()));
    loop {
        let (actions, due) = shared.sender.lock().poll(Instant::now().into_std());
        shared.progress.notify_waiters();
        for action in actions {
            if let Action::Produce(broker, flight, request) = action {
                let link = links.entry(broker).or_insert_with(|| {
                    // The sender bounds the requests for each broker.
                    let (link, requests) = mpsc::unbounded_channel();
                    tasks.spawn(serve(shared.clone(), broker, requests));
                    link
                });
                _ = link.send((flight, request));
            } else {
                tasks.spawn(run_errand(shared.clone(), action));
            }
        }
        // An alarm that is early does no harm, and moving one is not free.
        if let Some(due) =
            due.map(Instant::from_std).filter(|&due| due < alarm.deadline() || alarm.is_elapsed())
        {
            alarm.as_mut().reset(due);
        }
        tokio::select! {
            biased;
            () = shared.work.notified() => {}
            () = &mut alarm, if due.is_some() => {}
            Some(_) = tasks.join_next() => {}
        }
    }
}

async fn run_errand(shared: Arc<Shared>, action: Action) {
    let now = || Instant::now().into_std();
    match action {
        Action::Produce(..) => unreachable!("those go to their broker's link"),
        Action::Refresh { names, needed } => {
            let topics = refresh(&shared, names, needed).await;
            shared.sender.lock().refreshed(topics, now());
        }
        Action::Identify => {
            let producer = identify(&shared).await;
            shared.sender.lock().identified(producer, now());
        }
        Action::Enlist(producer, partitions) => {
            let added = shared.add_partitions(producer, partitions).await;
            shared.sender.lock().enlisted(added, now());
        }
    }
}

/// Creates only what a record waits for, so that a deleted topic stays deleted.
async fn refresh(shared: &Shared, names: Vec<Str>, mut needed: Vec<Str>) -> Result<Topics, Error> {
    shared.cluster.take_turns().await;
    let mut topics = shared.cluster.topics(Some(names), false).await?;
    let is_unknown = |error: &Error| error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    needed.retain(|name| topics[name].as_ref().is_err_and(is_unknown));
    if shared.config.create_topics && !needed.is_empty() {
        topics.extend(shared.cluster.topics(Some(needed), true).await?);
    }
    Ok(topics)
}

async fn identify(shared: &Shared) -> Result<ProducerId, Error> {
    shared.cluster.take_turns().await;
    let connection = shared.cluster.any().await?;
    let request = InitProducerIdRequest {
        transactional_id: None,
        transaction_timeout_ms: i32::MAX,
        ..Default::default()
    };
    let given = connection.send(&request).await?;
    connection.check(|| "a producer id".into(), given.error_code, None)?;
    Ok(ProducerId { id: given.producer_id, epoch: given.producer_epoch })
}

/// Sends one broker's requests in their order, and reports each one's reply.
async fn serve(
    shared: Arc<Shared>,
    broker: BrokerId,
    mut requests: mpsc::UnboundedReceiver<(u64, ProduceRequest)>,
) {
    let report = |flight, reply| {
        shared.sender.lock().produced(flight, &reply, Instant::now().into_std());
        shared.work.notify_one();
    };
    let (mut kept, mut replies) = (None::<Connection>, FuturesOrdered::new());
    loop {
        let (flight, request) = tokio::select! {
            biased;
            Some((flight, reply)) = replies.next() => {
                report(flight, reply);
                continue;
            }
            Some(next) = requests.recv() => next,
            else => return,
        };
        let sent = async {
            let connection = match kept.take().filter(|it| !it.is_closed()) {
                Some(connection) => connection,
                None => shared.cluster.connect(broker).await?,
            };
            let connection = kept.insert(connection);
            let is_old = shared.sender.lock().transaction().adds_partitions;
            let newest = if is_old { OLD_TRANSACTIONS_VERSION } else { NAMED_VERSION };
            let version = connection.version::<ProduceRequest>()?.min(newest);
            let pending = match shared.config.acks {
                Acks::None => connection.send_unanswered(version, &request).await.map(|()| None)?,
                _ => Some(connection.enqueue(version, &request).await?),
            };
            Ok::<_, Error>((connection.address().clone(), pending))
        };
        match sent.await {
            Ok((address, None)) => report(flight, Ok((address, None))),
            Ok((address, Some(pending))) => {
                replies.push_back(async move {
                    (flight, pending.response().await.map(|it| (address, Some(it))))
                });
            }
            Err(error) => {
                // Or each would wait for its own attempt to connect.
                let queued =
                    std::iter::from_fn(|| requests.try_recv().ok()).map(|(flight, _)| flight);
                [flight]
                    .into_iter()
                    .chain(queued.collect::<Vec<_>>())
                    .for_each(|flight| report(flight, Err(error.clone())));
            }
        }
    }
}
