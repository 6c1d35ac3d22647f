//! The first line in each direction on a session's socket. These stay the same in every release, so
//! that any release can stop a session, and can say why it cannot do more.

use std::io;
use std::time::Duration;

use posse_core::time_limit::timeout_awake;
use posse_protocol::{Connection, socket};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::Address;

const MAX_LINE_BYTES: usize = 1024;
/// A process that takes longer has been stopped, as by Ctrl-Z, or waits for a locked store.
const PATIENCE: Duration = Duration::from_secs(10);

/// Why a client has come.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A person watches the session.
    Attach,
    /// A command makes a request or two.
    Ask,
    /// The process is to end as it does at SIGTERM. The socket stays open until it has.
    Stop,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    version: String,
    token: String,
    purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
struct Welcome {
    version: String,
}

/// Connects to a session as a client of the protocol.
pub async fn connect(address: &Address, purpose: Purpose) -> Result<Connection, String> {
    let stream = greet(address, purpose).await?;
    in_time(address, socket::connect(stream)).await
}

/// The client's side of the greeting.
pub async fn greet(address: &Address, purpose: Purpose) -> Result<UnixStream, String> {
    let hello =
        Hello { version: socket::VERSION.to_owned(), token: address.token.clone(), purpose };
    let greeting = async {
        let mut stream = address.connect().await?;
        write_line(&mut stream, &hello).await?;
        let Welcome { version } = read_line(&mut stream).await?;
        Ok((stream, version))
    };
    let (stream, version) = in_time(address, greeting).await?;
    if version != hello.version && purpose != Purpose::Stop {
        return Err(format!(
            "the session {id} runs posse {version}, and this is {}. Use that version, or `posse stop {id}` and resume it",
            hello.version,
            id = address.session
        ));
    }
    Ok(stream)
}

async fn in_time<T>(
    address: &Address,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T, String> {
    let id = &address.session;
    match timeout_awake(PATIENCE, work).await {
        Ok(done) => done.map_err(|error| format!("cannot reach the session {id}: {error}")),
        Err(_) => Err(format!("the session {id} does not answer; Ctrl-Z may have stopped it")),
    }
}

/// The session's side. Returns the purpose of a client that is to be served.
pub(super) async fn welcome(stream: &mut UnixStream, token: &str) -> io::Result<Purpose> {
    if stream.peer_cred()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::Error::other("it is another user's"));
    }
    let hello: Hello =
        timeout_awake(PATIENCE, read_line(stream)).await.map_err(io::Error::other)??;
    if hello.token != token {
        return Err(io::Error::other("its token is wrong"));
    }
    write_line(stream, &Welcome { version: socket::VERSION.to_owned() }).await?;
    if hello.version != socket::VERSION && hello.purpose != Purpose::Stop {
        return Err(io::Error::other("it is of another version"));
    }
    Ok(hello.purpose)
}

async fn write_line(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    stream.write_all(line.as_bytes()).await
}

/// This reads byte by byte, so that it takes nothing of what follows the line.
async fn read_line<T: DeserializeOwned>(stream: &mut UnixStream) -> io::Result<T> {
    let mut line = Vec::new();
    while line.len() < MAX_LINE_BYTES && line.last() != Some(&b'\n') {
        line.push(stream.read_u8().await?);
    }
    Ok(serde_json::from_slice(&line)?)
}
