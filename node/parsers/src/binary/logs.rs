//! The files of a data directory. With any one replaced, a log is refused, or can be read to its end.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use millrace_log::{Config, DataDir, Located, Log, LogName};
use millrace_wire::batch::{BatchBuilder, Compression};
use millrace_wire::{BrokerId, LeaderEpoch, Offset, Uuid};
use tempfile::TempDir;

use crate::{Parser, choose, chosen};

/// The file to replace, and its contents.
pub(super) const FILES: Parser = Parser {
    name: "log-files",
    samples: || INTACT.iter().enumerate().map(|(index, (_, bytes))| chosen(index, bytes)).collect(),
    check: |input| {
        let Some(((replaced, _), contents)) = choose(&INTACT, input) else { return false };
        let folder = temporary();
        fs::create_dir(folder.path().join("t-0")).unwrap();
        for (path, intact) in INTACT.iter() {
            let bytes = if path == replaced { contents } else { intact };
            fs::write(folder.path().join(path), bytes).unwrap();
        }
        let Ok(directory) = DataDir::open(folder.path(), BrokerId(1), 4) else { return false };
        let Ok((log, _)) = directory.open_log(&name(), config(), false) else { return false };
        read(&log).is_some()
    },
};

/// Segments on both sides of a checkpoint, with the paths inside the directory.
static INTACT: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let folder = temporary();
    let mut log = DataDir::open(folder.path(), BrokerId(1), 4).unwrap().new_log(name(), config());
    for (time, codec) in (0..12).zip(Compression::ALL.into_iter().cycle()) {
        let mut batch = BatchBuilder::new(codec);
        (0..2).for_each(|_| batch.push(time, None, Some(b"value"), &[]));
        log.append(&batch.finish_checked().unwrap(), LeaderEpoch(1), 0).unwrap();
        if time == 6 {
            let outcome = log.begin_checkpoint("state".into()).run();
            log.finish_checkpoint(outcome).unwrap();
        }
    }
    let listed = |path: &Path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let paths = listed(folder.path()).chain(listed(log.path())).filter(|path| path.is_file());
    let file = |path: PathBuf| {
        (path.strip_prefix(folder.path()).unwrap().to_owned(), fs::read(&path).unwrap())
    };
    let mut files = Vec::from_iter(paths.map(file));
    files.sort();
    files
});

/// In memory where that can be had, since opening a log syncs it.
fn temporary() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}

fn name() -> LogName {
    LogName { topic: "t".into(), partition: 0, topic_id: Uuid::from_random(7) }
}

fn config() -> Config {
    Config { segment_bytes: 520, index_interval_bytes: 100, ..Config::default() }
}

fn read(log: &Log) -> Option<()> {
    let (mut from, end) = (log.start_offset(), Offset(i64::MAX));
    let searched = log.search_time(3, end).run().and(log.search_max_timestamp(end).run());
    let replayed = log.replay().and_then(|replay| replay.for_each(|_, _| {}));
    loop {
        let slice = match log.locate(from, end, 1, true).ok()? {
            Located::Empty => None,
            Located::Ready(slice) => Some(slice),
            Located::Cold(read) => read.run().ok()?,
        };
        let Some(slice) = slice else { return searched.and(replayed).ok().map(drop) };
        assert!(slice.next > from, "a consumer would never get past {from}");
        from = slice.next;
    }
}
