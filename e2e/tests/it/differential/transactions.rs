//! Transactions, in the old protocol and in KIP-890's.

use millrace_wire::batch::{BatchBuilder, Compression, Producer};
use millrace_wire::messages::*;

use super::peer::Peer;
use super::requests::*;

/// A producer whose transactional id is also the name of its topic and of its group.
#[derive(Clone, Copy)]
struct Writer {
    name: &'static str,
    id: i64,
    epoch: i16,
}

impl Writer {
    fn start(peer: &mut Peer, name: &'static str) -> Self {
        let given = peer.ask("new", &Self { name, id: -1, epoch: -1 }.init());
        Self { name, id: given.producer_id, epoch: given.producer_epoch }
    }

    fn init(self) -> init_producer_id::InitProducerIdRequest {
        init_producer_id::InitProducerIdRequest {
            transactional_id: Some(self.name.into()),
            transaction_timeout_ms: TIMEOUT_MS,
            producer_id: self.id,
            producer_epoch: self.epoch,
        }
    }

    fn add(self, partitions: &[i32]) -> add_partitions_to_txn::AddPartitionsToTxnRequest {
        use add_partitions_to_txn::*;
        AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.name.into(),
            v3_and_below_producer_id: self.id,
            v3_and_below_producer_epoch: self.epoch,
            v3_and_below_topics: vec![RequestTopic {
                name: self.name.into(),
                partitions: partitions.into(),
            }],
        }
    }

    fn add_group(self) -> add_offsets_to_txn::AddOffsetsToTxnRequest {
        add_offsets_to_txn::AddOffsetsToTxnRequest {
            transactional_id: self.name.into(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            group_id: self.name.into(),
        }
    }

    fn write(self, base_sequence: i32) -> produce::ProduceRequest {
        let producer = Producer { id: self.id, epoch: self.epoch, base_sequence };
        let builder = BatchBuilder::new(Compression::None).producer(producer).transactional();
        produce::ProduceRequest {
            transactional_id: Some(self.name.into()),
            ..write(self.name, 0, batch(builder, TIME))
        }
    }

    fn commit(self, committed_offset: i64) -> txn_offset_commit::TxnOffsetCommitRequest {
        use txn_offset_commit::*;
        let partitions = vec![RequestPartition { committed_offset, ..Default::default() }];
        TxnOffsetCommitRequest {
            transactional_id: self.name.into(),
            group_id: self.name.into(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            topics: vec![RequestTopic { name: self.name.into(), partitions }],
            ..Default::default()
        }
    }

    fn end(self, committed: bool) -> end_txn::EndTxnRequest {
        end_txn::EndTxnRequest {
            transactional_id: self.name.into(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            committed,
        }
    }

    fn describing(self) -> describe_transactions::DescribeTransactionsRequest {
        describe_transactions::DescribeTransactionsRequest {
            transactional_ids: vec![self.name.into()],
        }
    }

    /// Waits for a state, and then notes all that others can see of the transaction.
    fn look(self, peer: &mut Peer, state: &str) {
        let mut described = peer.expect(&self.describing(), state);
        described.transaction_states[0].topics.sort_by(|a, b| a.topic.cmp(&b.topic));
        peer.note(&format!("DescribeTransactions, {state}"), &described);
        for isolation in [0, 1] {
            peer.ask(state, &lookup(self.name, 0, -1, isolation));
            read(peer, state, &reading(self.name, 0, 0, isolation));
        }
        for require_stable in [false, true] {
            peer.ask(
                state,
                &offset_fetch::OffsetFetchRequest {
                    require_stable,
                    ..committed(self.name, Some(self.name))
                },
            );
        }
        let topics = vec![describe_producers::RequestTopic {
            name: self.name.into(),
            partition_indexes: vec![0, 9],
        }];
        peer.ask(state, &describe_producers::DescribeProducersRequest { topics });
        peer.ask(
            state,
            &list_transactions::ListTransactionsRequest {
                state_filters: vec![state.into(), "Nonsense".into()],
                producer_id_filters: vec![self.id],
                ..Default::default()
            },
        );
    }
}

pub(super) fn old_protocol(peer: &mut Peer) {
    provide(peer, "old", 1, &[]);
    let nobody = Writer { name: "old", id: 1 << 40, epoch: 0 };
    peer.ask("unknown", &nobody.describing());
    peer.ask("unknown", &nobody.add(&[0]));
    peer.ask_at(4, "unknown", &nobody.end(true));
    peer.ask("no name", &Writer { name: "", id: -1, epoch: -1 }.init());
    peer.ask("an id without an epoch", &Writer { epoch: -1, ..nobody }.init());
    for transaction_timeout_ms in [0, i32::MAX] {
        let request = Writer { id: -1, epoch: -1, ..nobody }.init();
        peer.ask(
            "bad timeout",
            &init_producer_id::InitProducerIdRequest { transaction_timeout_ms, ..request },
        );
    }
    let pattern = Some("[".into());
    peer.ask(
        "bad pattern",
        &list_transactions::ListTransactionsRequest {
            transactional_id_pattern: pattern,
            ..Default::default()
        },
    );

    let writer = Writer::start(peer, "old");
    writer.look(peer, "Empty");
    peer.ask_at(4, "nothing begun", &writer.end(true));
    for version in [10, 11] {
        peer.ask_at(version, "not added", &writer.write(0));
    }
    for version in [3, 4] {
        peer.ask_at(version, "not added", &writer.commit(1));
    }
    peer.ask("another's id", &nobody.add(&[0]));
    let mut partly = peer.send(&writer.add(&[0, 9]));
    partly.results_by_topic_v3_and_below[0]
        .results_by_partition
        .sort_by_key(|it| it.partition_index);
    peer.note("AddPartitionsToTxn, one is missing", &partly);
    for (sequence, commits, state) in [(0, false, "CompleteAbort"), (1, true, "CompleteCommit")] {
        peer.ask("one", &writer.add(&[0]));
        peer.ask_at(11, "added", &writer.write(sequence));
        peer.ask("the group", &writer.add_group());
        peer.ask_at(4, "added", &writer.commit(5));
        writer.look(peer, "Ongoing");
        peer.ask_at(4, state, &writer.end(commits));
        writer.look(peer, state);
        peer.ask_at(4, "again", &writer.end(commits));
        peer.ask_at(4, "the other way", &writer.end(!commits));
    }
    peer.ask_at(
        11,
        "without its id",
        &produce::ProduceRequest { transactional_id: None, ..writer.write(2) },
    );
    fencing(peer, writer);
}

fn fencing(peer: &mut Peer, zombie: Writer) {
    peer.send(&zombie.add(&[0]));
    peer.ask_at(11, "before its fence", &zombie.write(2));
    let successor = Writer::start(peer, zombie.name);
    for version in [1, 3] {
        peer.ask_at(version, "fenced", &zombie.add(&[0]));
        peer.ask_at(version, "fenced", &zombie.add_group());
        peer.ask_at(version, "fenced", &zombie.end(true));
    }
    peer.ask_at(11, "fenced", &zombie.write(3));
    peer.ask_at(4, "fenced", &zombie.commit(9));
    for version in [3, 4] {
        peer.ask_at(version, "fenced", &zombie.init());
    }
    peer.ask("a bump", &successor.init());
    peer.ask("the bump again", &successor.init());
    successor.look(peer, "Empty");
}

pub(super) fn new_protocol(peer: &mut Peer) {
    provide(peer, "bumped", 1, &[]);
    let mut writer = Writer::start(peer, "bumped");
    peer.ask("nothing begun", &writer.end(true));
    writer.epoch = peer.ask("nothing begun", &writer.end(false)).producer_epoch;
    for (commits, state) in [(false, "CompleteAbort"), (true, "CompleteCommit")] {
        peer.ask_at(NAMED, "first", &writer.write(0));
        peer.ask_at(NAMED, "a gap", &writer.write(2));
        peer.ask("offsets", &writer.commit(5));
        let stranger = txn_offset_commit::TxnOffsetCommitRequest {
            member_id: "m".into(),
            generation_id: 1,
            ..writer.commit(6)
        };
        peer.ask("a stranger", &stranger);
        writer.look(peer, "Ongoing");
        let epoch = peer.ask(state, &writer.end(commits)).producer_epoch;
        writer.look(peer, state);
        peer.ask("again", &writer.end(commits));
        peer.ask("the other way", &writer.end(!commits));
        peer.ask_at(NAMED, "late", &writer.write(1));
        peer.ask("late", &writer.commit(9));
        writer.epoch = epoch;
    }
    peer.ask_at(NAMED, "before its fence", &writer.write(0));
    let successor = Writer::start(peer, writer.name);
    peer.ask("fenced", &writer.end(true));
    peer.ask_at(NAMED, "fenced", &writer.write(1));
    successor.look(peer, "Empty");
}
