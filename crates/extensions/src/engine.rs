//! A handle on the thread that runs one extension's JavaScript.

mod open_work;
mod realm;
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

/// How long one call may compute, and how long a hook may wait for nothing that posse does.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Some built-in functions cannot be interrupted. After this long in one, the engine counts as lost.
const STUCK_AFTER: Duration = Duration::from_secs(7);
/// Most hooks answer within this. To sleep and be woken costs as much CPU, and twice the time.
const STAY_AWAKE: Duration = Duration::from_micros(100);
/// Far above the engine's own limit, which counts only some of its frames.
const THREAD_STACK_BYTES: usize = 16 << 20;
const MAX_UNHEARD_EVENTS: usize = 1000;

/// What JavaScript can ask for. It is called on the engine's thread.
pub(crate) trait Services: Send + Sync {
    fn ask(&self, scope: &Scope, name: &str, argument: Value) -> Answer;

    /// Tells the user of a failure that no caller will hear of.
    fn complain(&self, cause: &str);
}

pub(crate) enum Answer {
    Now(Result<Value, String>),
    /// This starts the work, and is given what to call with its outcome.
    Later(Box<dyn FnOnce(Respond)>),
}

pub(crate) type Respond = Box<dyn FnOnce(Result<Value, String>) + Send>;

/// What a call is made for. The default is the session as a whole.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub context: Option<CallContext>,
    /// Takes the pictures for a tool's result, if the call can add any.
    pub images: Option<Arc<Mutex<Vec<Image>>>>,
}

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

#[derive(Default)]
struct Shared {
    /// Since when JavaScript has been running without a break, and when it must stop.
    slice: Mutex<Option<(Instant, Instant)>>,
    is_stopping: AtomicBool,
    unheard_events: AtomicUsize,
    has_run: Notify,
    has_ended: CancellationToken,
}

impl Shared {
    fn slice(&self) -> Option<(Instant, Instant)> {
        *self.slice.lock()
    }

    fn must_stop(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
            || self.slice().is_some_and(|(_, end)| Instant::now() >= end)
    }
}

/// Dropping it ends the thread.
pub(crate) struct Engine {
    inputs: mpsc::Sender<Input>,
    shared: Arc<Shared>,
    name: String,
    loading: Mutex<Option<oneshot::Receiver<Result<Loaded, String>>>>,
}

impl Engine {
    pub fn start(path: &Path, source: &str, services: Arc<dyn Services>) -> Self {
        let ((inputs, taken), (loaded, loading)) = (mpsc::channel(), oneshot::channel());
        let (name, shared) = (path.display().to_string(), Arc::<Shared>::default());
        let plan = worker::Plan {
            name: name.clone(),
            source: source.to_owned(),
            services,
            shared: shared.clone(),
            inputs: inputs.clone(),
        };
        let ended = shared.has_ended.clone().drop_guard();
        // If there is no thread to be had, loading says so.
        let _ = std::thread::Builder::new()
            .name("posse-extension".to_owned())
            .stack_size(THREAD_STACK_BYTES)
            .spawn(move || {
                let _ended = ended;
                worker::work(plan, &taken, loaded);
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
            let _ = self.inputs.send(Input::Call(Call {
                export,
                input,
                scope,
                respond: Some(respond),
            }));
        }
        let sent = Instant::now();
        while response.is_empty() && sent.elapsed() < STAY_AWAKE {
            // The engine may be on this very core, and other agents are on this thread.
            std::thread::yield_now();
            tokio::task::yield_now().await;
        }
        self.unless_stuck(response).await?
    }

    /// Hands an event to its listeners, unless they are far behind.
    pub fn tell(&self, event: &Value) {
        if self.shared.unheard_events.load(Ordering::Relaxed) < MAX_UNHEARD_EVENTS {
            self.shared.unheard_events.fetch_add(1, Ordering::Relaxed);
            let _ = self.inputs.send(Input::Event(event.to_string()));
        }
    }

    /// Waits until code other than a component's has run since this last returned.
    pub async fn has_run(&self) {
        self.shared.has_run.notified().await;
    }

    fn is_stuck(&self) -> bool {
        self.shared.slice().is_some_and(|(start, _)| start.elapsed() > STUCK_AFTER)
    }

    async fn unless_stuck<T>(&self, mut response: oneshot::Receiver<T>) -> Result<T, Failure> {
        while !self.is_stuck() {
            if let Ok(answer) = timeout(Duration::from_secs(1), &mut response).await {
                return answer.map_err(|_| Failure {
                    cause: "its engine has been stopped".to_owned(),
                    took_too_long: false,
                });
            }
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
