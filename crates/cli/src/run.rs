//! Works one task to its end while its events are printed, and obeys signals.

use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use posse::{MapItem, Posse};
use posse_core::time_limit::timeout_awake;
use posse_protocol::{Client, Connection, Update, Updates};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::sync::oneshot;

use crate::arguments::DetachFlags;
use crate::background::{Attendant, Detachable, Idling, Listener, RunLog, notify_of_end};
use crate::output::{self, End, Output, Printer, Task};
use crate::setup::{self, Failure};
use crate::signals::{Signal, Signals};

/// How long a signalled run waits for a reader that has stopped taking its output.
const FINAL_OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

/// Waking the printer costs more than printing, so the printer pauses this long to let events
/// gather.
const BATCH_DELAY: Duration = Duration::from_millis(20);
/// How many items may wait for the printer.
const ITEM_BACKLOG: usize = 64;

/// How long a signalled run waits for its agents to stop. A locked store could take for ever.
pub const LONGEST_STOP: Duration = Duration::from_secs(8);

/// Listens for signals from before any input is read, so that every run has an ending.
pub struct Run {
    runtime: Runtime,
    signals: Signals,
    printing: Runtime,
    listener: Option<Listener>,
    /// A run that is to detach has this until its work has begun.
    process: Option<Detachable>,
}

/// Where a run's work goes on.
#[derive(Clone, Copy, PartialEq)]
pub enum Ground {
    /// It runs here, and no other command can reach it, as it is not in the user's store.
    Private,
    Foreground,
    Background,
}

impl From<DetachFlags> for Ground {
    fn from(flags: DetachFlags) -> Self {
        if flags.detach { Self::Background } else { Self::Foreground }
    }
}

/// What a run's work is given.
pub struct Driven<'a> {
    pub client: &'a Client,
    /// This takes the items of a map, to be printed.
    pub items: Sender<MapItem>,
    process: Option<Detachable>,
    session: String,
}

impl Driven<'_> {
    /// Call this once nothing can keep the work from starting. A run that is to detach does so now.
    pub fn has_begun(&mut self) -> Result<(), End> {
        let Some(process) = self.process.take() else { return Ok(()) };
        output::say(&self.session);
        process.detach().map_err(|error| End::NotReady(format!("cannot detach: {error}")))
    }
}

