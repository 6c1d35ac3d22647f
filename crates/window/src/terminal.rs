//! A program on a pseudo-terminal.

mod screen;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{
    Action, CallContext, Command, Exit, Permit, Process, ProcessEvent, Processes, Sandbox,
    ToolOutput, async_trait,
};
use pty_process::{Pts, Pty};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{Instant, sleep, timeout};

use self::screen::{ReportKind, Screen};
use crate::request::{Request, Size};
use crate::tabs::{Tab, TabContext};

/// The limit for all agents of a session together.
pub(crate) const MAX_TERMINAL_TABS: usize = 4;
const DEFAULT_SIZE: Size = Size { width: 120, height: 40 };
const MAX_SIZE: Size = Size { width: 300, height: 100 };
/// A program counts as done when it has printed nothing for this long.
const QUIET_TIME: Duration = Duration::from_millis(350);
/// A program that has printed nothing yet gets longer, because it may still be loading.
const QUIET_TIME_AT_START: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// Without this pause, Escape and the next key would be read as Alt and that key.
const PAUSE_AFTER_ESCAPE: Duration = Duration::from_millis(120);
/// Input that the program has not read is dropped beyond this size.
const MAX_UNREAD_BYTES: usize = 1 << 20;

pub(crate) struct Terminal {
    line: String,
    sandbox: Option<Sandbox>,
    shared: Shared,
    /// Dropping this sender ends the program.
    inputs: mpsc::UnboundedSender<Input>,
    reported_exit: Option<Exit>,
    _slot: OwnedSemaphorePermit,
}

enum Input {
    Type(String),
    Resize(Size),
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

struct State {
    screen: Screen,
    last_output: Option<Instant>,
    exit: Option<Exit>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

fn clamp_size(size: Size) -> Size {
    Size { width: size.width.min(MAX_SIZE.width), height: size.height.min(MAX_SIZE.height) }
}

impl Terminal {
    pub async fn start(
        processes: &dyn Processes,
        line: String,
        size: Option<Size>,
        context: &CallContext,
        permit: &Permit,
        slot: OwnedSemaphorePermit,
    ) -> Result<Self, String> {
        let size = size.map_or(DEFAULT_SIZE, clamp_size);
        let failed = |error: &dyn std::fmt::Display| format!("No terminal could be made: {error}.");
        let (pty, pts) = pty_process::open().map_err(|error| failed(&error))?;
        pty.resize(pty_process::Size::new(size.height, size.width))
            .map_err(|error| failed(&error))?;
        let mut command = Command::new(context.agent, &line, &*context.workspace);
        command.terminal = Some(nix::unistd::ttyname(&pts).map_err(|error| failed(&error))?);
        let process = processes.start(command, permit).await.map_err(|error| error.to_string())?;
        let shared = Shared(Arc::new(Mutex::new(State {
            screen: Screen::new(size),
            last_output: None,
            exit: None,
        })));
        let (inputs, receiver) = mpsc::unbounded_channel();
        tokio::spawn(pump(pty, pts, process, shared.clone(), receiver));
        Ok(Self {
            line,
            sandbox: permit.sandbox().cloned(),
            shared,
            inputs,
            reported_exit: None,
            _slot: slot,
        })
    }

    async fn type_in(&self, request: &Request) {
        // Sending fails only once the program has ended, which the call's result reports.
        let send = |input| {
            let _ = self.inputs.send(input);
        };
        if let Some(size) = request.size {
            send(Input::Resize(clamp_size(size)));
        }
        if let Some(input) = &request.input {
            send(Input::Type(input.replace("\r\n", "\n").replace('\n', "\r")));
        }
        for key in &request.keys {
            let bytes = key.for_terminal(self.shared.lock().screen.cursor_mode());
            let is_escape = bytes == "\x1b";
            // Keys are sent apart, as some programs treat the bytes of one read as one key or a
            // paste.
            sleep(POLL_INTERVAL / 5).await;
            send(Input::Type(bytes));
            sleep(if is_escape { PAUSE_AFTER_ESCAPE } else { Duration::ZERO }).await;
        }
    }

