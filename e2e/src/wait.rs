//! Waits for conditions, so that no test depends on how long something takes.

use std::time::{Duration, Instant};

use anyhow::Result;

const DEADLINE: Duration = Duration::from_secs(120);
const POLL_PERIOD: Duration = Duration::from_millis(250);

/// Calls `check` until it succeeds. At the deadline, returns its last error.
pub fn until<T>(what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match check() {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() > DEADLINE => {
                return Err(error.context(format!("waited {DEADLINE:?} for {what}")));
            }
            Err(_) => std::thread::sleep(POLL_PERIOD),
        }
    }
}
