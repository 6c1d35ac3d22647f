//! JSON-RPC, with one message on each line.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};

use crate::acp;

/// This has room for a few screenshots.
const MAX_MESSAGE_BYTES: u64 = 32 << 20;
/// Once this many messages wait for a slow editor, the sessions' updates wait in their journals.
const OUTBOX_MESSAGES: usize = 64;
/// The id of a request that is too long is looked for in this much of its start.
const HEAD_BYTES: usize = 256;

/// A message from the editor.
pub(crate) enum Incoming {
    /// A notification has no `id`.
    Call {
        id: Option<Value>,
        method: String,
        params: Value,
    },
    Response {
        id: Value,
        result: Option<Value>,
    },
    /// The message cannot be used. Its `id` is null if that is not known.
    Invalid {
        id: Value,
        error: acp::Error,
    },
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    result: Option<Value>,
}

/// Reads the next message, or gives `None` once the editor has gone.
pub(crate) async fn read(input: &mut (impl AsyncBufRead + Unpin)) -> Option<Incoming> {
    loop {
        let line = read_part(input).await?;
        if line.len() as u64 == MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
            while !read_part(input).await?.ends_with(b"\n") {}
            let error = with_cause(acp::Error::invalid_request(), "the message is over 32 MiB");
            return Some(Incoming::Invalid { id: id_at_start(&line), error });
        }
        if !line.trim_ascii().is_empty() {
            return Some(parse(&line));
        }
    }
}

async fn read_part(input: &mut (impl AsyncBufRead + Unpin)) -> Option<Vec<u8>> {
    let mut part = Vec::new();
    input
        .take(MAX_MESSAGE_BYTES)
        .read_until(b'\n', &mut part)
        .await
        .ok()
        .filter(|&read| read > 0)?;
    Some(part)
}

fn parse(line: &[u8]) -> Incoming {
    let invalid = |error, cause: &str| Incoming::Invalid {
        id: id_at_start(line),
        error: with_cause(error, cause),
    };
    if posse_core::text::has_too_many_values(line) {
        return invalid(acp::Error::invalid_request(), "the message has too many values");
    }
    match serde_json::from_slice(line) {
        Err(error) if !error.is_data() => invalid(acp::Error::parse_error(), &error.to_string()),
        Ok(Envelope { id, method: Some(method), params, .. }) => {
            Incoming::Call { id, method, params }
        }
        Ok(Envelope { id: Some(id), result, .. }) => Incoming::Response { id, result },
        _ => invalid(acp::Error::invalid_request(), "it is no request, notification or response"),
    }
}

/// The id that posse would answer `line` with, if any, so that a fuzzer needs no editor.
pub fn id_to_answer(line: &[u8]) -> Option<Value> {
    match parse(line) {
        Incoming::Call { id, .. } => id,
        Incoming::Invalid { id, .. } => Some(id),
        Incoming::Response { .. } => None,
    }
}

/// Clients write a request's id before its parameters. With it, the error ends that request.
fn id_at_start(line: &[u8]) -> Value {
    let head = String::from_utf8_lossy(&line[..line.len().min(HEAD_BYTES)]);
    let find = || {
        let (start, _) = head.split_once("\"params\"")?;
        let envelope: Envelope = serde_json::from_str(&format!("{start}\"params\":null}}")).ok()?;
        envelope.method.and(envelope.id)
    };
    find().unwrap_or_default()
}

/// Editors show an error's message, and few show its data.
pub(crate) fn with_cause(mut error: acp::Error, cause: impl ToString) -> acp::Error {
    error.message = posse_core::text::printable(&cause.to_string());
    error
}

pub(crate) fn parse_params<T: DeserializeOwned>(params: Value) -> Result<T, acp::Error> {
    let params = if params.is_null() { json!({}) } else { params };
    serde_path_to_error::deserialize(params).map_err(|error| {
        with_cause(
            acp::Error::invalid_params(),
            posse_core::text::one_line(&error.to_string(), 400),
        )
    })
}

/// Sends messages to the editor.
#[derive(Clone, Debug)]
pub(crate) struct Editor {
    outbox: mpsc::Sender<String>,
    requests: Arc<Mutex<Requests>>,
}

#[derive(Debug, Default)]
struct Requests {
    sent: u64,
    waiting: HashMap<u64, oneshot::Sender<Option<Value>>>,
}

/// Tells the editor that a request needs no answer any more, unless it has had one.
struct CancelOnDrop<'a>(&'a Editor, u64);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Self(editor, id) = self;
        if editor.requests.lock().waiting.remove(id).is_some() {
            let cancel = json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": id}});
            let _ = editor.outbox.try_send(cancel.to_string());
        }
    }
}

impl Editor {
    /// The future writes the messages. It ends when `output` fails, or when every clone is gone.
    pub fn new(mut output: impl AsyncWrite + Unpin) -> (Self, impl Future<Output = ()>) {
        let (outbox, mut queued) = mpsc::channel::<String>(OUTBOX_MESSAGES);
        let writing = async move {
            let mut batch = Vec::new();
            while queued.recv_many(&mut batch, OUTBOX_MESSAGES).await > 0 {
                let lines = std::mem::take(&mut batch).join("\n") + "\n";
                if output.write_all(lines.as_bytes()).await.is_err()
                    || output.flush().await.is_err()
                {
                    return;
                }
            }
        };
        (Self { outbox, requests: Arc::default() }, writing)
    }

    async fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // An editor that has gone away ends the server by itself.
        let _ = self.outbox.send(message.to_string()).await;
    }

    pub async fn respond(&self, id: Value, result: Result<Value, acp::Error>) {
        self.send(match result {
            Ok(result) => json!({"id": id, "result": result}),
            Err(error) => json!({"id": id, "error": error}),
        })
        .await;
    }

    pub async fn update(&self, session: &str, update: acp::SessionUpdate) {
        let params = acp::SessionNotification::new(session.to_owned(), update);
        self.send(json!({"method": "session/update", "params": to_json(params)})).await;
    }

    /// Gives `None` if the editor answers with an error, or with what is not a `T`.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Option<T> {
        let (sender, response) = oneshot::channel();
        let id = {
            let mut requests = self.requests.lock();
            requests.sent += 1;
            let id = requests.sent;
            requests.waiting.insert(id, sender);
            id
        };
        let _cancel = CancelOnDrop(self, id);
        self.send(json!({"id": id, "method": method, "params": to_json(params)})).await;
        serde_json::from_value(response.await.ok()??).ok()
    }

    pub fn take_response(&self, id: &Value, result: Option<Value>) {
        if let Some(caller) = id.as_u64().and_then(|id| self.requests.lock().waiting.remove(&id)) {
            let _ = caller.send(result);
        }
    }
}

/// Only a path that is not UTF-8 could fail here, and all paths are made from text.
pub(crate) fn to_json(value: impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}
