//! A log in a temporary directory, and short ways to drive and damage it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytes::Bytes;
use millrace_log::{Config, DataDir, Located, Log, LogName, RecoverError, Recovered, Slice};
use millrace_wire::batch::{BatchBuilder, BatchHeader, Compression, batches};
use millrace_wire::{BrokerId, LeaderEpoch, Offset, Uuid};
use tempfile::TempDir;

pub(crate) const NODE: BrokerId = BrokerId(1);
pub(crate) const END: Offset = Offset(i64::MAX);
/// The size of a batch that `fill` appends.
pub(crate) const BATCH_BYTES: u64 = 170;

pub(crate) fn name(topic: &str, partition: i32) -> LogName {
    LogName { topic: topic.into(), partition, topic_id: Uuid::from_random(7) }
}

/// Segments of ten batches from `fill`, with an index entry for every other one.
pub(crate) fn small() -> Config {
    Config {
        segment_bytes: 10 * BATCH_BYTES,
        index_interval_bytes: 200,
        retention_age: None,
        ..Config::default()
    }
}

pub(crate) fn batch(codec: Compression, timestamps: &[i64], value_bytes: usize) -> BatchBuilder {
    let mut builder = BatchBuilder::new(codec);
    for timestamp in timestamps {
        builder.push(*timestamp, None, Some(&vec![b'v'; value_bytes]), &[]);
    }
    builder
}

pub(crate) fn stored_at(offset: i64) -> Bytes {
    batch(Compression::None, &[offset], 100).at(Offset(offset), LeaderEpoch(0)).finish().unwrap()
}

/// Appends batches of one record, whose timestamp is its offset.
pub(crate) fn fill(log: &mut Log, count: usize) {
    for _ in 0..count {
        let batch = batch(Compression::None, &[log.end_offset().0], 100).finish_checked().unwrap();
        log.append(&batch, LeaderEpoch(0), 0).unwrap();
    }
}

pub(crate) fn checkpoint(log: &mut Log, state: &str) {
    let result = log.begin_checkpoint(state.to_owned().into()).run();
    log.finish_checkpoint(result).unwrap();
}

pub(crate) fn resolve(located: Located) -> Option<Slice> {
    match located {
        Located::Empty => None,
        Located::Ready(slice) => Some(slice),
        Located::Cold(read) => {
            let early = read.try_run();
            let slice = read.run().unwrap();
            let range = |slice: &Slice| (slice.range.position, slice.range.len, slice.next);
            assert!(
                early.is_none_or(|early| early.as_ref().map(range) == slice.as_ref().map(range))
            );
            slice
        }
    }
}

pub(crate) fn headers(slice: &Slice) -> Vec<BatchHeader> {
    let bytes = slice.range.read().unwrap();
    let mut all = batches(&bytes);
    let headers = all.by_ref().map(Result::unwrap).inspect(|batch| batch.verify().unwrap());
    let headers: Vec<_> = headers.map(|batch| batch.header).collect();
    assert!(all.rest().is_empty());
    assert_eq!(slice.next, headers.last().unwrap().next_offset());
    headers
}

/// The base offsets of all batches, read one at a time.
pub(crate) fn offsets(log: &Log) -> Vec<i64> {
    let (mut offsets, mut from) = (Vec::new(), log.start_offset());
    while let Some(slice) = resolve(log.locate(from, END, 1, true).unwrap()) {
        offsets.extend(headers(&slice).iter().map(|header| header.base_offset.0));
        from = slice.next;
    }
    offsets
}

/// The stored state, and the base offsets of the batches after it.
pub(crate) fn replay(log: &Log) -> (Option<String>, Vec<i64>) {
    let replay = log.replay().unwrap();
    let state = replay.state().map(|state| String::from_utf8_lossy(state).into_owned());
    let mut offsets = Vec::new();
    replay.for_each(|header, _| offsets.push(header.base_offset.0)).unwrap();
    (state, offsets)
}

pub(crate) struct Fixture {
    pub(crate) dir: DataDir,
    pub(crate) config: Config,
    _temporary: TempDir,
}

impl Fixture {
    pub(crate) fn new(config: Config) -> (Self, Log) {
        let temporary = TempDir::new().unwrap();
        let dir = DataDir::open(temporary.path(), NODE, 2).unwrap();
        let log = dir.new_log(name("t", 0), config);
        (Self { dir, config, _temporary: temporary }, log)
    }

    /// A log of `count` batches in small segments, checkpointed at its end.
    pub(crate) fn checkpointed(count: usize) -> (Self, Log) {
        let (fixture, mut log) = Self::new(small());
        fill(&mut log, count);
        checkpoint(&mut log, "full");
        (fixture, log)
    }

    pub(crate) fn reopen(&self, log: Log, clean: bool) -> Result<(Log, Recovered), RecoverError> {
        drop(log);
        self.dir.open_log(&name("t", 0), self.config, clean)
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.dir.path().join("t-0")
    }

    pub(crate) fn file(&self, offset: i64, extension: &str) -> PathBuf {
        self.folder().join(format!("{offset:020}.{extension}"))
    }

    /// The offsets in the names of the files with an extension, in order.
    pub(crate) fn files(&self, extension: &str) -> Vec<i64> {
        let paths = fs::read_dir(self.folder()).unwrap().map(|entry| entry.unwrap().path());
        let mut offsets: Vec<_> = paths
            .filter(|path| path.extension().is_some_and(|own| own == extension))
            .map(|path| path.file_stem().unwrap().to_str().unwrap().parse().unwrap())
            .collect();
        offsets.sort();
        offsets
    }
}

pub(crate) fn cut(path: PathBuf, len: u64) {
    File::options().write(true).open(path).unwrap().set_len(len).unwrap();
}

pub(crate) fn overwrite(path: PathBuf, position: u64, bytes: &[u8]) {
    File::options().write(true).open(path).unwrap().write_all_at(bytes, position).unwrap();
}
