//! A started command: the caller's handle, and the task that follows the command to its end.

use std::ops::ControlFlow;
use std::sync::Arc;

use nix::sys::signal::Signal;
use posse_core::time_limit::timeout_awake;
use posse_core::{CancellationToken, Exit, Process, ProcessEvent, async_trait};
use tokio::sync::{mpsc, oneshot};

use crate::active::Registration;
use crate::connection::{Connection, REPLY_TIMEOUT};
use crate::pool::{Pool, StartError};
use crate::wire::Frame;

/// How many chunks of output may wait for the caller before the command is held back.
const BACKLOG: usize = 8;

const LOST: &str = "\nposse: this command's watchdog was killed, so the command was killed too.\n";

/// The caller's handle on a command. Dropping it before the exit ends the command.
pub(crate) struct Running {
    output: mpsc::Receiver<ProcessEvent>,
    /// The exit has its own channel, so that reporting it never waits for the caller to read
    /// output.
    coming_exit: oneshot::Receiver<Exit>,
    exit: Option<Exit>,
    /// Cancelling this ends the command.
    end: CancellationToken,
    /// This fires once everything that the command started is gone.
    gone: CancellationToken,
}

impl Running {
    /// Follows the command that `starting` hands to a supervisor. `starting` runs to its end even
    /// if the caller is cancelled.
    pub async fn start(
        registration: Registration,
        starting: impl Future<Output = Result<(Connection, Arc<Pool>), StartError>> + Send + 'static,
    ) -> Result<Self, StartError> {
        let (output_sender, output) = mpsc::channel(BACKLOG);
        let (exit_sender, coming_exit) = oneshot::channel();
        let (start_sender, started) = oneshot::channel();
        let end = registration.must_end.child_token();
        // The handle is made before the wait, so that dropping this future ends the command too.
        let running = Self {
            output,
            coming_exit,
            exit: None,
            end: end.clone(),
            gone: registration.gone.clone(),
        };
        tokio::spawn(async move {
            let (connection, pool) = match starting.await {
                Ok(started) => started,
                Err(error) => {
                    let _ = start_sender.send(error);
                    return;
                }
            };
            // Closing this channel without an error tells the caller that the command has started.
            drop(start_sender);
            let follower = Follower { connection, pool, end, ending: false };
            follower.follow(&registration, output_sender, exit_sender).await;
        });
        match started.await {
            Ok(error) => Err(error),
            Err(_no_error_came) => Ok(running),
        }
    }

    /// Ends the command and what it left running, and waits until all of that is gone.
    pub async fn end_completely(mut self) {
        self.output.close();
        self.end.cancel();
        self.gone.cancelled().await;
    }
}

#[async_trait]
impl Process for Running {
    async fn next(&mut self) -> ProcessEvent {
        if let Some(exit) = self.exit {
            return ProcessEvent::Exited(exit);
        }
        if let Some(event) = self.output.recv().await {
            return event;
        }
        let exit = (&mut self.coming_exit).await.unwrap_or_default();
        ProcessEvent::Exited(*self.exit.insert(exit))
    }

    fn terminate(&mut self) {
        self.end.cancel();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.exit.is_none() {
            self.end.cancel();
        }
    }
}

/// The task that reads a supervisor's frames for one command.
struct Follower {
    connection: Connection,
    /// Where the supervisor goes once it is idle.
    pool: Arc<Pool>,
    end: CancellationToken,
    /// Whether the supervisor has been told to end the command.
    ending: bool,
}

impl Follower {
    async fn follow(
        mut self,
        registration: &Registration,
        output: mpsc::Sender<ProcessEvent>,
        exit_sender: oneshot::Sender<Exit>,
    ) {
        let exit = loop {
            if let ControlFlow::Break(exit) = self.relay(registration, &output).await {
                break exit;
            }
        };
        let Some(exit) = exit else {
            tracing::warn!("a command's supervisor was lost, so the command is killed");
            self.connection.abandon().await;
            deliver(registration, &output, ProcessEvent::Stderr(LOST.into())).await;
            let mut exit = Exit::default();
            exit.signal = Some(Signal::SIGKILL as i32);
            let _ = exit_sender.send(exit);
            return;
        };
        drop(output);
        if !exit.left_running {
            // The supervisor goes back before the exit is reported, so that the caller's next
            // command finds it in the pool.
            self.pool.put_back(self.connection).await;
            let _ = exit_sender.send(exit);
            return;
        }
        let _ = exit_sender.send(exit);
        match self.receive().await {
            Some(Frame::Idle) => self.pool.put_back(self.connection).await,
            _ => {
                tracing::debug!(
                    "a supervisor was lost while it watched what a command left running"
                );
                self.connection.abandon().await;
            }
        }
    }

    /// Passes on one chunk of output, or breaks with the exit. It breaks with `None` if the
    /// supervisor is lost.
    async fn relay(
        &mut self,
        registration: &Registration,
        output: &mpsc::Sender<ProcessEvent>,
    ) -> ControlFlow<Option<Exit>> {
        let event = match self.receive().await {
            Some(Frame::Stdout(bytes)) => ProcessEvent::Stdout(bytes),
            Some(Frame::Stderr(bytes)) => ProcessEvent::Stderr(bytes),
            Some(Frame::Exited(exit)) => return ControlFlow::Break(Some(exit)),
            _ => return ControlFlow::Break(None),
        };
        let mut delivery = std::pin::pin!(deliver(registration, output, event));
        if !self.ending {
            match self.end.run_until_cancelled(&mut delivery).await {
                Some(()) => return ControlFlow::Continue(()),
                None => self.send_end().await,
            }
        }
        delivery.await;
        ControlFlow::Continue(())
    }

    /// The next frame, or `None` if the supervisor is lost.
    async fn receive(&mut self) -> Option<Frame> {
        if !self.ending {
            match self.end.run_until_cancelled(self.connection.channel.receive()).await {
                Some(frame) => return frame.ok(),
                None => self.send_end().await,
            }
        }
        timeout_awake(REPLY_TIMEOUT, self.connection.channel.receive()).await.ok()?.ok()
    }

    async fn send_end(&mut self) {
        self.ending = true;
        // If this fails, so does the next read.
        let _ = self.connection.channel.send(&Frame::End, None).await;
    }
}

/// Waits for the caller to make room for `event`. Once the command must end, this no longer waits,
/// and drops an event for which there is no room.
async fn deliver(
    registration: &Registration,
    output: &mpsc::Sender<ProcessEvent>,
    event: ProcessEvent,
) {
    let room = match registration.must_end.run_until_cancelled(output.reserve()).await {
        Some(room) => room.ok(),
        None => output.try_reserve().ok(),
    };
    if let Some(room) = room {
        room.send(event);
    }
}
