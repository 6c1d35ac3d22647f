//! Reads a command's output for a session, in few messages.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use posse_core::{CancellationToken, Process, ProcessEvent};
use tokio::time::{Instant, sleep_until};

use crate::messages::Output;

/// A check's verdict needs only the end of its output.
const TAIL_BYTES: usize = 64 << 10;
const BATCH_BYTES: usize = 256 << 10;
/// How long a batch waits for more output, once it has some.
const BATCH_DELAY: Duration = Duration::from_millis(300);
/// How long a batch waits for any output.
const LONGEST_BATCH: Duration = Duration::from_secs(60);

/// A command, and the token that ends it.
pub(super) struct Running {
    process: Box<dyn Process>,
    must_end: CancellationToken,
    is_ending: bool,
}

impl Running {
    pub fn new(process: Box<dyn Process>, must_end: CancellationToken) -> Self {
        Self { process, must_end, is_ending: false }
    }

    async fn next(&mut self) -> ProcessEvent {
        // Other slots share this thread, and output may be ready every time.
        tokio::task::coop::consume_budget().await;
        if !self.is_ending {
            if let Some(event) = self.must_end.run_until_cancelled(self.process.next()).await {
                return event;
            }
            self.is_ending = true;
            self.process.terminate();
        }
        self.process.next().await
    }

    /// Waits for the exit. The output has the end of both streams, in their order.
    pub async fn tail(mut self) -> Output {
        let mut tail = Vec::new();
        loop {
            match self.next().await {
                ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) => tail.extend(bytes),
                ProcessEvent::Exited(exit) => {
                    let exit = Some((exit.code, exit.signal));
                    return Output { stdout: STANDARD.encode(tail), exit, ..Output::default() };
                }
                _ => {}
            }
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        }
    }

    /// Waits for some output or the exit.
    pub async fn batch(&mut self) -> Output {
        let mut deadline = Instant::now() + LONGEST_BATCH;
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let mut exit = None;
        while exit.is_none() && stdout.len() + stderr.len() < BATCH_BYTES {
            let event = tokio::select! {
                biased;
                () = sleep_until(deadline) => break,
                event = self.next() => event,
            };
            match event {
                ProcessEvent::Stdout(bytes) => stdout.extend(bytes),
                ProcessEvent::Stderr(bytes) => stderr.extend(bytes),
                ProcessEvent::Exited(ended) => exit = Some((ended.code, ended.signal)),
                _ => {}
            }
            deadline = deadline.min(Instant::now() + BATCH_DELAY);
        }
        Output { stdout: STANDARD.encode(stdout), stderr: STANDARD.encode(stderr), exit }
    }
}
