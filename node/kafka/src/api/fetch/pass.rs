//! One look at the partitions of a fetch that may have something to say.

use millrace_engine::{Aborted, Isolation, Read, View};
use millrace_wire::messages::fetch::{
    AbortedTransaction, FetchRequest, RequestPartition, ResponsePartition,
};
use millrace_wire::{ErrorCode, Offset, Records};

use super::session::Session;
use crate::server::Context;
use crate::{codes, lookup};

const FIRST_ZSTD_VERSION: i16 = 10;
const FIRST_STORAGE_ERROR_VERSION: i16 = 6;
/// The most partitions with records in one response. Each holds a file open until it is sent.
const FILES_MAX: usize = 512;

pub(super) struct Pass<'a> {
    context: &'a Context,
    view: &'a View,
    version: i16,
    request: &'a FetchRequest,
    bytes_max: usize,
    bytes: usize,
    files: usize,
    urgent: bool,
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        context: &'a Context,
        view: &'a View,
        version: i16,
        request: &'a FetchRequest,
        bytes_max: usize,
    ) -> Self {
        Self { context, view, version, request, bytes_max, bytes: 0, files: 0, urgent: false }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether waiting cannot improve the response: it has an error, a redirection, or no room.
    pub(super) fn is_urgent(&self) -> bool {
        self.urgent
    }

    /// Returns a result for each entry that is due, with its slot.
    pub(super) async fn read(&mut self, session: &mut Session) -> Vec<(usize, ResponsePartition)> {
        let mut results = Vec::new();
        for slot in session.take_due() {
            let Some(asked) = session.entries[slot].asked.clone() else { continue };
            let (result, more) =
                self.read_one(session, slot, &asked).await.unwrap_or_else(|error_code| {
                    self.urgent = true;
                    let records = Some(Records::EMPTY);
                    let partition_index = asked.partition;
                    (
                        ResponsePartition {
                            partition_index,
                            error_code,
                            high_watermark: -1,
                            aborted_transactions: None,
                            records,
                            ..Default::default()
                        },
                        true,
                    )
                });
            if more || session.entries[slot].is_news(&result) {
                session.make_due(slot);
            }
            results.push((slot, result));
        }
        results
    }

    /// Also says whether the partition has records that were left out.
    async fn read_one(
        &mut self,
        session: &mut Session,
        slot: usize,
        asked: &RequestPartition,
    ) -> Result<(ResponsePartition, bool), ErrorCode> {
        let entry = &mut session.entries[slot];
        let topic = lookup::topic(self.view.image(), &entry.key.name, entry.key.topic_id)?;
        let replica = lookup::replica(self.view, topic, asked.partition)?;
        let room =
            if self.files < FILES_MAX { self.bytes_max.saturating_sub(self.bytes) } else { 0 };
        let rack = Some(&*self.request.rack_id)
            .filter(|rack| !rack.is_empty() && self.context.settings.nearest_replica);
        let isolation = lookup::isolation(self.request.isolation_level);
        let read = Read {
            isolation,
            from: Offset(asked.fetch_offset),
            known_epoch: lookup::known_epoch(asked.current_leader_epoch),
            bytes_max: room.min(asked.partition_max_bytes.max(0) as usize),
            // Or a batch above the limits would block its consumer for ever.
            at_least_one: self.bytes == 0,
            rack: rack.map(|rack| (rack, self.view.image())),
            watch: (!entry.watched).then_some((&session.watch, slot)),
        };
        let found = replica.read(read).await.map_err(|error| match codes::of_read(error) {
            ErrorCode::KAFKA_STORAGE_ERROR if self.version < FIRST_STORAGE_ERROR_VERSION => {
                ErrorCode::NOT_LEADER_OR_FOLLOWER
            }
            code => code,
        })?;
        entry.watched = true;
        if self.version < FIRST_ZSTD_VERSION
            && found.slice.as_ref().is_some_and(|slice| slice.may_have_zstd)
        {
            return Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
        }
        let next = found.slice.as_ref().map_or(Offset(asked.fetch_offset), |slice| slice.next);
        let is_committed = isolation == Isolation::Committed;
        let more = next < if is_committed { found.last_stable } else { found.high_watermark };
        let aborted = found.aborted.into_iter().map(|Aborted { producer_id, first, .. }| {
            AbortedTransaction { producer_id, first_offset: first.0 }
        });
        let records = found.slice.map_or(Records::EMPTY, |slice| Records::File(slice.range));
        self.bytes += records.len();
        self.files += usize::from(!records.is_empty());
        self.urgent |= found.nearer.is_some() || (more && self.bytes > 0);
        let result = ResponsePartition {
            partition_index: asked.partition,
            high_watermark: found.high_watermark.0,
            last_stable_offset: found.last_stable.0,
            log_start_offset: found.start.0,
            aborted_transactions: is_committed.then(|| aborted.collect()),
            preferred_read_replica: found.nearer.map_or(-1, |broker| broker.0),
            records: Some(records),
            ..Default::default()
        };
        Ok((result, more))
    }
}
