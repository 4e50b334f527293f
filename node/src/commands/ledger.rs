//! Keeps the line of each record that `produce` has sent, until its outcome is known.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use millrace_client::producer::{Delivery, SendError};
use parking_lot::Mutex;

const RANGES_SHOWN_MAX: usize = 20;
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Ledger {
    pending: VecDeque<(u64, Delivery)>,
    pub(super) written: u64,
    pub(super) failed: u64,
    /// The lines that have failed.
    ranges: Vec<RangeInclusive<u64>>,
    last_line: u64,
    first_failure: Option<SendError>,
}

impl Ledger {
    pub(super) fn add(&mut self, line: u64, delivery: Delivery) {
        self.pending.push_back((line, delivery));
    }

    pub(super) fn settle(&mut self) {
        while let Some((line, outcome)) =
            self.pending.front_mut().and_then(|(line, it)| Some((*line, it.peek()?)))
        {
            self.pending.pop_front();
            let before = std::mem::replace(&mut self.last_line, line);
            let Err(error) = outcome else {
                self.written += 1;
                continue;
            };
            self.failed += 1;
            self.first_failure.get_or_insert(error);
            match self.ranges.last_mut().filter(|it| *it.end() == before) {
                Some(range) => *range = *range.start()..=line,
                None => self.ranges.push(line..=line),
            }
        }
    }

    /// Says which lines have failed, and why the first did.
    pub(super) fn failure(&self) -> Option<anyhow::Error> {
        let Self { written, failed, last_line, .. } = self;
        let name = |it: &RangeInclusive<u64>| match (it.start(), it.end()) {
            (first, last) if first == last => format!("line {first}"),
            (first, last) => format!("lines {first} to {last}"),
        };
        let mut lines: Vec<_> = self.ranges.iter().take(RANGES_SHOWN_MAX).map(name).collect();
        lines.extend((self.ranges.len() > lines.len()).then(|| "and more".into()));
        Some(anyhow::Error::new(self.first_failure.clone()?).context(format!(
            "up to line {last_line}, {written} records were written and {failed} failed: {}",
            lines.join(", ")
        )))
    }

    /// Warns of a failure while the command waits for its input.
    pub(super) async fn watch(ledger: Arc<Mutex<Self>>) {
        while ledger.lock().failed == 0 {
            tokio::time::sleep(WATCH_INTERVAL).await;
            ledger.lock().settle();
        }
        if let Some(error) = ledger.lock().failure() {
            eprintln!("millrace: no more input will be sent: {error:#}");
        }
    }
}
