//! An idempotent `acks=all` producer that writes to every partition of `t` until it is stopped.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use millrace_client::{Connection, Options};
use millrace_testkit::until_some;
use millrace_wire::messages::metadata::{MetadataRequest, RequestTopic};
use millrace_wire::messages::produce::ProduceRequest;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use super::Cluster;
use crate::fixture::*;

/// A frozen broker is given up after this.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(10);
const IN_FLIGHT: usize = 5;

#[derive(Default)]
struct Progress {
    acknowledged: AtomicUsize,
    stopping: AtomicBool,
}

pub(super) struct Writer {
    runtime: Runtime,
    partitions: Vec<(Arc<Progress>, JoinHandle<()>)>,
}

impl Writer {
    pub(super) fn start(cluster: &Cluster) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let client = cluster.client();
        let producer = client.producer_id();
        let brokers: Vec<_> = cluster.all().map(|broker| broker.host().kafka()).collect();
        let start = |index| {
            let progress = Arc::new(Progress::default());
            let partition = client.partition("t").sibling(index);
            let task = runtime.spawn(write(brokers.clone(), partition, producer, progress.clone()));
            (progress, task)
        };
        let partitions =
            (0..client.metadata("t", false).partitions.len() as i32).map(start).collect();
        let writer = Self { runtime, partitions };
        writer.await_progress();
        writer
    }

    /// Waits until every partition has acknowledged records that were sent after this call.
    #[track_caller]
    pub(super) fn await_progress(&self) {
        for (progress, task) in &self.partitions {
            let goal = progress.acknowledged.load(SeqCst) + 2 * IN_FLIGHT;
            until("more acknowledgements", || {
                assert!(!task.is_finished(), "a send failed");
                progress.acknowledged.load(SeqCst) >= goal
            });
        }
    }

    /// Stops writing, and checks that each acknowledged record is there once, and in order.
    #[track_caller]
    pub(super) fn verify(self, cluster: &Cluster) {
        self.await_progress();
        self.partitions.iter().for_each(|(progress, _)| progress.stopping.store(true, SeqCst));
        for ((progress, task), index) in self.partitions.into_iter().zip(0..) {
            until("the last acknowledgements", || task.is_finished());
            self.runtime.block_on(task).expect("no send failed");
            let leader = until_some("a leader that knows its end", || {
                let leader = cluster.await_whole()[index as usize].leader_id;
                Some(cluster.at(leader, index))
                    .filter(|partition| partition.list_offset(LATEST).error_code.is_ok())
            });
            let expected: Vec<_> =
                (0..progress.acknowledged.load(SeqCst)).map(|nth| nth.to_string()).collect();
            assert_eq!(leader.read_all(), expected, "partition {index}");
        }
        cluster.await_equal_replicas();
    }
}

async fn write(
    brokers: Vec<SocketAddr>,
    partition: Partition,
    producer: i64,
    progress: Arc<Progress>,
) {
    let mut leader = None;
    let mut sent = 0;
    while !progress.stopping.load(SeqCst) || progress.acknowledged.load(SeqCst) < sent {
        tokio::time::sleep(PAUSE).await;
        if leader.is_none() {
            leader = find_leader(&brokers, partition.index).await;
        }
        let Some(connection) = &leader else { continue };
        let first = progress.acknowledged.load(SeqCst);
        if !progress.stopping.load(SeqCst) {
            sent = first + IN_FLIGHT;
        }
        let request = |nth: usize| {
            partition.produce_request(sequenced(producer, 0, nth as i32, &[&nth.to_string()]))
        };
        if send(connection, (first..sent).map(request).collect(), &progress).await.is_none() {
            leader = None;
        }
    }
}

/// Pipelines the requests. `None` if the rest must be sent again.
async fn send(
    connection: &Connection,
    requests: Vec<ProduceRequest>,
    progress: &Progress,
) -> Option<()> {
    let version = connection.version::<ProduceRequest>().ok()?;
    let mut answers = Vec::new();
    for request in &requests {
        answers.push(connection.enqueue(version, request).await.ok()?);
    }
    for answer in answers {
        let result =
            answer.response().await.ok()?.responses.remove(0).partition_responses.remove(0);
        if !result.error_code.is_ok() {
            assert!(result.error_code.is_retriable(), "{result:?}");
            return None;
        }
        assert_eq!(result.base_offset as usize, progress.acknowledged.fetch_add(1, SeqCst));
    }
    Some(())
}

async fn find_leader(brokers: &[SocketAddr], index: i32) -> Option<Connection> {
    let options = Options {
        request_timeout: REQUEST_TIMEOUT,
        connect_timeout: REQUEST_TIMEOUT,
        ..Options::default()
    };
    let connect =
        async |address: SocketAddr| Connection::connect(&address.into(), &options).await.ok();
    let topics = Some(vec![RequestTopic { name: Some("t".into()), ..Default::default() }]);
    let request =
        MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
    let metadata = connect(*fastrand::choice(brokers)?).await?.send(&request).await.ok()?;
    let leader = metadata.topics[0].partitions.get(index as usize)?.leader_id;
    connect(*brokers.get(usize::try_from(leader).ok()?)?).await
}
