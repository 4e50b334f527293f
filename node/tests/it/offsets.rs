//! ListOffsets, leader epochs and DeleteRecords.

use millrace_wire::batch::Compression;
use millrace_wire::messages::list_offsets::ListOffsetsRequest;

use crate::fixture::*;

const MAX_TIMESTAMP: i64 = -3;

#[test]
fn a_time_finds_the_first_record_at_or_after_it_even_inside_a_batch() {
    let (_broker, t) = start_with_topic(&["retention.ms=-1"]);
    t.produce(timed(Compression::None, &[10, 30, 20])).unwrap();
    t.produce(timed(Compression::Lz4, &[25, 50, 40])).unwrap();
    let find = |time| (t.offset(time), t.list_offset(time).timestamp);
    assert_eq!([0, 10, 11, 31, 50].map(find), [(0, 10), (0, 10), (1, 30), (4, 50), (4, 50)]);
    assert_eq!(
        [51, MAX_TIMESTAMP, EARLIEST, LATEST].map(find),
        [(-1, -1), (4, 50), (0, -1), (6, -1)]
    );
    let committed = ListOffsetsRequest { isolation_level: 1, ..t.list_offsets_request(LATEST) };
    assert_eq!(t.client.send(&committed).topics[0].partitions[0].offset, 6);
}

#[test]
fn an_empty_partition_has_both_ends_and_no_times() {
    let (_broker, t) = start_with_topic(&[]);
    assert_eq!([EARLIEST, LATEST, 0, MAX_TIMESTAMP].map(|time| t.offset(time)), [0, 0, -1, -1]);
    assert_eq!(t.sibling(1).list_offset(LATEST).error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(t.at(6).list_offset(MAX_TIMESTAMP).error_code, ErrorCode::UNSUPPORTED_VERSION);
}

/// Two records at time 10 in epoch 0, and one at time 20 in the epoch that a restart began.
fn two_epochs() -> (Broker, Partition, i32) {
    let (mut broker, t) = start_with_topic(&["retention.ms=-1"]);
    t.produce(timed(Compression::None, &[10, 10])).unwrap();
    broker.restart();
    let t = t.via(&broker);
    t.produce(timed(Compression::None, &[20])).unwrap();
    let epoch = t.leader_epoch();
    assert!(epoch > 0);
    (broker, t, epoch)
}

#[test]
fn an_offset_comes_with_the_epoch_that_wrote_it() {
    let (_broker, t, epoch) = two_epochs();
    let epochs = [EARLIEST, 10, 20, LATEST].map(|time| t.list_offset(time).leader_epoch);
    assert_eq!(epochs, [0, 0, epoch, epoch]);
    assert_eq!(
        t.fetch(0).headers().iter().map(|it| it.leader_epoch.0).collect::<Vec<_>>(),
        [0, epoch]
    );
    let ends = [0, epoch, epoch + 1].map(|asked| t.end_of_epoch(asked, epoch));
    assert_eq!(ends, [Ok((0, 2)), Ok((epoch, 3)), Ok((-1, -1))]);
}

#[test]
fn an_older_leader_epoch_is_fenced_and_a_newer_one_unknown() {
    let (_broker, t, epoch) = two_epochs();
    for (known, code) in [
        (epoch - 1, ErrorCode::FENCED_LEADER_EPOCH),
        (epoch, ErrorCode::NONE),
        (epoch + 1, ErrorCode::UNKNOWN_LEADER_EPOCH),
    ] {
        assert_eq!(t.fetch_with(0, |it| it.current_leader_epoch = known).error_code, code);
        assert_eq!(t.end_of_epoch(0, known).err().unwrap_or_default(), code);
        let mut request = t.list_offsets_request(LATEST);
        request.topics[0].partitions[0].current_leader_epoch = known;
        assert_eq!(t.client.send(&request).topics[0].partitions[0].error_code, code);
    }
    let fenced = t.fetch_with(0, |it| it.current_leader_epoch = 0);
    assert_eq!(fenced.current_leader.leader_epoch, epoch);
}

#[test]
fn deleted_records_stay_deleted_across_restarts() {
    let (mut broker, mut t) = start_with_topic(&[]);
    t.write(&["a", "b", "c", "d"]);
    for (start, end) in [(1, Broker::kill as fn(&mut Broker)), (2, Broker::stop)] {
        assert_eq!(t.delete_before(start), Ok(start));
        end(&mut broker);
        broker.start();
        t = t.via(&broker);
        assert_eq!([t.offset(EARLIEST), t.offset(0), t.fetch(start).log_start_offset], [start; 3]);
        assert_eq!(t.fetch(start - 1).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    }
}

#[test]
fn the_start_moves_only_forward_and_at_most_to_the_end() {
    let (_broker, t) = start_with_topic(&[]);
    t.write(&["a", "b", "c"]);
    let out_of_range = Err(ErrorCode::OFFSET_OUT_OF_RANGE);
    let starts = [2, 1, 4, -2, LATEST].map(|offset| t.delete_before(offset));
    assert_eq!(starts, [Ok(2), Ok(2), out_of_range, out_of_range, Ok(3)]);
    assert_eq!(t.write(&["d"]), 3);
    assert_eq!(t.read_all(), ["d"]);
    let compacted = t.client.create("compacted", 1, &["cleanup.policy=compact"]);
    assert_eq!(compacted.delete_before(0), Err(ErrorCode::POLICY_VIOLATION));
}
