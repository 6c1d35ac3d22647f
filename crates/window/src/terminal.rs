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

use self::screen::Screen;
use crate::request::{Request, Size};
use crate::tabs::{Tab, TabContext};

const USUAL_SIZE: Size = Size { width: 120, height: 40 };
const LARGEST: Size = Size { width: 300, height: 100 };
/// Output has settled after this long with none.
const QUIET: Duration = Duration::from_millis(350);
/// A program that has printed nothing yet may still be loading.
const QUIET_AT_FIRST: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(25);
/// Escape and a key right after it would be read as Alt and that key.
const AFTER_ESCAPE: Duration = Duration::from_millis(120);
/// Input beyond this, which the program does not read, is dropped.
const MAX_UNREAD_BYTES: usize = 1 << 20;

pub(crate) struct Terminal {
    line: String,
    sandbox: Option<Sandbox>,
    shared: Shared,
    /// Dropping it ends the program.
    orders: mpsc::UnboundedSender<Order>,
    reported_exit: Option<Exit>,
    _place: OwnedSemaphorePermit,
}

enum Order {
    Type(String),
    Resize(Size),
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Seen>>);

struct Seen {
    screen: Screen,
    last_output: Option<Instant>,
    exit: Option<Exit>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock()
    }
}

fn fit(size: Size) -> Size {
    Size { width: size.width.min(LARGEST.width), height: size.height.min(LARGEST.height) }
}

impl Terminal {
    pub async fn start(
        processes: &dyn Processes,
        line: String,
        size: Option<Size>,
        context: &CallContext,
        permit: &Permit,
        place: OwnedSemaphorePermit,
    ) -> Result<Self, String> {
        let size = size.map_or(USUAL_SIZE, fit);
        let none = |error: &dyn std::fmt::Display| format!("No terminal could be made: {error}.");
        let (pty, pts) = pty_process::open().map_err(|error| none(&error))?;
        pty.resize(pty_process::Size::new(size.height, size.width))
            .map_err(|error| none(&error))?;
        let mut command = Command::new(context.agent, &line, &*context.workspace);
        command.terminal = Some(nix::unistd::ttyname(&pts).map_err(|error| none(&error))?);
        let process = processes.start(command, permit).await.map_err(|error| error.to_string())?;
        let shared = Shared(Arc::new(Mutex::new(Seen {
            screen: Screen::new(size),
            last_output: None,
            exit: None,
        })));
        let (orders, taken) = mpsc::unbounded_channel();
        tokio::spawn(pump(pty, pts, process, shared.clone(), taken));
        Ok(Self {
            line,
            sandbox: permit.sandbox().cloned(),
            shared,
            orders,
            reported_exit: None,
            _place: place,
        })
    }

    async fn type_in(&self, request: &Request) {
        let send = |order| drop(self.orders.send(order));
        request.size.into_iter().for_each(|size| send(Order::Resize(fit(size))));
        if let Some(input) = &request.input {
            send(Order::Type(input.replace("\r\n", "\n").replace('\n', "\r")));
        }
        for key in &request.keys {
            let bytes = key.for_terminal(self.shared.lock().screen.has_application_cursor());
            let is_escape = bytes == "\x1b";
            // Some programs take all that one read gives them for one key, or for a paste.
            sleep(POLL / 5).await;
            send(Order::Type(bytes));
            sleep(if is_escape { AFTER_ESCAPE } else { Duration::ZERO }).await;
        }
    }

    async fn wait(&self, request: &Request, began: Instant) {
        let typed_at = Instant::now();
        let mut searched = None;
        loop {
            sleep(POLL).await;
            let seen = self.shared.lock();
            let is_done = match (&request.wait_for, seen.last_output) {
                _ if seen.exit.is_some() => true,
                // What stood on the screen before the keys is no answer to them.
                (Some(_), last)
                    if last == searched || (request.has_effect() && last < Some(began)) =>
                {
                    false
                }
                (Some(wanted), last) => {
                    searched = last;
                    seen.screen.has_shown(wanted, request.input.as_deref().unwrap_or_default())
                }
                (None, Some(last)) => last.max(typed_at).elapsed() >= QUIET,
                (None, None) => typed_at.elapsed() >= QUIET_AT_FIRST,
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
        let (text, keys) = (
            request.input.clone().unwrap_or_default(),
            request.keys.iter().map(ToString::to_string).collect(),
        );
        Action::Input { program: self.line.clone(), text, keys, sandbox: self.sandbox.clone() }
    }

    async fn act(&mut self, request: &Request, _: &TabContext<'_>) -> Result<ToolOutput, String> {
        let began = Instant::now();
        self.type_in(request).await;
        let timed_out = timeout(request.timeout(), self.wait(request, began)).await.is_err();
        // The rest of the line or the frame is on its way.
        sleep(if request.wait_for.is_some() { POLL * 2 } else { Duration::ZERO }).await;
        let mut seen = self.shared.lock();
        let mut text = seen.screen.report(request.read || request.screenshot);
        match &request.wait_for {
            Some(_) if timed_out => text.push_str(
                "\n[The text of `wait_for` did not appear in time. The program still runs.]",
            ),
            None if timed_out => text.push_str("\n[It is still printing.]"),
            _ => {}
        }
        self.reported_exit = seen.exit;
        Ok(text.into())
    }

    fn gone(&self) -> Option<String> {
        Some(match self.reported_exit? {
            Exit { code: Some(code), .. } => format!("its program ended with exit code {code}"),
            Exit { signal: Some(signal), .. } => {
                format!("its program was ended by signal {signal}")
            }
            _ => "its program ended".to_owned(),
        })
    }
}

/// Moves bytes both ways until the program ends or the tab is closed. While `_pts` is open, reading
/// does not fail for want of a program.
async fn pump(
    pty: Pty,
    _pts: Pts,
    mut process: Box<dyn Process>,
    shared: Shared,
    mut orders: mpsc::UnboundedReceiver<Order>,
) {
    let (mut reader, mut writer) = pty.into_split();
    let (mut buffer, mut unread, mut busy) = (vec![0; 16 << 10], Vec::new(), Duration::ZERO);
    let mut exit = None;
    loop {
        tokio::select! {
            Ok(length @ 1..) = reader.read(&mut buffer) => {
                let began = Instant::now();
                let mut seen = shared.lock();
                unread.extend(seen.screen.feed(&buffer[..length]));
                seen.last_output = Some(began);
                busy += began.elapsed();
            }
            Ok(length) = writer.write(&unread), if !unread.is_empty() => drop(unread.drain(..length)),
            order = orders.recv() => match order {
                Some(Order::Type(text)) => unread.extend(text.bytes()),
                Some(Order::Resize(size)) => {
                    shared.lock().screen.resize(size);
                    let _ = writer.resize(pty_process::Size::new(size.height, size.width));
                }
                None => break,
            },
            ProcessEvent::Exited(ended) = process.next(), if exit.is_none() => {
                exit = Some(ended);
                // What it left behind would keep the terminal busy.
                process.terminate();
            }
            () = sleep(POLL), if exit.is_some() => break,
        }
        unread.truncate(MAX_UNREAD_BYTES);
        // A flood gets a fifth of the thread that all agents share.
        if busy > POLL / 10 {
            sleep(std::mem::take(&mut busy) * 4).await;
        }
    }
    shared.lock().exit = exit;
}
