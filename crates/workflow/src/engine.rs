//! The thread that one script runs on, so that its computing holds up no agent.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use posse_core::workflow::TokenReading;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::Notify;

use crate::realm::Realm;
use crate::{Library, ScriptError, Source, Waiting};

/// This leaves room above the limit that QuickJS itself checks.
const THREAD_STACK_BYTES: usize = 4 << 20;
/// QuickJS cannot interrupt some of its own functions, such as a search in a huge string. A script
/// that is silent for this long is given up, and its thread ends once that function has.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// Silence is counted in steps of this length, so that a stall of the whole process adds only one.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// What a script did between two waits.
#[derive(Deserialize)]
pub(crate) struct Step {
    pub calls: Vec<MadeCall>,
    pub lines: Vec<Line>,
    pub end: Option<End>,
}

/// A call of `agent()`, as the script made it.
#[derive(Deserialize)]
pub(crate) struct MadeCall {
    /// Names the call in a [`Settlement`].
    pub id: u32,
    pub prompt: String,
    pub options: Box<RawValue>,
    /// The title of the script's current phase.
    pub phase: Option<String>,
}

/// Something that a script has for the user.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    Log(String),
    Phase(String),
    Warning(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum End {
    /// The script's result, as JSON.
    Returned(String),
    Threw(String),
}

impl End {
    pub fn into_result(self) -> Result<String, ScriptError> {
        match self {
            Self::Returned(json) => Ok(json),
            Self::Threw(error) => Err(ScriptError(error)),
        }
    }
}

/// How one call of `agent()` ends for the script.
#[derive(Serialize)]
pub(crate) struct Settlement<'a> {
    pub id: u32,
    #[serde(flatten)]
    pub value: Value<'a>,
    /// What `budget` says from here on.
    pub budget: Budget,
}

