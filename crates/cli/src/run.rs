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

/// How many items may wait for the printer.
const ITEM_BACKLOG: usize = 64;

pub fn to_the_end(posse: &Posse, prompt: Option<String>, output: Output) -> ExitCode {
    drive(posse, output.started(posse, prompt.is_some()), async |_| {
        End::of(posse.go_on(prompt).await)
    })
}

/// `work` is given where to send the items of a map.
pub fn drive(
    posse: &Posse,
    output: Output,
    work: impl AsyncFnOnce(Sender<MapItem>) -> End,
) -> ExitCode {
    let (runtime, mut signals, printing) = match set_up() {
        Ok(parts) => parts,
        Err(error) => return output.finish(&End::NotReady(format!("cannot start: {error}"))),
    };
    let (tell_end, hear_end) = mpsc::channel();
    let (tell_code, hear_code) = oneshot::channel();
    // A write can block for ever, so it has a thread that no signal waits for.
    let (events, (tell_item, items)) = (posse.subscribe(usize::MAX), channel(ITEM_BACKLOG));
    std::thread::spawn(move || {
        let output = printing.block_on(print(events, items, output));
        hear_end.recv().map(|end| tell_code.send(output.finish(&end)))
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

fn set_up() -> std::io::Result<(Runtime, Signals, Runtime)> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let signals = runtime.block_on(async { Signals::listen() })?;
    Ok((runtime, signals, Builder::new_current_thread().enable_time().build()?))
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
) -> Output {
    loop {
        output.flush();
        let event = tokio::select! {
            biased;
            Some(item) = items.recv() => {
                output.item(&item);
                continue;
            }
            event = events.next() => event,
            () = tokio::time::sleep(posse_tui::AgentRows::FRAME), if output.is_animated() => continue,
        };
        let Some(event) = event else {
            std::iter::from_fn(|| items.try_recv().ok()).for_each(|item| output.item(&item));
            return output;
        };
        output.event(&event);
        while let Some(event) = events.try_next() {
            output.event(&event);
        }
    }
}
