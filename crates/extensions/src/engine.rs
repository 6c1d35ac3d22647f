//! A handle on the thread that runs one extension's JavaScript.

mod open_work;
mod realm;
mod work_clock;
mod worker;

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use posse_core::{CallContext, CancellationToken, Image};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use self::work_clock::WorkClock;

/// How long one call may compute. It is also how long a hook may stay idle while posse does no work
/// for the extension.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Some built-in functions cannot be interrupted. An engine that stays in one for this long counts
/// as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(7);
/// How often a waiting caller looks whether the engine is stuck.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a caller polls for an answer before it sleeps. Most hooks answer within this time.
/// Sleeping and being woken would cost as much CPU, and twice the time.
const SPIN_TIME: Duration = Duration::from_micros(100);
/// This is far above the engine's own stack limit, because that limit counts only some of the
/// engine's frames.
const THREAD_STACK_BYTES: usize = 16 << 20;
const MAX_QUEUED_EVENTS: usize = 1000;

/// What JavaScript can ask posse for. The methods are called on the engine's thread.
pub(crate) trait Services: Send + Sync {
    fn ask(&self, scope: &Scope, name: &str, argument: Value) -> Answer;

    /// Tells the user of a failure that no caller will hear of.
    fn complain(&self, cause: &str);
}

pub(crate) enum Answer {
    Now(Result<Value, String>),
    /// A function that starts the work. Its argument is the callback for the work's outcome.
    Later(Box<dyn FnOnce(Respond)>),
}

pub(crate) type Respond = Box<dyn FnOnce(Result<Value, String>) + Send>;

/// What a call is made for. The default is the session as a whole.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub context: Option<CallContext>,
    /// Collects the images for a tool's result. It is `None` if the call cannot add any.
    pub images: Option<Arc<Mutex<Vec<Image>>>>,
}

/// What an extension's module exports, before it is checked.
#[derive(Deserialize)]
pub(crate) struct Loaded {
    #[serde(default)]
    pub manifest: Value,
    pub exports: Vec<String>,
}

pub(crate) struct Failure {
    pub cause: String,
    pub took_too_long: bool,
}

impl Failure {
    /// A failure that has nothing to do with a time limit.
    fn new(cause: &str) -> Self {
        Self { cause: cause.to_owned(), took_too_long: false }
    }
}

struct Call {
    export: &'static str,
    input: String,
    scope: Scope,
    respond: Option<oneshot::Sender<Result<Value, Failure>>>,
}

enum Input {
    Call(Call),
    Event(String),
    Reply(u64, Result<Value, String>),
    Stop,
}

/// What an engine's thread needs to load its extension, at first and after a restart.
struct Setup {
    name: String,
    source: String,
    services: Arc<dyn Services>,
    shared: Arc<Shared>,
    inputs: mpsc::Sender<Input>,
}

/// A period in which JavaScript runs without a break.
#[derive(Clone, Copy)]
struct TimeSlice {
    /// The time on the [`WorkClock`] at which the JavaScript is interrupted.
    deadline: Duration,
    /// That time when the JavaScript was last allowed to go on. It stands still in a function
    /// that cannot be interrupted.
    last_check: Duration,
    is_stuck: bool,
}

impl TimeSlice {
    fn new(now: Duration, deadline: Duration) -> Self {
        Self { deadline, last_check: now, is_stuck: false }
    }
}

/// The state that an [`Engine`] shares with its thread.
#[derive(Default)]
struct Shared {
    /// The current time slice, while JavaScript runs.
    slice: Mutex<Option<TimeSlice>>,
    clock: WorkClock,
    is_stopping: AtomicBool,
    queued_events: AtomicUsize,
    has_run: Notify,
    has_ended: CancellationToken,
}

impl Shared {
    fn slice(&self) -> Option<TimeSlice> {
        *self.slice.lock()
    }

    /// Whether the JavaScript must be interrupted. Only the engine's own thread may ask.
    fn must_stop(&self) -> bool {
        if self.is_stopping.load(Ordering::Relaxed) {
            return true;
        }
        let now = self.clock.now();
        let mut slice = self.slice.lock();
        let Some(slice) = slice.as_mut() else { return false };
        if now >= slice.deadline {
            return true;
        }
        *slice = TimeSlice::new(now, slice.deadline);
        false
    }
}

