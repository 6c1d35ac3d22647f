//! Carries a [`Connection`] over a Unix socket, as one line of JSON for each message.

use std::collections::HashMap;
use std::io;

use posse_core::{AgentId, Event, EventKind, async_trait};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::channel::{RequestId, SessionEnd, ToSession, channel};
use crate::{Connection, Error, Request, Response, Snapshot, Update, Updates};

/// Both ends must have the same. The number after the release's changes with the messages.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");

/// Requests get their turn after this many updates.
const UPDATES_AT_ONCE: usize = 256;

#[derive(Serialize, Deserialize)]
enum FromSession {
    Snapshot(Box<Snapshot>),
    Update(Box<Update>),
    Response(RequestId, Box<Result<Response, Error>>),
}

/// Serves `connection` to the process at the other end of `stream`, until either is gone. A request
/// for which `objection` gives a cause fails with that.
///
/// A client that does not read holds up only this future, and later catches up from the journal.
///
/// # Errors
///
/// Fails if the socket does, or if a message is malformed.
pub async fn serve(
    stream: UnixStream,
    connection: Connection,
    objection: impl Fn(&Request) -> Option<&'static str>,
) -> io::Result<()> {
    let Connection { client, snapshot, mut updates } = connection;
    let (reader, writer) = stream.into_split();
    let mut lines = BufReader::new(reader).lines();
    let mut writer = BufWriter::new(writer);
    let mut tasks = JoinSet::new();
    let mut running = HashMap::new();
    write(&mut writer, &FromSession::Snapshot(snapshot.into())).await?;
    loop {
        writer.flush().await?;
        tokio::select! {
            update = updates.next() => {
                let Some(update) = update else { return Ok(()) };
                write(&mut writer, &FromSession::Update(update.into())).await?;
                write_ready(&mut writer, &mut *updates).await?;
            }
            // A request that was cancelled gets no response.
            Some(finished) = tasks.join_next() => if let Ok((id, response)) = finished {
                running.remove(&id);
                write_ready(&mut writer, &mut *updates).await?;
                write(&mut writer, &FromSession::Response(id, Box::new(response))).await?;
            },
            message = read(&mut lines) => match message? {
                Some(ToSession::Request(id, request)) => {
                    let client = client.clone();
                    let objection = objection(&request);
                    let work = async move {
                        match objection {
                            Some(cause) => (id, Err(Error::Failed(cause.to_owned()))),
                            None => (id, client.send(request).await),
                        }
                    };
                    running.insert(id, tasks.spawn(work));
                }
                Some(ToSession::Cancel(id)) => {
                    if let Some(task) = running.remove(&id) {
                        task.abort();
                    }
                }
                None => return Ok(()),
            },
        }
    }
}

async fn write_ready(
    writer: &mut (impl AsyncWrite + Unpin),
    updates: &mut dyn Updates,
) -> io::Result<()> {
    for _ in 0..UPDATES_AT_ONCE {
        let Some(update) = updates.try_next() else { break };
        write(writer, &FromSession::Update(update.into())).await?;
    }
    Ok(())
}

/// Connects to the session that [`serve`] serves at the other end of `stream`.
///
/// # Errors
///
/// Fails if the session ends first, or sends something else than a snapshot.
pub async fn connect(stream: UnixStream) -> io::Result<Connection> {
    let (reader, writer) = stream.into_split();
    let mut lines = BufReader::new(reader).lines();
    let Some(FromSession::Snapshot(snapshot)) = read(&mut lines).await? else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    let (client, session_end) = channel();
    // This has no bound, because a response may wait behind updates that nobody takes yet. A client
    // that is held up has its whole thread held up, and so reads nothing more.
    let (update_sender, updates) = mpsc::unbounded_channel();
    tokio::spawn(relay(lines, writer, session_end, update_sender));
    Ok(Connection { client, snapshot: *snapshot, updates: Box::new(RemoteUpdates(updates)) })
}

/// When this ends, the updates end and every request fails as closed.
async fn relay(
    mut lines: Lines<BufReader<OwnedReadHalf>>,
    mut writer: impl AsyncWrite + Unpin + Send + 'static,
    mut session_end: SessionEnd,
    updates: mpsc::UnboundedSender<Update>,
) {
    // Writing has a task of its own. Otherwise both ends could wait for the other to read.
    let (outgoing, mut to_write) = mpsc::unbounded_channel::<ToSession>();
    tokio::spawn(async move {
        while let Some(message) = to_write.recv().await
            && write(&mut writer, &message).await.is_ok()
        {}
    });
    loop {
        tokio::select! {
            message = session_end.next() => match message {
                Some(message) => drop(outgoing.send(message)),
                None => return,
            },
            message = read(&mut lines) => match message {
                // A client that only makes requests has dropped its updates.
                Ok(Some(FromSession::Update(update))) => drop(updates.send(*update)),
                Ok(Some(FromSession::Response(id, response))) => session_end.respond(id, *response),
                Ok(Some(FromSession::Snapshot(_)) | None) => return,
                Err(error) => {
                    let message = format!("the connection to the session broke: {error}");
                    let warning = Event::new(AgentId::MAIN, EventKind::Warning { message });
                    return drop(updates.send(Update::Event(warning)));
                }
            },
        }
    }
}

async fn write(writer: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    writer.write_all(&line).await
}

/// Dropping the future loses nothing.
async fn read<T: DeserializeOwned>(
    lines: &mut Lines<BufReader<OwnedReadHalf>>,
) -> io::Result<Option<T>> {
    let Some(line) = lines.next_line().await? else { return Ok(None) };
    Ok(Some(serde_json::from_str(&line)?))
}

struct RemoteUpdates(mpsc::UnboundedReceiver<Update>);

#[async_trait]
impl Updates for RemoteUpdates {
    async fn next(&mut self) -> Option<Update> {
        self.0.recv().await
    }

    fn try_next(&mut self) -> Option<Update> {
        self.0.try_recv().ok()
    }

    fn is_catching_up(&self) -> bool {
        false
    }
}