    /// Waits until the program ends or shows the text of `wait_for`. Without `wait_for`, waits
    /// until the program is quiet.
    async fn wait(&self, request: &Request, began: Instant) {
        let typed_at = Instant::now();
        let mut searched = None;
        loop {
            sleep(POLL_INTERVAL).await;
            let state = self.shared.lock();
            let is_done = match (&request.wait_for, state.last_output) {
                _ if state.exit.is_some() => true,
                // Only new output is searched: text from before the keys is no answer to them.
                (Some(_), last)
                    if last == searched || (request.has_effect() && last < Some(began)) =>
                {
                    false
                }
                (Some(wanted), last) => {
                    searched = last;
                    state.screen.has_shown(wanted, request.input.as_deref().unwrap_or_default())
                }
                (None, Some(last)) => last.max(typed_at).elapsed() >= QUIET_TIME,
                (None, None) => typed_at.elapsed() >= QUIET_TIME_AT_START,
            };
            if is_done {
                return;
            }
        }
    }
}

#[async_trait]
impl Tab for Terminal {
    fn is_page(&self) -> bool {
        false
    }

    fn label(&self) -> String {
        let has_ended = self.shared.lock().exit.is_some();
        format!("{}{}", if has_ended { "ended: " } else { "" }, self.line)
    }

    fn action(&self, request: &Request) -> Action {
        let text = request.input.clone().unwrap_or_default();
        let keys = request.keys.iter().map(ToString::to_string).collect();
        Action::Input { program: self.line.clone(), text, keys, sandbox: self.sandbox.clone() }
    }

    async fn act(&mut self, request: &Request, _: &TabContext<'_>) -> Result<ToolOutput, String> {
        let began = Instant::now();
        self.type_in(request).await;
        let timed_out = timeout(request.timeout(), self.wait(request, began)).await.is_err();
        // When the text appears, the rest of its line or frame may still be on its way.
        sleep(if request.wait_for.is_some() { POLL_INTERVAL * 2 } else { Duration::ZERO }).await;
        let mut state = self.shared.lock();
        let kind = if request.read || request.screenshot {
            ReportKind::Screen
        } else {
            ReportKind::NewOutput
        };
        let mut text = state.screen.report(kind);
        match &request.wait_for {
            Some(_) if timed_out => text.push_str(
                "\n[The text of `wait_for` did not appear in time. The program still runs.]",
            ),
            None if timed_out => text.push_str("\n[It is still printing.]"),
            _ => {}
        }
        self.reported_exit = state.exit;
        Ok(text.into())
    }

    fn closed_reason(&self) -> Option<String> {
        Some(match self.reported_exit? {
            Exit { code: Some(code), .. } => format!("its program ended with exit code {code}"),
            Exit { signal: Some(signal), .. } => {
                format!("its program was ended by signal {signal}")
            }
            _ => "its program ended".to_owned(),
        })
    }
}

/// Moves bytes both ways until the program ends or the tab is closed. `_pts` is kept open, because
/// reading fails when no process has that end of the terminal open.
async fn pump(
    pty: Pty,
    _pts: Pts,
    mut process: Box<dyn Process>,
    shared: Shared,
    mut inputs: mpsc::UnboundedReceiver<Input>,
) {
    let (mut reader, mut writer) = pty.into_split();
    let mut buffer = vec![0; 16 << 10];
    let mut unread = Vec::new();
    let mut busy = Duration::ZERO;
    let mut exit = None;
    loop {
        tokio::select! {
            Ok(length @ 1..) = reader.read(&mut buffer) => {
                let began = Instant::now();
                let mut state = shared.lock();
                unread.extend(state.screen.feed(&buffer[..length]));
                state.last_output = Some(began);
                busy += began.elapsed();
            }
            Ok(length) = writer.write(&unread), if !unread.is_empty() => {
                unread.drain(..length);
            }
            input = inputs.recv() => match input {
                Some(Input::Type(text)) => unread.extend(text.bytes()),
                Some(Input::Resize(size)) => {
                    shared.lock().screen.resize(size);
                    let pty_size = pty_process::Size::new(size.height, size.width);
                    if let Err(error) = writer.resize(pty_size) {
                        tracing::debug!(%error, "a terminal could not be resized");
                    }
                }
                None => break,
            },
            ProcessEvent::Exited(ended) = process.next(), if exit.is_none() => {
                exit = Some(ended);
                // Processes that the program left behind would keep the terminal busy.
                process.terminate();
            }
            () = sleep(POLL_INTERVAL), if exit.is_some() => break,
        }
        unread.truncate(MAX_UNREAD_BYTES);
        // A program that prints without end gets at most a fifth of the thread that all agents
        // share.
        if busy > POLL_INTERVAL / 10 {
            sleep(std::mem::take(&mut busy) * 4).await;
        }
    }
    shared.lock().exit = exit;
}