/// A handle on the thread that runs one extension. Dropping the handle ends the thread.
pub(crate) struct Engine {
    inputs: mpsc::Sender<Input>,
    shared: Arc<Shared>,
    name: String,
    loading: Mutex<Option<oneshot::Receiver<Result<Loaded, String>>>>,
}

impl Engine {
    pub fn start(path: &Path, source: &str, services: Arc<dyn Services>) -> Self {
        let (inputs, receiver) = mpsc::channel();
        let (loaded, loading) = oneshot::channel();
        let name = path.display().to_string();
        let shared = Arc::<Shared>::default();
        let setup = Setup {
            name: name.clone(),
            source: source.to_owned(),
            services,
            shared: shared.clone(),
            inputs: inputs.clone(),
        };
        let ended = shared.has_ended.clone().drop_guard();
        // If the thread cannot be started, the sender `loaded` is dropped and loading fails.
        let _ = std::thread::Builder::new()
            .name("posse-extension".to_owned())
            .stack_size(THREAD_STACK_BYTES)
            .spawn(move || {
                let _ended = ended;
                worker::run(setup, &receiver, loaded);
            });
        Self { inputs, shared, name, loading: Mutex::new(Some(loading)) }
    }

    pub async fn loaded(&self) -> Result<Loaded, String> {
        let loading = self.loading.lock().take();
        let loaded = self.unless_stuck(loading.ok_or("it is loaded already")?).await;
        loaded.map_err(|failure| format!("{}: {}", self.name, failure.cause))?
    }

    pub async fn call(
        &self,
        export: &'static str,
        input: String,
        scope: Scope,
    ) -> Result<Value, Failure> {
        let (respond, response) = oneshot::channel();
        if !self.is_stuck() {
            let call = Call { export, input, scope, respond: Some(respond) };
            // If the thread has ended, `respond` is dropped, and the wait below reports that.
            let _ = self.inputs.send(Input::Call(call));
        }
        let sent = Instant::now();
        while response.is_empty() && sent.elapsed() < SPIN_TIME {
            // The first yield is for the engine, which may need this core. The second is for the
            // other agents on this thread.
            std::thread::yield_now();
            tokio::task::yield_now().await;
        }
        self.unless_stuck(response).await?
    }

    /// Queues an event for the extension's listeners. The event is dropped if the queue is full.
    pub fn tell(&self, event: &Value) {
        if self.shared.queued_events.load(Ordering::Relaxed) < MAX_QUEUED_EVENTS {
            self.shared.queued_events.fetch_add(1, Ordering::Relaxed);
            let _ = self.inputs.send(Input::Event(event.to_string()));
        }
    }

    /// Waits until code other than a component's has run since this last returned.
    pub async fn has_run(&self) {
        self.shared.has_run.notified().await;
    }

    fn is_stuck(&self) -> bool {
        self.shared.slice().is_some_and(|slice| slice.is_stuck)
    }

    /// Waits for `response`, and gives up if the engine gets stuck.
    async fn unless_stuck<T>(&self, mut response: oneshot::Receiver<T>) -> Result<T, Failure> {
        let mut last_check = None;
        // This counts looks and reads no clock, so that a stall of the whole process is one look.
        let mut silence = Duration::ZERO;
        while !self.is_stuck() {
            if let Ok(answer) = timeout(LOOK_INTERVAL, &mut response).await {
                return answer.map_err(|_| Failure::new("its engine has been stopped"));
            }
            let mut slice = self.shared.slice.lock();
            let Some(slice) = slice.as_mut() else { continue };
            if last_check != Some(slice.last_check) {
                last_check = Some(slice.last_check);
                silence = Duration::ZERO;
            }
            silence += LOOK_INTERVAL;
            slice.is_stuck |= silence >= STUCK_AFTER;
        }
        Err(Failure {
            cause: "it is stuck in a function that cannot be interrupted".to_owned(),
            took_too_long: true,
        })
    }

    fn begin_to_stop(&self) {
        self.shared.is_stopping.store(true, Ordering::Relaxed);
        let _ = self.inputs.send(Input::Stop);
    }

    pub async fn stop(&self) {
        self.begin_to_stop();
        let _ = timeout(Duration::from_secs(1), self.shared.has_ended.cancelled()).await;
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.begin_to_stop();
    }
}
