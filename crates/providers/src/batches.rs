//! Reads a response's body in batches of the chunks that have already arrived.
//!
//! A fast stream has a chunk for each word, and the HTTP client hands over one chunk at a time. Waking
//! an agent's whole task for each would cost more than reading it, so a small task collects them.

use std::pin::pin;
use std::task::Poll;

use reqwest::Response;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const MAX_BATCH: usize = 32 << 10;

type Batch = reqwest::Result<Vec<u8>>;

/// Dropping this drops the response, which ends a request that is still under way.
pub(crate) struct Batches {
    receiver: mpsc::Receiver<Batch>,
    collector: JoinHandle<Option<()>>,
}

impl Batches {
    pub fn of(response: Response) -> Self {
        let (sender, receiver) = mpsc::channel(1);
        Self { receiver, collector: tokio::spawn(collect(response, sender)) }
    }

    /// Gives `None` at the end of the body.
    pub async fn next(&mut self) -> reqwest::Result<Option<Vec<u8>>> {
        self.receiver.recv().await.transpose()
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.collector.abort();
    }
}

async fn collect(mut response: Response, sender: mpsc::Sender<Batch>) -> Option<()> {
    let mut batch = Vec::new();
    loop {
        let next = match batch.len() {
            0 => Some(response.chunk().await),
            1..MAX_BATCH => if_ready(response.chunk()).await,
            _ => None,
        };
        if let Some(Ok(Some(chunk))) = &next {
            batch.extend_from_slice(chunk);
            continue;
        }
        if !batch.is_empty() {
            sender.send(Ok(std::mem::take(&mut batch))).await.ok()?;
        }
        match next {
            Some(Ok(_)) => return None,
            Some(Err(error)) => return sender.send(Err(error)).await.ok(),
            None => {}
        }
    }
}

/// The output of `future`, if it is ready once the other tasks have had a turn. The connection's task
/// needs that turn to hand over a chunk. tokio's `yield_now` would also ask the system for events.
async fn if_ready<T>(future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    let mut has_yielded = false;
    let polling = std::future::poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending if has_yielded => Poll::Ready(None),
        Poll::Pending => {
            has_yielded = true;
            context.waker().wake_by_ref();
            Poll::Pending
        }
    });
    polling.await
}
