//! Works one task to its end while its events are printed, and obeys signals.

use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use posse::{MapItem, Posse, Subscription};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::sync::oneshot;

use crate::output::{End, Output};
use crate::signals::{Signal, Signals};

/// How long a signalled run waits for a reader that has stopped taking its output.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Waking the printer costs more than printing, so after each wake it lets events gather.
const GATHERING: Duration = Duration::from_millis(20);
/// How many items may wait for the printer.
const ITEM_BACKLOG: usize = 64;

/// Listens for signals from before any input is read, so that every run has an ending.
pub struct Run {
    runtime: Runtime,
    signals: Signals,
    printing: Runtime,
}

impl Run {
    /// With what `get_ready` gives, which may block.
    pub fn begin<T: Send + 'static>(
        get_ready: impl FnOnce() -> Result<T, String> + Send + 'static,
    ) -> Result<(Self, T), End> {
        let mut run =
            Self::new().map_err(|error| End::NotReady(format!("cannot start: {error}")))?;
        let (tell, hear) = oneshot::channel();
        std::thread::spawn(move || tell.send(get_ready()));
        let ready = run.runtime.block_on(async {
            tokio::select! {
                ready = hear => ready.unwrap_or_else(|_| Err("posse crashed".to_owned())).map_err(End::NotReady),
                signal = run.signals.next() => Err(End::Signalled(signal)),
            }
        })?;
        Ok((run, ready))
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

    pub fn task(self, posse: &Posse, prompt: Option<String>, output: Output) -> ExitCode {
        let output = output.started(posse, prompt.is_some());
        self.drive(posse, output, async |_| End::of(posse.go_on(prompt).await))
    }

    /// `work` is given where to send the items of a map.
    pub fn drive(
        self,
        posse: &Posse,
        output: Output,
        work: impl AsyncFnOnce(Sender<MapItem>) -> End,
    ) -> ExitCode {
        let Self { runtime, mut signals, printing } = self;
        let ((tell_end, hear_end), (tell_code, hear_code)) = (mpsc::channel(), oneshot::channel());
        let (events, (tell_item, items)) = (posse.subscribe(usize::MAX), channel(ITEM_BACKLOG));
        // A write can block for ever, so it has a thread that no signal waits for.
        std::thread::spawn(move || {
            let mut end = None;
            let rest = || end = end.take().or_else(|| hear_end.recv_timeout(GATHERING).ok());
            let output = printing.block_on(print(events, items, output, rest));
            end.or_else(|| hear_end.recv().ok()).map(|end| tell_code.send(output.finish(&end)))
        });
        runtime.block_on(async {
            let end = tokio::select! {
                end = work(tell_item) => end,
                signal = signals.next() => End::Signalled(signal),
            };
            let finished = async {
                wind_down(posse, &end).await;
                let signal = end.signal();
                let _ = tell_end.send(end);

                let printed = async { hear_code.await.unwrap_or(ExitCode::FAILURE) };
                let Some(signal) = signal else { return printed.await };
                tokio::time::timeout(LAST_WORDS, printed).await.unwrap_or(signal.exit_code().into())
            };
            tokio::select! {
                code = finished => code,
                // The watchdogs end whatever is left.
                signal = signals.next() => std::process::exit(signal.exit_code().into()),
            }
        })
    }
}

async fn wind_down(posse: &Posse, end: &End) {
    // A failure here is the journal's, which has ended the run already.
    let _ = match end.signal() {
        Some(Signal::Terminate) => Ok(()),
        None if matches!(end, End::Broken(_)) => Ok(()),
        Some(Signal::Interrupt) => posse.stop_all("the user interrupted the run").await,
        None => posse.stop_all("the main agent's task ended").await,
    };
    posse.shut_down().await;
}

async fn print(
    mut events: Subscription,
    mut items: Receiver<MapItem>,
    mut output: Output,
    mut rest: impl FnMut(),
) -> Output {
    output.flush();
    loop {
        tokio::select! {
            biased;
            Some(item) = items.recv() => output.item(&item),
            event = events.next() => match event {
                Some(event) => output.event(&event),
                None => break,
            },
            () = tokio::time::sleep(posse_tui::AgentRows::FRAME), if output.is_animated() => {}
        }
        std::iter::from_fn(|| events.try_next()).for_each(|event| output.event(&event));
        let printed =
            std::iter::from_fn(|| items.try_recv().ok()).map(|item| output.item(&item)).count();
        output.flush();
        // Items come in runs, and their sender waits for room.
        if printed == 0 {
            rest();
        }
    }
    std::iter::from_fn(|| items.try_recv().ok()).for_each(|item| output.item(&item));
    output
}
