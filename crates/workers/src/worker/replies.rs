//! The replies to the requests that a worker has been delivered, by their ids.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::Message;
use crate::messages::Failure;

/// How long an id is remembered after its request has been carried out.
const MEMORY: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Replies(Mutex<HashMap<String, Entry>>);

#[derive(Default)]
struct Entry {
    reply: Arc<OnceCell<Message>>,
    finished: Option<Instant>,
}

impl Replies {
    /// Awaits `work` if `id` is new. Otherwise this waits for the reply of its first delivery.
    pub async fn once(&self, id: &str, work: impl Future<Output = Message>) -> Message {
        let cell = self.0.lock().entry(id.to_owned()).or_default().reply.clone();
        let reply = cell.get_or_init(|| work).await.clone();
        if let Some(entry) = self.0.lock().get_mut(id) {
            entry.finished = Some(Instant::now());
        }
        reply
    }

    /// Temporal has the reply now, so only the id is kept. A server that loses its data may ask again.
    pub fn note_delivered(&self, id: &str) {
        if let Some(entry) = self.0.lock().get_mut(id) {
            entry.reply = Arc::new(Message::of_failure(&Failure::Lost).into());
        }
    }

    pub fn forget_old(&self) {
        self.0.lock().retain(|_, entry| entry.finished.is_none_or(|time| time.elapsed() < MEMORY));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_is_carried_out_once_however_often_it_is_delivered() {
        let replies = Replies::default();
        let reply = async |text: &str| {
            tokio::task::yield_now().await;
            Message { json: text.into(), attachment: Vec::new() }
        };
        let (first, during) =
            tokio::join!(biased; replies.once("a", reply("1")), replies.once("a", reply("2")));
        let after = replies.once("a", reply("3")).await;
        assert_eq!([first.json, during.json, after.json], [b"1"; 3]);
        replies.note_delivered("a");
        let late = replies.once("a", reply("4")).await.into_reply::<()>();
        assert!(matches!(late, Err(Failure::Lost)));
    }
}
