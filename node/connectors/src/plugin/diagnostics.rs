//! Logs a plugin's standard error, and keeps its last lines for the message of a failure.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use millrace_connect::connector::Context;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

/// A longer line is left out whole, since a cut could leave half a secret unmasked.
const LINE_BYTES_MAX: usize = 16 << 10;
const LOGGED_LINES_PER_SECOND_MAX: u32 = 100;
const KEPT_LINES_MAX: usize = 10;
const END_WAIT_MAX: Duration = Duration::from_secs(1);

type Kept = Arc<Mutex<VecDeque<String>>>;

pub(super) struct Diagnostics {
    kept: Kept,
    reader: JoinHandle<()>,
}

impl Diagnostics {
    pub(super) fn follow(errors: Receiver, plugin: &str, context: &Context) -> Self {
        let kept = Kept::default();
        let reader = tokio::spawn(read(errors, plugin.into(), context.clone(), kept.clone()));
        Self { kept, reader }
    }

    /// Of a process that has been killed. Each comes after a line break.
    pub(super) async fn last_lines(&mut self) -> String {
        if !self.reader.is_finished() {
            let _ = timeout(END_WAIT_MAX, &mut self.reader).await;
        }
        self.kept.lock().iter().map(|line| format!("\n{line:.500}")).collect()
    }
}

impl Drop for Diagnostics {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

async fn read(errors: Receiver, plugin: String, context: Context, kept: Kept) {
    let (mut errors, mut bytes) = (BufReader::new(errors), Vec::new());
    let (mut second, mut logged) = (Instant::now(), 0);
    let mut is_overlong = false;
    loop {
        bytes.clear();
        let mut limited = (&mut errors).take(LINE_BYTES_MAX as u64);
        let Ok(count @ 1..) = limited.read_until(b'\n', &mut bytes).await else { return };
        let is_cut = count == LINE_BYTES_MAX && !bytes.ends_with(b"\n");
        // A full pipe is always ready, and most lines come from the buffer.
        tokio::task::coop::consume_budget().await;
        let line = match std::mem::replace(&mut is_overlong, is_cut) {
            true => continue,
            false if is_cut => format!("(a line of more than {LINE_BYTES_MAX} bytes)"),
            false => context.hide(&String::from_utf8_lossy(&bytes)).trim_end().into(),
        };
        if second.elapsed() >= Duration::from_secs(1) {
            (second, logged) = (Instant::now(), 0);
        }
        let connector = context.name.as_str();
        match logged {
            ..LOGGED_LINES_PER_SECOND_MAX => tracing::info!(plugin, connector, "{line}"),
            LOGGED_LINES_PER_SECOND_MAX => {
                tracing::warn!(plugin, connector, "leaving out the rest of this second's lines");
            }
            _ => {}
        }
        logged = logged.saturating_add(1);
        let mut kept = kept.lock();
        if kept.len() == KEPT_LINES_MAX {
            kept.pop_front();
        }
        kept.push_back(line);
    }
}