impl Run {
    /// Connects to the session that `get_ready` builds, and passes on the second value that it
    /// returns. `get_ready` may block, so it runs on a thread of its own.
    ///
    /// # Errors
    ///
    /// Returns how the run ended, if it could not start or a signal came first.
    pub fn begin<T: Send + 'static>(
        ground: Ground,
        get_ready: impl FnOnce() -> Result<(Posse, T), String> + Send + 'static,
    ) -> Result<(Self, Connection, T), End> {
        let mut run =
            Self::new(ground).map_err(|error| End::NotReady(format!("cannot start: {error}")))?;
        let (ready_sender, ready_receiver) = oneshot::channel();
        std::thread::spawn(move || drop(ready_sender.send(get_ready())));
        let connect = async {
            let (posse, work) = ready_receiver.await.or(Err("posse crashed".to_owned()))??;
            let connection = posse.connect().await.map_err(|error| error.to_string())?;
            Ok((connection, listen(&posse, ground)?, work))
        };
        let (connection, listener, work) = run.runtime.block_on(async {
            tokio::select! {
                ready = connect => ready.map_err(End::NotReady),
                signal = run.signals.next() => Err(End::Signalled(signal)),
            }
        })?;
        run.listener = listener;
        Ok((run, connection, work))
    }

    fn new(ground: Ground) -> std::io::Result<Self> {
        let process = (ground == Ground::Background).then(Detachable::fork).transpose()?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let signals = runtime.block_on(async { Signals::listen() })?;
        Ok(Self {
            runtime,
            signals,
            listener: None,
            process,
            printing: Builder::new_current_thread().enable_time().build()?,
        })
    }

    pub fn task(
        self,
        connection: Connection,
        prompt: Option<String>,
        images: &[String],
        output: Output,
    ) -> ExitCode {
        let is_same_task = prompt.is_none() || connection.snapshot.main_has_task;
        let task = if is_same_task { Task::Continued } else { Task::New };
        self.drive(connection, output, task, async |mut work| {
            let client = work.client;
            let message = match crate::prompt::of_exec(client, prompt, images).await {
                Ok(message) => message,
                Err(error) => return End::NotReady(error.to_string()),
            };
            let working = async {
                match message {
                    Some(message) => client.tell(message).await,
                    None => client.go_on().await,
                }
            };
            // The snapshot is asked for after the task, so the id is printed once the task is stored.
            let begun = async {
                let _ = client.snapshot().await;
                work.has_begun()
            };
            let (outcome, begun) = tokio::join!(biased; working, begun);
            begun.err().unwrap_or_else(|| End::of(outcome))
        })
    }

    /// Runs `work` while another thread prints or logs it, and returns the exit code.
    pub fn drive(
        self,
        connection: Connection,
        output: Output,
        task: Task,
        work: impl AsyncFnOnce(Driven<'_>) -> End,
    ) -> ExitCode {
        if self.process.is_none() {
            let output = output.started(&connection.snapshot, task);
            return self.drive_with(connection, output, work);
        }
        let create_log =
            || Ok(RunLog::create(&setup::home()?, &connection.snapshot, task, output.manner())?);
        match create_log().map_err(Failure::into_cause) {
            Ok(file) => self.drive_with(connection, RunLog::new(file, output), work),
            Err(cause) => {
                output.finish(&End::NotReady(format!("cannot write the run's log: {cause}")))
            }
        }
    }

    /// Like [`Run::drive`], with any printer.
    pub fn drive_with(
        self,
        connection: Connection,
        output: impl Printer,
        work: impl AsyncFnOnce(Driven<'_>) -> End,
    ) -> ExitCode {
        let Self { runtime, mut signals, printing, listener, process } = self;
        let Connection { client, snapshot, updates } = connection;
        let (end_sender, end_receiver) = mpsc::channel();
        let (code_sender, code_receiver) = oneshot::channel();
        let (item_sender, items) = channel(ITEM_BACKLOG);
        // A write can block for ever, so printing has its own thread, which a signalled run need
        // not wait for.
        std::thread::spawn(move || {
            let mut end = None;
            let pause = || {
                if end.is_none() {
                    end = end_receiver.recv_timeout(BATCH_DELAY).ok();
                }
            };
            let output = printing.block_on(print(updates, items, output, pause));
            if let Some(end) = end.or_else(|| end_receiver.recv().ok()) {
                let _ = code_sender.send(output.finish(&end));
            }
        });
        let mut occasion = None;
        let code = runtime.block_on(async {
            let detaching = listener.as_ref().filter(|_| process.is_some());
            let work = work(Driven {
                client: &client,
                items: item_sender,
                process,
                session: snapshot.session.id.clone(),
            });
            let end = tokio::select! {
                end = attended(work, detaching) => end,
                signal = signals.next() => End::Signalled(signal),
            };
            occasion = detaching.and(end.occasion());
            let finished = async {
                wind_down(&client, &end).await;
                if let Some(listener) = &listener {
                    listener.finish().await;
                }
                let signal = end.signal();
                let _ = end_sender.send(end);

                let printed = async { code_receiver.await.unwrap_or(ExitCode::FAILURE) };
                let Some(signal) = signal else { return printed.await };
                timeout_awake(FINAL_OUTPUT_TIMEOUT, printed)
                    .await
                    .unwrap_or(signal.exit_code().into())
            };
            tokio::select! {
                code = finished => code,
                // The watchdogs end whatever is left.
                signal = signals.next() => std::process::exit(signal.exit_code().into()),
            }
        });
        drop(listener);
        if let Some(occasion) = occasion {
            // The tasks that served requests hold the session, and so its lock.
            drop(runtime);
            notify_of_end(&snapshot.session, occasion);
        }
        code
    }
}

/// A run in the foreground can do without its socket, but nobody could reach a detached one.
fn listen(posse: &Posse, ground: Ground) -> Result<Option<Listener>, String> {
    if ground == Ground::Private {
        return Ok(None);
    }
    let start = || Ok(Listener::start(&setup::home()?, posse)?);
    match start().map_err(Failure::into_cause) {
        Ok(listener) => Ok(Some(listener)),
        Err(cause) if ground == Ground::Background => Err(format!("cannot detach: {cause}")),
        Err(cause) => {
            output::warn(&format!(
                "`posse attach` and `posse stop` cannot reach this run: {cause}"
            ));
            Ok(None)
        }
    }
}

/// Runs `work`. If it is `detaching`, the user is told of its questions.
async fn attended(work: impl Future<Output = End>, detaching: Option<&Listener>) -> End {
    let Some(listener) = detaching else { return work.await };
    let mut attendant = match Attendant::of(listener).await {
        Ok(attendant) => attendant,
        Err(error) => return End::NotReady(error.to_string()),
    };
    let mut work = std::pin::pin!(work);
    tokio::select! {
        end = &mut work => end,
        () = attendant.attend(Idling::Never) => work.await,
    }
}

async fn wind_down(client: &Client, end: &End) {
    let cause_to_stop = match end {
        // The work is kept for a resume.
        End::Signalled(Signal::Terminate) | End::Broken(_) => None,
        End::Signalled(Signal::Interrupt) => Some("the user interrupted the run"),
        End::Task(_) | End::NotReady(_) => Some("the main agent's task ended"),
    };
    // These requests fail only if the journal has failed, and that has ended the run already.
    if let Some(cause) = cause_to_stop {
        let stopped = client.stop_all(cause.to_owned());
        if end.signal().is_some() {
            let _ = timeout_awake(LONGEST_STOP, stopped).await;
        } else {
            let _ = stopped.await;
        }
    }
    let _ = client.shut_down().await;
}

/// Prints until the session has ended. `pause` lets more updates gather.
async fn print<P: Printer>(
    mut updates: Box<dyn Updates>,
    mut items: Receiver<MapItem>,
    mut output: P,
    mut pause: impl FnMut(),
) -> P {
    output.flush();
    loop {
        tokio::select! {
            biased;
            Some(item) = items.recv() => output.item(&item),
            update = updates.next() => match update {
                Some(update) => show(&update, &mut output),
                None => break,
            },
            () = tokio::time::sleep(posse_tui::AgentRows::FRAME), if output.is_animated() => {}
        }
        while let Some(update) = updates.try_next() {
            show(&update, &mut output);
        }
        let mut has_more_items = false;
        while let Ok(item) = items.try_recv() {
            output.item(&item);
            // Items come in bursts and their sender waits for room, so the printer must not pause
            // now.
            has_more_items = true;
        }
        output.flush();
        if !has_more_items && !updates.is_catching_up() {
            pause();
        }
    }
    while let Ok(item) = items.try_recv() {
        output.item(&item);
    }
    output
}

fn show(update: &Update, output: &mut impl Printer) {
    match update {
        Update::Event(event) => output.event(event),
        // These are for a terminal that is attached.
        Update::Asked(_) | Update::QuestionClosed(_) | Update::Setup(_) => {}
    }
}
