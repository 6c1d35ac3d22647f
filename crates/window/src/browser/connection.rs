//! Calls and events of the DevTools protocol, over the browser's pipe.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use posse_process::{Peer, parse_message};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

type Answer = Result<Value, String>;

/// Dropping it hangs up.
pub(super) struct Connection {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    calls: Shared,
    reader: AbortHandle,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Calls>>);

#[derive(Default)]
struct Calls {
    made: u64,
    open: HashMap<u64, oneshot::Sender<Answer>>,
    /// Why there will be no more answers.
    closed: Option<String>,
}

/// An event, or with an `id` the answer to a call.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Message {
    id: Option<u64>,
    result: Value,
    error: Value,
    pub method: String,
    pub params: Value,
    pub session_id: String,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Calls> {
        self.0.lock()
    }

    fn fail_all(&self, cause: &str) {
        self.lock().open.drain().for_each(|(_, answer)| drop(answer.send(Err(cause.to_owned()))));
    }

    fn close(&self, cause: &str) {
        self.lock().closed.get_or_insert_with(|| cause.to_owned());
        self.fail_all(cause);
    }
}

impl Connection {
    pub fn new(peer: Peer, hear: impl Fn(Message) + Send + 'static) -> Self {
        let (Peer { outgoing, mut incoming, last_words }, calls) = (peer, Shared::default());
        let theirs = calls.clone();
        let reader = tokio::spawn(async move {
            let mut has_spoken = false;
            while let Some(message) = incoming.recv().await {
                has_spoken = true;
                match message.map(|bytes| parse_message(&bytes)) {
                    Ok(Some(Message { id: Some(id), result, error, .. })) => {
                        let outcome = error["message"]
                            .as_str()
                            .map_or(Ok(result), |cause| Err(cause.to_owned()));
                        drop(theirs.lock().open.remove(&id).map(|answer| answer.send(outcome)));
                    }
                    Ok(event) => event.into_iter().for_each(&hear),
                    Err(too_long) => theirs.fail_all(&too_long.to_string()),
                }
            }
            theirs.close(&if has_spoken {
                "the browser has crashed or was closed".to_owned()
            } else {
                last_words.after("it ended at once")
            });
        });
        Self { outgoing, calls, reader: reader.abort_handle() }
    }

    /// Sends a call whose answer does not matter. `session` is a page's.
    pub fn tell(&self, session: Option<&str>, method: &str, params: Value) {
        self.send(session, method, params, None);
    }

    /// The call is sent before this returns.
    pub fn call(
        &self,
        session: Option<&str>,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Answer> + use<> {
        let (answer, answered) = oneshot::channel();
        self.send(session, method, params, Some(answer));
        async { answered.await.unwrap_or_else(|_| Err("the browser was closed".to_owned())) }
    }

    fn send(
        &self,
        session: Option<&str>,
        method: &str,
        params: Value,
        answer: Option<oneshot::Sender<Answer>>,
    ) {
        let mut calls = self.calls.lock();
        if let Some(cause) = &calls.closed {
            return drop(answer.map(|answer| answer.send(Err(cause.clone()))));
        }
        calls.made += 1;
        let id = calls.made;
        calls.open.retain(|_, answer| !answer.is_closed());
        calls.open.extend(answer.map(|answer| (id, answer)));
        let mut message = json!({"id": id, "method": method, "params": params});
        session.into_iter().for_each(|session| message["sessionId"] = session.into());
        let _ = self.outgoing.send(message.to_string().into_bytes());
    }

    pub fn closed(&self) -> Option<String> {
        self.calls.lock().closed.clone()
    }

    pub fn close(&self, cause: &str) {
        self.reader.abort();
        self.calls.close(cause);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
