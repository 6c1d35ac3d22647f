//! The session's side of the protocol in `posse_protocol`.

mod requests;
mod snapshot;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use posse_core::{ControlError, async_trait};
use posse_protocol::{Connection, SessionEnd, ToSession, Update, Updates};
use posse_registry::Follower;
use tokio::task::JoinSet;

use crate::error::Error;
use crate::handle::Posse;

impl Posse {
    /// Connects one of posse's own clients. Its requests are served by a task on the caller's
    /// runtime, which keeps the session open until the client is dropped.
    #[doc(hidden)]
    pub async fn connect(&self) -> Result<Connection, posse_protocol::Error> {
        let following = self.registry.follow(snapshot::describer(self));
        let (snapshot, follower) = following.await.map_err(Error::from)?;
        self.finish_interrupted_restore().await?;
        let (client, session_end) = posse_protocol::channel();
        tokio::spawn(serve(self.clone(), session_end));
        Ok(Connection { client, snapshot, updates: Box::new(FollowerUpdates(follower)) })
    }
}

/// Each request is a task of its own, so one that waits holds up no other.
async fn serve(posse: Posse, mut client: SessionEnd) {
    let mut tasks = JoinSet::new();
    let mut running = HashMap::new();
    loop {
        tokio::select! {
            biased;
            Some(finished) = tasks.join_next() => {
                // The only other ending is a cancelled request, which gets no response.
                if let Ok((id, response)) = finished {
                    running.remove(&id);
                    client.respond(id, response);
                }
            }
            message = client.next() => match message {
                Some(ToSession::Request(id, request)) => {
                    let work = requests::carry_out(posse.clone(), request);
                    running.insert(id, tasks.spawn(async move { (id, or_crashed(work).await) }));
                }
                Some(ToSession::Cancel(id)) => {
                    if let Some(task) = running.remove(&id) {
                        task.abort();
                    }
                }
                None => return,
            },
        }
    }
}

async fn or_crashed<T>(
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, posse_protocol::Error> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(done) => Ok(done?),
        Err(_) => Err(posse_protocol::Error::Failed("posse crashed in that request".to_owned())),
    }
}

#[doc(hidden)]
impl From<Error> for posse_protocol::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Model(cause) => Self::NoModel(cause),
            Error::Blocked(cause) => Self::Blocked(cause),
            Error::Control(ControlError::Suspended(cause)) => Self::Suspended(cause),
            Error::Control(ControlError::Closed) => Self::Closed,
            Error::Config(_) | Error::Store(_) | Error::Control(_) => {
                Self::Failed(error.to_string())
            }
        }
    }
}

struct FollowerUpdates(Follower);

#[async_trait]
impl Updates for FollowerUpdates {
    async fn next(&mut self) -> Option<Update> {
        self.0.next().await.map(translate)
    }

    fn try_next(&mut self) -> Option<Update> {
        self.0.try_next().map(translate)
    }

    fn is_catching_up(&self) -> bool {
        self.0.is_catching_up()
    }
}

fn translate(update: posse_registry::Update) -> Update {
    match update {
        posse_registry::Update::Event(event) => Update::Event(event),
        posse_registry::Update::Asked(question) => Update::Asked(snapshot::question(&question)),
        posse_registry::Update::QuestionClosed(id) => Update::QuestionClosed(id),
        posse_registry::Update::Setup(stored) => Update::Setup(snapshot::setup(&stored)),
    }
}
