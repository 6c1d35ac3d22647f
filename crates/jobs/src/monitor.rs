//! Follows one command, and decides when its lines are reported.

use std::time::Duration;

use posse_core::{
    Batch, CancellationToken, Command, Exit, JobEnd, JobEnding, Permit, ProcessEvent, Processes,
    text, time_limit,
};
use regex::bytes::{Regex, RegexBuilder};
use tokio::time::{Instant, sleep_until};

use crate::lines::Lines;
use crate::{Lease, News};

/// A batch is sent when the command has printed nothing for this long.
const QUIET: Duration = Duration::from_millis(200);
/// A batch is sent this long after its first line, even if the command keeps printing.
const LONGEST_BATCH: Duration = Duration::from_secs(1);
/// After this many batches, a monitor sends at most one in each [`SLOW_PACE`].
const FAST_BATCHES: u32 = 100;
const SLOW_PACE: Duration = Duration::from_secs(60);
/// How long a command may take to exit after it is told to. KILL follows TERM after two seconds.
const STOP_GRACE: Duration = Duration::from_secs(3);
const MAX_PATTERN_BYTES: usize = 2000;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// What a monitor watches, and for how long.
#[derive(Clone, Debug)]
pub struct Watch {
    command: Command,
    pattern: Option<Regex>,
    timeout: Duration,
}

/// Why a monitor's pattern cannot be used. The message includes examples that work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{written}` is not a usable regular expression: {cause}. Write it as `error|warning` or \
     `(?i)failed \\(\\d+\\)`, with no look-around"
)]
pub struct BadPattern {
    written: String,
    cause: String,
}

impl Watch {
    /// Watches `command` until `timeout`, for the lines that match `pattern`, or for all.
    ///
    /// # Errors
    ///
    /// [`BadPattern`] if `pattern` is not a regular expression, or is too large.
    pub fn new(
        command: Command,
        pattern: Option<&str>,
        timeout: Duration,
    ) -> Result<Self, BadPattern> {
        Ok(Self { command, pattern: pattern.map(compile).transpose()?, timeout })
    }
}

fn compile(pattern: &str) -> Result<Regex, BadPattern> {
    let refuse = |cause: &str| BadPattern {
        written: text::one_line(pattern, 60),
        // Only the error's last line gives the cause. The earlier lines show the pattern.
        cause: cause.lines().last().unwrap_or_default().trim_start_matches("error: ").into(),
    };
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(refuse(&format!("it is longer than {MAX_PATTERN_BYTES} bytes")));
    }
    let built = RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
    built.map_err(|error| refuse(&error.to_string()))
}

/// Why the monitor's loop woke up.
enum Wake {
    Process(ProcessEvent),
    /// The monitor was stopped, or its deadline has passed.
    End(JobEnd),
}

/// Runs the command, and reports its lines in batches until it ends.
pub(crate) async fn run(
    watch: Watch,
    processes: &dyn Processes,
    permit: Permit,
    lease: &Lease,
    stop: &CancellationToken,
) -> JobEnding {
    let mut deadline = std::pin::pin!(time_limit::missed(Instant::now() + watch.timeout));
    let mut process = match stop.run_until_cancelled(processes.start(watch.command, &permit)).await
    {
        Some(Ok(process)) => process,
        Some(Err(error)) => return JobEnding::failed(JobEnd::Exit, error),
        None => return JobEnding::new(JobEnd::Stopped),
    };
    let mut stdout = Lines::new(watch.pattern.clone());
    let mut stderr = Lines::new(watch.pattern);
    let mut batch = Batch::default();
    let mut timer = BatchTimer::default();
    let mut cut_short = None;
    let exit = loop {
        let event = tokio::select! {
        // In this order, a flood of output delays neither the end nor a batch.
                    biased;
        () = stop.cancelled(), if cut_short.is_none() => Wake::End(JobEnd::Stopped),
                    () = &mut deadline => Wake::End(JobEnd::Deadline),
                    () = sleep_until(timer.due().unwrap_or_else(Instant::now)), if timer.due().is_some() => {
                        lease.report(News::Output(std::mem::take(&mut batch)));
                        timer.sent();
                        continue;
                    }
                    event = process.next() => Wake::Process(event),
                };
        let has_news = match event {
            Wake::Process(ProcessEvent::Stdout(bytes)) => stdout.read(&bytes, &mut batch),
            Wake::Process(ProcessEvent::Stderr(bytes)) => stderr.read(&bytes, &mut batch),
            Wake::Process(ProcessEvent::Exited(exit)) => break exit,
            Wake::Process(_) => false,
            Wake::End(_) if cut_short.is_some() => {
                tracing::debug!("a monitor's command did not exit in time after it was ended");
                break Exit::default();
            }
            Wake::End(end) => {
                cut_short = Some(end);
                deadline.set(time_limit::missed(Instant::now() + STOP_GRACE));
                process.terminate();
                false
            }
        };
        if has_news {
            timer.note_line();
        }
        // The agents share this thread, and in a flood `next` is ready every time.
        tokio::task::yield_now().await;
    };
    stdout.finish(&mut batch);
    stderr.finish(&mut batch);
    let mut ending = JobEnding::new(cut_short.unwrap_or(JobEnd::Exit));
    if cut_short.is_none() {
        ending.code = exit.code.or(exit.signal.map(|signal| 128 + signal));
    }
    if batch.is_empty() {
        ending.unmatched = batch.unmatched();
    } else {
        lease.report(News::Output(batch));
    }
    ending
}

/// Decides when the open batch is sent.
#[derive(Default)]
struct BatchTimer {
    /// When the first and the last line of the open batch came.
    open: Option<(Instant, Instant)>,
    sent: u32,
    not_before: Option<Instant>,
}

impl BatchTimer {
    fn note_line(&mut self) {
        let now = Instant::now();
        self.open = Some((self.open.map_or(now, |(first, _)| first), now));
    }

    fn due(&self) -> Option<Instant> {
        let (first, last) = self.open?;
        Some((last + QUIET).min(first + LONGEST_BATCH)).max(self.not_before)
    }

    fn sent(&mut self) {
        self.open = None;
        self.sent = self.sent.saturating_add(1);
        self.not_before = (self.sent >= FAST_BATCHES).then(|| Instant::now() + SLOW_PACE);
    }
}
