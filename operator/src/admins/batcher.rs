//! Turns calls made at about the same time into one request.

use tokio::sync::{mpsc, oneshot};

const BATCH_ITEMS_MAX: usize = 256;

/// Sends a lone item at once, and together whatever arrives while a request is under way.
pub(super) struct Batcher<Item, Answer, Error> {
    queue: mpsc::Sender<(Item, oneshot::Sender<Result<Answer, Error>>)>,
}

impl<Item, Answer, Error> Batcher<Item, Answer, Error>
where
    Item: Send + 'static,
    Answer: Send + 'static,
    Error: Clone + Send + 'static,
{
    /// `request` gives one answer for each item, in their order.
    pub(super) fn new<F>(request: impl Fn(Vec<Item>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Result<Answer, Error>>, Error>> + Send,
    {
        let (queue, mut waiting) = mpsc::channel(BATCH_ITEMS_MAX);
        let batcher = Self { queue };
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, BATCH_ITEMS_MAX).await > 0 {
                let (items, callers): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                let answers = request(items).await;
                let answers = answers
                    .unwrap_or_else(|error| callers.iter().map(|_| Err(error.clone())).collect());
                for (caller, answer) in callers.into_iter().zip(answers) {
                    let _ = caller.send(answer);
                }
            }
        });
        batcher
    }

    pub(super) async fn call(&self, item: Item) -> Result<Answer, Error> {
        let (caller, answer) = oneshot::channel();
        let _ = self.queue.send((item, caller)).await;
        answer.await.expect("the task outlives its queue, and answers every item")
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn simultaneous_calls_share_a_request_and_get_their_own_answers() {
        let batcher = Batcher::<_, _, ()>::new(async |items: Vec<u32>| {
            Ok(items.iter().map(|&item| Ok((item, items.len()))).collect())
        });
        let answers = join_all((0..3).map(|item| batcher.call(item))).await;
        assert_eq!(answers, [Ok((0, 3)), Ok((1, 3)), Ok((2, 3))]);
    }

    #[tokio::test]
    async fn a_failed_request_fails_each_of_its_callers() {
        let batcher = Batcher::<u32, (), _>::new(async |_| Err("down"));
        assert_eq!(join_all((0..2).map(|item| batcher.call(item))).await, [Err("down"); 2]);
    }
}
