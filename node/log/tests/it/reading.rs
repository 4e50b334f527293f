//! Reads: from memory, from disk, and while the log changes.

use std::sync::Mutex;
use std::thread;

use millrace_log::{ColdRead, Config, Located, Log, OutOfRange, ReadError};
use millrace_wire::batch::Compression;
use millrace_wire::{LeaderEpoch, Offset};

use crate::fixture::*;

fn cold(log: &Log, from: i64) -> ColdRead {
    match log.locate(Offset(from), END, 1000, true).unwrap() {
        Located::Cold(read) => read,
        _ => panic!("offset {from} is not cold"),
    }
}

#[test]
fn recent_batches_are_ready_until_the_log_goes_idle() {
    let (_fixture, mut log) = Fixture::new(Config::default());
    fill(&mut log, 1000);
    assert!(matches!(log.locate(Offset(900), END, 1000, true), Ok(Located::Ready(_))));
    assert!(matches!(log.locate(Offset(1000), END, 1000, true), Ok(Located::Empty)));
    assert!(matches!(log.locate(Offset(1001), END, 1000, true), Err(OutOfRange { .. })));
    assert_eq!(cold(&log, 10).run().unwrap().unwrap().next, Offset(15));
    log.release_if_idle(60_000);
    cold(&log, 999);
}

#[test]
fn read_that_must_not_block_opens_no_file() {
    let (fixture, log) = Fixture::checkpointed(25);
    let (log, _) = fixture.reopen(log, true).unwrap();
    assert!(cold(&log, 5).try_run().is_none());
}

#[test]
fn reads_outlive_retention_and_deletion() {
    let (fixture, log) = Fixture::checkpointed(25);
    let (mut log, _) = fixture.reopen(log, true).unwrap();
    let (early, late, search) = (cold(&log, 7), cold(&log, 17), log.search_time(8, END));
    log.advance_start(Offset(10));
    log.begin_retention(0, END).unwrap().run().unwrap();
    log.delete().unwrap();
    assert_eq!(headers(&early.run().unwrap().unwrap()).len(), 3);
    assert_eq!(headers(&late.run().unwrap().unwrap())[0].base_offset, Offset(17));
    assert_eq!(search.run().unwrap().unwrap().offset, Offset(8));
}

#[test]
fn reads_that_a_truncation_overtook_say_so() {
    let (_fixture, mut log) = Fixture::checkpointed(25);
    let (read, search) = (cold(&log, 7), log.search_time(8, END));
    log.truncate(Offset(8)).unwrap();
    assert!(read.run().unwrap().is_none());
    assert!(matches!(search.run(), Err(ReadError::Truncated(_))));
}

#[test]
fn slices_flag_zstd() {
    let (_fixture, mut log) = Fixture::checkpointed(10);
    let zstd = batch(Compression::Zstd, &[0], 10).finish_checked().unwrap();
    log.append(&zstd, LeaderEpoch(0), 0).unwrap();
    let flag =
        |from| resolve(log.locate(Offset(from), END, 1, true).unwrap()).unwrap().may_have_zstd;
    assert_eq!((flag(9), flag(10)), (false, true));
}

#[test]
fn reader_sees_every_batch_while_appends_and_checkpoints_go_on() {
    const BATCHES: i64 = 6000;
    let (_fixture, log) = Fixture::new(Config { segment_bytes: 200_000, ..small() });
    let log = Mutex::new(log);
    let lock = || log.lock().unwrap();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for _ in 0..BATCHES / 500 {
                fill(&mut lock(), 250);
                let job = lock().begin_checkpoint("".into());
                let running = scope.spawn(|| job.run());
                (0..250).for_each(|_| fill(&mut lock(), 1));
                let result = running.join().unwrap();
                lock().finish_checkpoint(result).unwrap();
            }
        });
        let mut from = Offset(0);
        while !writer.is_finished() || from < lock().end_offset() {
            let located = lock().locate(from, END, 700, true).unwrap();
            let Some(slice) = resolve(located) else {
                thread::yield_now();
                continue;
            };
            assert_eq!(headers(&slice)[0].base_offset, from);
            from = slice.next;
        }
        assert_eq!(from.0, BATCHES);
    });
}
