//! Writing and reading without transactions.

use millrace_wire::Records;
use millrace_wire::batch::{BatchBuilder, Compression, Producer};
use millrace_wire::messages::*;

use super::peer::Peer;
use super::requests::*;

fn plain(time: i64) -> Records {
    batch(BatchBuilder::new(Compression::None), time)
}

pub(super) fn script(peer: &mut Peer) {
    provide(peer, "log", 1, &[]);
    provide(peer, "keyed", 1, &[("cleanup.policy", "compact")]);
    provide(peer, "tiny", 1, &[("max.message.bytes", "64")]);
    let mut flipped = plain(TIME).into_bytes().unwrap().to_vec();
    *flipped.last_mut().unwrap() ^= 1;
    let several = |time| {
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(time, None, None, &[]);
        builder.push(TIME, Some(b"key"), None, &[]);
        batch(builder, time)
    };
    let zstd = || batch(BatchBuilder::new(Compression::Zstd), TIME + 5);
    for (step, version, request) in [
        ("plain", 3, write("log", 0, plain(TIME))),
        ("zstd too early", 6, write("log", 0, zstd())),
        ("zstd", NAMED, write("log", 0, zstd())),
        ("no topic", NAMED, write("missing", 0, plain(TIME))),
        ("no partition", NAMED, write("log", 1, plain(TIME))),
        ("internal", NAMED, write("__consumer_offsets", 0, plain(TIME))),
        ("acks=2", NAMED, produce::ProduceRequest { acks: 2, ..write("log", 0, plain(TIME)) }),
        ("wrong CRC", NAMED, write("log", 0, Records::Bytes(flipped.into()))),
        ("far future", NAMED, write("log", 0, several(10 * TIME))),
        ("no key", NAMED, write("keyed", 0, several(TIME))),
        ("too large", NAMED, write("tiny", 0, plain(TIME))),
    ] {
        peer.ask_at(version, step, &request);
    }
    let request =
        init_producer_id::InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let id = peer.ask("idempotent", &request).producer_id;
    for (epoch, base_sequence) in [(0, 0), (0, 1), (0, 0), (0, 3), (1, 1), (1, 0), (0, 2)] {
        let builder =
            BatchBuilder::new(Compression::None).producer(Producer { id, epoch, base_sequence });
        let mut response = peer.repeat(NAMED, &write("log", 0, batch(builder, TIME + 1)), |_| true);
        // For a retry, Kafka gives the batch's own time here.
        response.responses[0].partition_responses[0].log_append_time_ms = -1;
        peer.note(&format!("Produce, epoch {epoch}, sequence {base_sequence}"), &response);
    }
    reads(peer);
}

fn reads(peer: &mut Peer) {
    for offset in [99, 1] {
        use delete_records::*;
        let topics = vec![RequestTopic {
            name: "log".into(),
            partitions: vec![RequestPartition { partition_index: 0, offset }],
        }];
        peer.ask(
            &format!("before {offset}"),
            &DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS },
        );
    }
    for (topic, index, offset) in [
        ("log", 0, 0),
        ("log", 0, 1),
        ("log", 0, 5),
        ("log", 0, 6),
        ("log", 1, 0),
        ("missing", 0, 0),
    ] {
        read(peer, &format!("{topic}-{index} from {offset}"), &reading(topic, index, offset, 0));
    }
    let mut ahead = reading("log", 0, 1, 0);
    ahead.topics[0].partitions[0].current_leader_epoch = 9;
    read(peer, "a newer epoch", &ahead);
    for timestamp in [-1, -2, -3, -4, TIME, TIME + 2, TIME + 9] {
        peer.ask(&format!("at {timestamp}"), &lookup("log", 0, timestamp, 0));
    }
    peer.ask("no topic", &lookup("missing", 0, -1, 0));
    for leader_epoch in [0, 1] {
        use offset_for_leader_epoch::*;
        let topics = vec![RequestTopic {
            topic: "log".into(),
            partitions: vec![RequestPartition { leader_epoch, ..Default::default() }],
        }];
        peer.ask(
            &format!("epoch {leader_epoch}"),
            &OffsetForLeaderEpochRequest { replica_id: -1, topics },
        );
    }
}
