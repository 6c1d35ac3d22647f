//! Works one task to its end while its events are printed, and obeys signals.

use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use posse::{MapItem, Posse};
use posse_protocol::{Client, Connection, Update, Updates};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::sync::oneshot;

use crate::output::{End, Output, Task};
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
}

impl Run {
    /// Connects to the session that `get_ready` builds, and passes on the second value that it
    /// returns. `get_ready` may block, so it runs on a thread of its own.
    ///
    /// # Errors
    ///
    /// Returns how the run ended, if it could not start or a signal came first.
    pub fn begin<T: Send + 'static>(
        get_ready: impl FnOnce() -> Result<(Posse, T), String> + Send + 'static,
    ) -> Result<(Self, Connection, T), End> {
        let mut run =
            Self::new().map_err(|error| End::NotReady(format!("cannot start: {error}")))?;
        let (ready_sender, ready_receiver) = oneshot::channel();
        std::thread::spawn(move || drop(ready_sender.send(get_ready())));
        let connect = async {
            let (posse, work) = ready_receiver.await.or(Err("posse crashed".to_owned()))??;
            Ok((posse.connect().await.map_err(|error| error.to_string())?, work))
        };
        let (connection, work) = run.runtime.block_on(async {
            tokio::select! {
                ready = connect => ready.map_err(End::NotReady),
                signal = run.signals.next() => Err(End::Signalled(signal)),
            }
        })?;
        Ok((run, connection, work))
    }

    fn new() -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let signals = runtime.block_on(async { Signals::listen() })?;
        Ok(Self {
            runtime,
            signals,
            printing: Builder::new_current_thread().enable_time().build()?,
        })
    }

    pub fn task(self, connection: Connection, prompt: Option<String>, output: Output) -> ExitCode {
        let is_same_task = prompt.is_none() || connection.snapshot.main_has_task;
        let task = if is_same_task { Task::Continued } else { Task::New };
        let output = output.started(&connection.snapshot, task);
        self.drive(connection, output, async |client, _| End::of(client.go_on(prompt).await))
    }

    /// Runs `work` while another thread prints, and returns the exit code. `work` gets the client,
    /// and a sender for the items of a map.
    pub fn drive(
        self,
        connection: Connection,
        output: Output,
        work: impl AsyncFnOnce(&Client, Sender<MapItem>) -> End,
    ) -> ExitCode {
        let Self { runtime, mut signals, printing } = self;
        let Connection { client, updates, .. } = connection;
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
        runtime.block_on(async {
            let end = tokio::select! {
                end = work(&client, item_sender) => end,
                signal = signals.next() => End::Signalled(signal),
            };
            let finished = async {
                wind_down(&client, &end).await;
                let signal = end.signal();
                let _ = end_sender.send(end);

                let printed = async { code_receiver.await.unwrap_or(ExitCode::FAILURE) };
                let Some(signal) = signal else { return printed.await };
                tokio::time::timeout(FINAL_OUTPUT_TIMEOUT, printed)
                    .await
                    .unwrap_or(signal.exit_code().into())
            };
            tokio::select! {
                code = finished => code,
                // The watchdogs end whatever is left.
                signal = signals.next() => std::process::exit(signal.exit_code().into()),
            }
        })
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
            let _ = tokio::time::timeout(LONGEST_STOP, stopped).await;
        } else {
            let _ = stopped.await;
        }
    }
    let _ = client.shut_down().await;
}

/// Prints until the session has ended. `pause` lets more updates gather.
async fn print(
    mut updates: Box<dyn Updates>,
    mut items: Receiver<MapItem>,
    mut output: Output,
    mut pause: impl FnMut(),
) -> Output {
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

fn show(update: &Update, output: &mut Output) {
    match update {
        Update::Event(event) => output.event(event),
        // A run that takes no input asks nothing, and never changes its model or mode.
        Update::Asked(_) | Update::QuestionClosed(_) | Update::Setup(_) => {}
    }
}
