//! Carries requests to a session, and matches each response to its request by id.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::error::Error;
use crate::requests::{Request, Response};

/// Tells a request from the others on its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId(u64);

/// A message from a client.
#[derive(Serialize, Deserialize)]
pub enum ToSession {
    /// The session must respond to this, with the same id.
    Request(RequestId, Request),
    /// The client no longer waits for this request, so a wait or a command of its own should end.
    Cancel(RequestId),
}

/// The requests that have had no response.
#[derive(Default)]
struct Outstanding {
    sent: u64,
    callers: HashMap<RequestId, oneshot::Sender<Result<Response, Error>>>,
}

/// Makes the two ends of a connection's requests.
pub fn channel() -> (Client, SessionEnd) {
    let (to_session, from_client) = mpsc::unbounded_channel();
    let outstanding = Arc::new(Mutex::new(Outstanding::default()));
    let client = Client { to_session, outstanding: outstanding.clone() };
    (client, SessionEnd { from_client, outstanding })
}

/// Sends requests to a session. Any number may be under way, and dropping a future cancels its own.
#[derive(Clone)]
pub struct Client {
    to_session: mpsc::UnboundedSender<ToSession>,
    outstanding: Arc<Mutex<Outstanding>>,
}

impl Client {
    pub(crate) async fn send(&self, request: Request) -> Result<Response, Error> {
        let (respond, response) = oneshot::channel();
        let id = {
            let mut outstanding = self.outstanding.lock();
            outstanding.sent += 1;
            let id = RequestId(outstanding.sent);
            outstanding.callers.insert(id, respond);
            id
        };
        let _cancel = CancelOnDrop { client: self, id };
        self.to_session.send(ToSession::Request(id, request)).or(Err(Error::Closed))?;
        response.await.unwrap_or(Err(Error::Closed))
    }
}

struct CancelOnDrop<'a> {
    client: &'a Client,
    id: RequestId,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let was_outstanding = self.client.outstanding.lock().callers.remove(&self.id).is_some();
        if was_outstanding {
            // A session that has ended has nothing left to cancel.
            let _ = self.client.to_session.send(ToSession::Cancel(self.id));
        }
    }
}

/// The session's side of a client's requests. Dropping it fails all that have had no response.
pub struct SessionEnd {
    from_client: mpsc::UnboundedReceiver<ToSession>,
    outstanding: Arc<Mutex<Outstanding>>,
}

impl SessionEnd {
    /// The client's next message, or `None` once every clone of the [`Client`] is gone.
    pub async fn next(&mut self) -> Option<ToSession> {
        self.from_client.recv().await
    }

    /// Responds to a request, unless it has been cancelled.
    pub fn respond(&self, id: RequestId, response: Result<Response, Error>) {
        let caller = self.outstanding.lock().callers.remove(&id);
        if let Some(caller) = caller {
            // The caller may have left at this very moment.
            let _ = caller.send(response);
        }
    }
}

impl Drop for SessionEnd {
    fn drop(&mut self) {
        // Closing first means that no request can be left waiting after the others have failed.
        self.from_client.close();
        self.outstanding.lock().callers.clear();
    }
}
