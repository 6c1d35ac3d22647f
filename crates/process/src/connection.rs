//! The host's connection to one supervisor.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use posse_core::time_limit::timeout_awake;
use tokio::process::{Child, Command};
use tokio::task::spawn_blocking;

use crate::channel::Channel;
use crate::family::Family;
use crate::sandbox::Keeper;
use crate::supervisor::{self, RunsIn};
use crate::watchdog;

/// How long a supervisor that was told to end something may stay silent before it counts as lost.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

/// Where supervisors come from.
pub(crate) enum Source {
    /// Each supervisor is a thread of the host.
    Thread,
    /// Each supervisor is a new process of this executable.
    Watchdog(PathBuf),
    /// Each supervisor is a watchdog in a sandbox, which this keeper forks.
    Sandbox(Keeper),
}

/// The connection to one supervisor. Dropping it makes the supervisor end its command and quit.
pub(crate) struct Connection {
    // This field is declared first, so that the socket closes before a thread is joined.
    pub channel: Channel,
    handle: SupervisorHandle,
}

enum SupervisorHandle {
    Watchdog(Child),
    Thread(JoinOnDrop),
    /// The watchdog is its keeper's child, and is waited for when the sandbox closes.
    InSandbox(Pid),
}

/// Waits for the thread when dropped, so that the host cannot exit before its command is ended.
struct JoinOnDrop(Option<JoinHandle<io::Result<()>>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(Ok(Err(error))) = self.0.take().map(JoinHandle::join) {
            tracing::debug!(%error, "a supervising thread failed");
        }
    }
}

impl Connection {
    /// Starts a supervisor.
    pub async fn open(source: &Source) -> io::Result<Self> {
        match source {
            Source::Thread => {
                let (channel, theirs) = Channel::pair()?;
                let thread = std::thread::Builder::new().name("posse-command".into());
                let thread = thread.spawn(|| supervisor::serve(theirs, RunsIn::Thread))?;
                Ok(Self { channel, handle: SupervisorHandle::Thread(JoinOnDrop(Some(thread))) })
            }
            Source::Watchdog(executable) => {
                let (channel, theirs) = Channel::pair()?;
                let watchdog = start_watchdog(executable, theirs.into())?;
                Ok(Self { channel, handle: SupervisorHandle::Watchdog(watchdog) })
            }
            Source::Sandbox(keeper) => {
                let (channel, watchdog) = keeper.fork_watchdog().await?;
                Ok(Self { channel, handle: SupervisorHandle::InSandbox(watchdog) })
            }
        }
    }

    /// Tells an idle supervisor to quit. The future waits until it has.
    pub fn close(self) -> impl Future<Output = ()> {
        let Self { channel, handle } = self;
        drop(channel);
        async move {
            match handle {
                SupervisorHandle::Watchdog(mut child) => {
                    if timeout_awake(REPLY_TIMEOUT, child.wait()).await.is_err() {
                        tracing::debug!("an idle watchdog did not quit, and is killed");
                        let _ = child.kill().await;
                    }
                }
                SupervisorHandle::Thread(thread) => {
                    let _ = spawn_blocking(|| drop(thread)).await;
                }
                SupervisorHandle::InSandbox(_) => {}
            }
        }
    }

    /// Kills a supervisor that no longer answers, and what can still be found of its command.
    pub async fn abandon(self) {
        // The watchdog has not been reaped, so its id cannot belong to another session yet.
        let session = match &self.handle {
            SupervisorHandle::Watchdog(child) => child.id().map(|id| Pid::from_raw(id as i32)),
            SupervisorHandle::InSandbox(watchdog) => Some(*watchdog),
            SupervisorHandle::Thread(_) => None,
        };
        if let Some(session) = session {
            let _ = spawn_blocking(move || kill_session(session)).await;
        }
        self.close().await;
    }
}

#[expect(clippy::disallowed_methods, reason = "this starts what `Processes` is built on")]
fn start_watchdog(executable: &Path, socket: OwnedFd) -> io::Result<Child> {
    Command::new(executable)
        .arg0("posse")
        .arg(watchdog::FLAG)
        .env_clear()
        .envs(watchdog::environment())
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