#[derive(Serialize)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
pub(crate) enum Value<'a> {
    Text(&'a str),
    Json(&'a str),
    /// The agent has failed.
    Nothing,
    /// The call is not valid, for this reason.
    Misuse(String),
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Budget {
    total: Option<u64>,
    spent: u64,
}

impl From<TokenReading> for Budget {
    fn from(TokenReading { total, spent, .. }: TokenReading) -> Self {
        Self { total, spent }
    }
}

struct Input {
    /// A list of [`Settlement`]s, as JSON.
    settlements: String,
    /// A script that only repeats a call that is not valid must not get more time for it.
    has_result: bool,
}

/// A handle on a running script. Dropping it ends the script and its thread.
pub(crate) struct Engine {
    inputs: mpsc::Sender<Input>,
    steps: mpsc::Receiver<Result<Step, ScriptError>>,
    has_step: Arc<Notify>,
    is_abandoned: Arc<AtomicBool>,
    waiting: Waiting,
}

/// Wakes the handle however the thread ends.
struct WakeOnDrop(Arc<Notify>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

impl Engine {
    /// Starts `source`. [`Engine::next_step`] then says what it did until its first wait.
    pub fn start(
        source: Source,
        args: Option<String>,
        budget: Budget,
        library: Arc<Library>,
        waiting: Waiting,
    ) -> Result<Self, ScriptError> {
        let (inputs, received) = mpsc::channel::<Input>();
        let (sender, steps) = mpsc::channel();
        let has_step = Arc::new(Notify::new());
        let is_abandoned = Arc::new(AtomicBool::new(false));
        let budget = serde_json::to_string(&budget).map_err(ScriptError::new)?;
        let waker = WakeOnDrop(has_step.clone());
        let interrupt = is_abandoned.clone();
        on_own_thread(move || {
            // The sender is dropped first, so the channel has closed when the handle is woken.
            let waker = waker;
            let sender = sender;
            let report = |step| {
                let _ = sender.send(step);
                waker.0.notify_one();
            };
            let realm = match Realm::new(Some(library), interrupt) {
                Ok(realm) => realm,
                Err(error) => return report(Err(error)),
            };
            report(read_step(&realm, realm.start(&source, args.as_deref(), &budget)));
            for Input { settlements, has_result } in received {
                if has_result {
                    realm.renew_time();
                }
                report(read_step(&realm, realm.settle(&settlements)));
            }
        })?;
        Ok(Self { inputs, steps, has_step, is_abandoned, waiting })
    }

    /// Ends some calls. [`Engine::next_step`] then says what the script made of that.
    pub fn settle(&self, settlements: &[Settlement<'_>]) -> Result<(), ScriptError> {
        let input = Input {
            has_result: settlements.iter().any(|one| !matches!(one.value, Value::Misuse(_))),
            settlements: serde_json::to_string(settlements).map_err(ScriptError::new)?,
        };
        self.inputs.send(input).map_err(|_| ScriptError::crashed())
    }

    pub async fn next_step(&mut self) -> Result<Step, ScriptError> {
        if self.waiting == Waiting::Blocks {
            return receive(&self.steps)?;
        }
        let mut silence = Duration::ZERO;
        loop {
            // This is the real time, because tokio's clock may be paused.
            let began = Instant::now();
            match self.steps.recv_timeout(Duration::ZERO) {
                Ok(step) => return step,
                Err(mpsc::RecvTimeoutError::Timeout) if silence < LONGEST_SILENCE => {}
                Err(error) => return Err(no_answer(error)),
            }
            let _ = tokio::time::timeout(LOOK_INTERVAL, self.has_step.notified()).await;
            silence += began.elapsed().min(LOOK_INTERVAL);
        }
    }
}

/// Blocks until a script's thread answers, or has been silent for too long.
pub(crate) fn receive<T>(answers: &mpsc::Receiver<T>) -> Result<T, ScriptError> {
    let mut silence = Duration::ZERO;
    loop {
        silence += LOOK_INTERVAL;
        match answers.recv_timeout(LOOK_INTERVAL) {
            Err(mpsc::RecvTimeoutError::Timeout) if silence < LONGEST_SILENCE => {}
            received => return received.map_err(no_answer),
        }
    }
}

fn read_step(realm: &Realm, json: Result<String, ScriptError>) -> Result<Step, ScriptError> {
    let json = json.map_err(|ScriptError(message)| ScriptError(with_memory_limit(message)))?;
    let mut step: Step = serde_json::from_str(&json).map_err(ScriptError::new)?;
    if let Some(End::Threw(message)) = &mut step.end {
        *message = with_memory_limit(std::mem::take(message));
    }
    if matches!(step.end, Some(End::Returned(_))) {
        let warning = |error| Line::Warning(format!("nothing has caught this error: {error}"));
        step.lines.extend(realm.take_unhandled().map(warning));
    }
    Ok(step)
}

/// QuickJS's own message would make a user think that the machine has too little memory.
fn with_memory_limit(message: String) -> String {
    if !message.ends_with("InternalError: out of memory") {
        return message;
    }
    let limit = crate::realm::MEMORY_BYTES >> 20;
    format!("{message}. A script may use {limit} MiB; keep less data, or make fewer calls at once")
}

fn no_answer(error: mpsc::RecvTimeoutError) -> ScriptError {
    match error {
        mpsc::RecvTimeoutError::Timeout => {
            ScriptError::new("the script has not come out of one operation in a minute")
        }
        mpsc::RecvTimeoutError::Disconnected => ScriptError::crashed(),
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}

pub(crate) fn on_own_thread(work: impl FnOnce() + Send + 'static) -> Result<(), ScriptError> {
    let thread = std::thread::Builder::new().name("posse-script".to_owned());
    let spawned = thread.stack_size(THREAD_STACK_BYTES).spawn(work).map(drop);
    spawned.map_err(|error| ScriptError(format!("cannot start a thread for the script: {error}")))
}
