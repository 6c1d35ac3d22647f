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

/// The pipe to a browser. Dropping this value closes the pipe.
pub(super) struct Connection {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    calls: Shared,
    reader: AbortHandle,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Calls>>);

#[derive(Default)]
struct Calls {
    last_id: u64,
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
        for (_, answer) in self.lock().open.drain() {
            let _ = answer.send(Err(cause.to_owned()));
        }
    }

    fn close(&self, cause: &str) {
        self.lock().closed.get_or_insert_with(|| cause.to_owned());
        self.fail_all(cause);
    }
}

impl Connection {
    pub fn new(peer: Peer, handle_event: impl Fn(Message) + Send + 'static) -> Self {
        let Peer { outgoing, mut incoming, last_words } = peer;
        let calls = Shared::default();
        let reader_calls = calls.clone();
        let reader = tokio::spawn(async move {
            let mut has_sent_anything = false;
            while let Some(message) = incoming.recv().await {
                has_sent_anything = true;
                match message.map(|bytes| parse_message(&bytes)) {
                    Ok(Some(Message { id: Some(id), result, error, .. })) => {
                        let outcome = match error["message"].as_str() {
                            Some(cause) => Err(cause.to_owned()),
                            None => Ok(result),
                        };
                        if let Some(answer) = reader_calls.lock().open.remove(&id) {
                            let _ = answer.send(outcome);
                        }
                    }
                    Ok(Some(event)) => handle_event(event),
                    Ok(None) => tracing::debug!("a message from the browser could not be parsed"),
                    Err(too_long) => reader_calls.fail_all(&too_long.to_string()),
                }
            }
            reader_calls.close(&if has_sent_anything {
                "the browser has crashed or was closed".to_owned()
            } else {
                last_words.after("it ended at once")
            });
        });
        Self { outgoing, calls, reader: reader.abort_handle() }
    }

    /// Sends a call whose answer does not matter. It goes to the page that has this `session`, or
    /// without one to the browser itself.
    pub fn notify(&self, session: Option<&str>, method: &str, params: Value) {
        self.send(session, method, params, None);
    }

    /// Sends a call at once. The future that is returned only waits for the answer.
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
            if let Some(answer) = answer {
                let _ = answer.send(Err(cause.clone()));
            }
            return;
        }
        calls.last_id += 1;
        let id = calls.last_id;
        calls.open.retain(|_, answer| !answer.is_closed());
        if let Some(answer) = answer {
            calls.open.insert(id, answer);
        }
        let mut message = json!({"id": id, "method": method, "params": params});
        if let Some(session) = session {
            message["sessionId"] = session.into();
        }
        // If the browser has ended, the reader fails this call with the cause.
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
