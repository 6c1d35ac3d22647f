//! The host's hold on one supervisor.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::family::Family;
use crate::supervisor::{self, Post};
use crate::watchdog;
use crate::wire::{CHUNK, Frame};

/// How long a supervisor that was told to end something may stay silent before it counts as lost.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// All that a watchdog keeps of the host's environment: it may need these to load.
const LOADER_VARIABLES: [&str; 3] =
    ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"];

/// Dropping it makes the supervisor end its command and quit.
pub(crate) struct Connection {
    // Declared first, so that it is closed before a thread is joined.
    socket: UnixStream,
    received: Vec<u8>,
    peer: Peer,
}

enum Peer {
    Watchdog(Child),
    Thread(Joined),
}

/// Waits for the thread when dropped, so that the host cannot exit before its command is ended.
struct Joined(Option<JoinHandle<io::Result<()>>>);

impl Drop for Joined {
    fn drop(&mut self) {
        if let Some(Ok(Err(error))) = self.0.take().map(JoinHandle::join) {
            tracing::debug!(%error, "a supervising thread failed");
        }
    }
}

impl Connection {
    /// Starts a supervisor: the `watchdog` executable if there is one, else a thread.
    pub fn open(watchdog: Option<&Path>) -> io::Result<Self> {
        let (socket, theirs) = std::os::unix::net::UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let socket = UnixStream::from_std(socket)?;
        let peer = match watchdog {
            Some(executable) => Peer::Watchdog(start_watchdog(executable, theirs.into())?),
            None => {
                let thread = std::thread::Builder::new().name("posse-command".into());
                let thread = thread.spawn(|| supervisor::serve(theirs, Post::Thread))?;
                Peer::Thread(Joined(Some(thread)))
            }
        };
        Ok(Self { socket, received: Vec::new(), peer })
    }

    pub async fn send(&mut self, frame: &Frame) -> io::Result<()> {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        self.socket.write_all(&bytes).await
    }

    /// The next frame. Dropping the future loses nothing.
    pub async fn receive(&mut self) -> io::Result<Frame> {
        loop {
            if let Some(frame) = Frame::take(&mut self.received)? {
                return Ok(frame);
            }
            self.received.reserve(if self.received.is_empty() { 4096 } else { CHUNK });
            if self.socket.read_buf(&mut self.received).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Tells an idle supervisor to quit. The future waits until it has.
    pub fn close(self) -> impl Future<Output = ()> {
        let Self { socket, peer, .. } = self;
        drop(socket);
        async move {
            match peer {
                Peer::Watchdog(mut child) => {
                    if timeout(PATIENCE, child.wait()).await.is_err() {
                        let _ = child.kill().await;
                    }
                }
                Peer::Thread(thread) => _ = spawn_blocking(|| drop(thread)).await,
            }
        }
    }

    /// Kills a supervisor that no longer answers, and what can still be found of its command.
    pub async fn abandon(self) {
        // The watchdog has not been reaped, so its id cannot belong to another session yet.
        if let Peer::Watchdog(child) = &self.peer
            && let Some(id) = child.id()
        {
            let _ = spawn_blocking(move || kill_session(Pid::from_raw(id as i32))).await;
        }
        self.close().await;
    }
}

#[expect(clippy::disallowed_methods, reason = "this starts what `Processes` is built on")]
fn start_watchdog(executable: &Path, socket: OwnedFd) -> io::Result<Child> {
    let loader_variables =
        LOADER_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    Command::new(executable)
        .arg0("posse")
        .arg(watchdog::FLAG)
        .env_clear()
        .envs(loader_variables)
        .stdin(socket)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

fn kill_session(session: Pid) {
    let mut family = Family::of_session(session);
    for _ in 0..100 {
        if !family.signal(&[Signal::SIGKILL]) {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    tracing::warn!(%session, "a command's processes could not be ended");
}
