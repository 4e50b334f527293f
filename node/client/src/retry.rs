//! Asks again while a failure may pass.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::Error;

const PAUSE_MIN: Duration = Duration::from_millis(10);
const PAUSE_MAX: Duration = Duration::from_millis(500);

/// Pauses that grow, and that differ between clients.
#[derive(Default)]
pub(crate) struct Backoff(u32);

impl Backoff {
    pub(crate) async fn pause(&mut self) {
        let pause = PAUSE_MAX.min(PAUSE_MIN * (1 << self.0.min(10)));
        self.0 += 1;
        sleep(pause.mul_f32(0.8 + 0.4 * fastrand::f32())).await;
    }
}

/// Begins no attempt after `patience`, and then returns the last failure.
pub(crate) async fn retry<T, F: Future<Output = Result<T, Error>>>(
    patience: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T, Error> {
    let (start, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        match attempt().await {
            Err(error) if error.is_retriable() && start.elapsed() < patience => {
                backoff.pause().await
            }
            outcome => return outcome,
        }
    }
}
