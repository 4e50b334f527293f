//! Writes lines as they come, and syncs them when asked.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use millrace_connect::connector::{Failure, Positions, Rejection, SinkRecord, SinkTask};
use millrace_connect::{Access, Roots};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

/// After this, lines are appended without the lock.
const LOCK_WAIT_MAX: Duration = Duration::from_secs(1);

fn append_lines(text: &mut Vec<u8>, records: &[SinkRecord]) {
    for value in records.iter().map(|it| &it.record.value.value) {
        match value.as_str() {
            Some(line) => text.extend_from_slice(line.as_bytes()),
            None => write!(text, "{value}").expect("a vector takes every write"),
        }
        text.push(b'\n');
    }
}

async fn aside(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    spawn_blocking(work).await?
}

pub(super) struct Appender {
    path: String,
    file: Arc<File>,
    /// The folder, until the file's entry in it is synced.
    folder: Option<PathBuf>,
    is_synced: bool,
    text: Vec<u8>,
}

impl Appender {
    pub(super) fn open(roots: &Roots, path: &str) -> Result<Self, Failure> {
        let file = roots.open(path.as_ref(), Access::Append).map_err(Failure::fatal)?.into();
        let folder = roots.resolve(path.as_ref()).map_err(Failure::fatal)?.parent().map(Into::into);
        Ok(Self { path: path.into(), file, folder, is_synced: true, text: Vec::new() })
    }

    /// Tasks may share the file, and one's write in progress must not look torn to another.
    async fn lock(&self) -> bool {
        let deadline = Instant::now() + LOCK_WAIT_MAX;
        loop {
            match self.file.try_lock() {
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    sleep(Duration::from_millis(1)).await;
                }
                outcome => return outcome.is_ok(),
            }
        }
    }

    /// Whether the last line lacks its end, as when a writer was killed.
    fn is_torn(&self) -> bool {
        let mut last = [b'\n'];
        let place = self.file.metadata().ok().and_then(|it| it.len().checked_sub(1));
        place.is_some_and(|at| self.file.read_at(&mut last, at).is_ok()) && last != [b'\n']
    }
}

#[async_trait]
impl SinkTask for Appender {
    async fn put(&mut self, records: &[SinkRecord]) -> Result<Vec<Rejection>, Failure> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        self.text.clear();
        self.text.push(b'\n');
        append_lines(&mut self.text, records);
        self.is_synced = false;
        let is_locked = self.lock().await;
        let mut written = (&*self.file).write_all(&self.text[usize::from(!self.is_torn())..]);
        if is_locked {
            written = written.and(self.file.unlock());
        }
        written.map_err(|it| Failure::fatal(format!("cannot write to {}: {it}", self.path)))?;
        Ok(Vec::new())
    }

    async fn flush(&mut self, given: &Positions) -> Result<Positions, Failure> {
        if !self.is_synced {
            let (file, folder) = (self.file.clone(), self.folder.clone());
            let synced = aside(move || {
                file.sync_data()?;
                // A folder may allow writing and not reading, and some file systems sync none.
                if let Some(folder) = folder.and_then(|it| File::open(it).ok()) {
                    folder.sync_all().or_else(|error| match error.kind() {
                        io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => Ok(()),
                        _ => Err(error),
                    })?;
                }
                Ok(())
            });
            let failure = |it| Failure::fatal(format!("cannot sync {}: {it}", self.path));
            synced.await.map_err(failure)?;
            (self.is_synced, self.folder) = (true, None);
        }
        Ok(given.clone())
    }
}

pub(super) struct Printer;

#[async_trait]
impl SinkTask for Printer {
    async fn put(&mut self, records: &[SinkRecord]) -> Result<Vec<Rejection>, Failure> {
        let mut text = Vec::new();
        append_lines(&mut text, records);
        let printed = aside(move || {
            let mut out = io::stdout().lock();
            out.write_all(&text).and_then(|()| out.flush())
        });
        let failure = |it| Failure::fatal(format!("cannot write to the standard output: {it}"));
        printed.await.map(|()| Vec::new()).map_err(failure)
    }

    async fn flush(&mut self, given: &Positions) -> Result<Positions, Failure> {
        Ok(given.clone())
    }
}
