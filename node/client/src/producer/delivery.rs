//! What became of a record. All the records of a batch share one outcome.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::SendError;

/// Where a record was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    pub partition: i32,
    /// `None` with `acks=0`.
    pub offset: Option<i64>,
    /// The broker's time, on a topic that uses that.
    pub append_time: Option<i64>,
}

pub(super) enum Fate {
    /// Of the first record.
    Written(Written),
    Failed(SendError),
    /// The records from this one on went into the second half.
    Split(i32, [Arc<Outcome>; 2]),
}

#[derive(Default)]
pub(super) struct Outcome {
    fate: OnceLock<Fate>,
    waiting: Mutex<Vec<Waker>>,
}

/// The right to decide on an outcome. Dropping it decides too, so no send is left open.
#[derive(Default)]
pub(super) struct Promise(pub(super) Arc<Outcome>);

impl Promise {
    pub(super) fn keep(&self, fate: Fate) {
        if self.0.fate.set(fate).is_ok() {
            let waiting = std::mem::take(&mut *self.0.waiting.lock());
            waiting.into_iter().for_each(Waker::wake);
        }
    }

    pub(super) fn delivery(&self, index: i32) -> Delivery {
        Delivery { outcome: self.0.clone(), index }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.keep(Fate::Failed(SendError::Closed));
    }
}

/// Resolves once the record is written or given up. Dropping it does not hold the record back.
pub struct Delivery {
    outcome: Arc<Outcome>,
    index: i32,
}

impl Delivery {
    /// The outcome, if there is one yet.
    pub fn peek(&mut self) -> Option<Result<Written, SendError>> {
        loop {
            (self.outcome, self.index) = match self.outcome.fate.get()? {
                Fate::Written(first) => {
                    let offset = first.offset.map(|offset| offset + i64::from(self.index));
                    return Some(Ok(Written { offset, ..*first }));
                }
                Fate::Failed(error) => return Some(Err(error.clone())),
                Fate::Split(at, [first, _]) if self.index < *at => (first.clone(), self.index),
                Fate::Split(at, [_, second]) => (second.clone(), self.index - at),
            };
        }
    }
}

impl Future for Delivery {
    type Output = Result<Written, SendError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            if let Some(outcome) = self.peek() {
                return Poll::Ready(outcome);
            }
            let mut waiting = self.outcome.waiting.lock();
            if self.outcome.fate.get().is_none() {
                if !waiting.last().is_some_and(|last| last.will_wake(context.waker())) {
                    waiting.push(context.waker().clone());
                }
                return Poll::Pending;
            }
        }
    }
}

impl std::fmt::Debug for Delivery {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}
