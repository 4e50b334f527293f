//! Tells a reader which of its partitions have changed, so that it need not look at the others.

use crate::queue::Queue;

/// A partition that is read with a watch reports its next change to it, once, under the number
/// that the reader chose.
#[derive(Default)]
pub struct Watch(pub(crate) Queue<usize>);

impl Watch {
    /// Resolves once `take` has something to return.
    pub async fn changed(&self) {
        self.0.filled().await;
    }

    pub fn take(&self) -> Vec<usize> {
        self.0.take()
    }
}
