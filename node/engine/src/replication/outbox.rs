//! The partitions that have something for one connected follower.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use millrace_wire::BrokerId;

use crate::Partition;
use crate::clock::Moment;
use crate::queue::Queue;

pub(crate) struct Outbox {
    pub(crate) follower: BrokerId,
    pub(crate) heard: Moment,
    pub(super) urgent: Queue<Arc<Partition>>,
    /// Those with only a new high watermark to tell.
    pub(super) leisurely: Queue<Arc<Partition>>,
    closed: AtomicBool,
}

impl Outbox {
    pub(super) fn new(follower: BrokerId) -> Self {
        let (urgent, leisurely) = Default::default();
        Self {
            follower,
            heard: Moment::default(),
            urgent,
            leisurely,
            closed: AtomicBool::new(false),
        }
    }

    pub(crate) fn enqueue(&self, partition: Arc<Partition>, urgent: bool) {
        if !self.closed.load(Ordering::SeqCst) {
            if urgent { &self.urgent } else { &self.leisurely }.push(partition);
        }
    }

    /// Lets go of the partitions, which hold on to this until their follower connects again.
    pub(super) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.heard.clear();
        self.urgent.take();
        self.leisurely.take();
    }
}
