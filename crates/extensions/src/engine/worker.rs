//! An engine's thread: it hands calls, replies and timers to the realm, and holds each to its caps.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::open_work::{NO_VALUE, OpenWork, outcome_json};
use super::realm::{MEMORY_BYTES, Realm};
use super::{Call, Failure, Input, Loaded, Scope, Setup, Shared, TIME_LIMIT, TimeSlice};

/// Code that belongs to no open call may compute for `TIME_LIMIT` in each period of this length.
const BACKGROUND_PERIOD: Duration = Duration::from_secs(60);
const MAX_RESTARTS: u32 = 3;
/// The id for code that belongs to no call. The ids of calls start at 1.
const NO_CALL: u64 = 0;

struct Worker {
    setup: Rc<Setup>,
    open_work: Rc<RefCell<OpenWork>>,
    realm: Realm,
    restarts: u32,
    background: BackgroundTime,
}

/// How long the code that belongs to no open call has computed in the current period.
struct BackgroundTime {
    period_began: Instant,
    computed: Duration,
}

impl BackgroundTime {
    fn new() -> Self {
        Self { period_began: Instant::now(), computed: Duration::ZERO }
    }
}

/// The body of an engine's thread. It loads the extension, reports that through `loaded`, and then
/// handles `inputs` until it is stopped.
pub(super) fn run(
    setup: Setup,
    inputs: &Receiver<Input>,
    loaded: oneshot::Sender<Result<Loaded, String>>,
) {
    let setup = Rc::new(setup);
    let open_work = Rc::default();
    let realm = match open_realm(&setup, &open_work) {
        Ok((realm, exports)) => {
            let _ = loaded.send(Ok(exports));
            realm
        }
        Err(cause) => {
            let _ = loaded.send(Err(format!("{}: {cause}", setup.name)));
            return;
        }
    };
    let mut worker =
        Worker { setup, open_work, realm, restarts: 0, background: BackgroundTime::new() };
    while worker.restarts <= MAX_RESTARTS
        && !worker.setup.shared.is_stopping.load(Ordering::Relaxed)
    {
        let longest_wait = worker.open_work.borrow().longest_wait();
        let began = Instant::now();
        let input = inputs.recv_timeout(longest_wait);
        // Any time beyond the wait that was asked for is a stall, which is not the extension's fault.
        worker.open_work.borrow_mut().add_idle_time(began.elapsed().min(longest_wait));
        match input {
            Ok(Input::Call(call)) => worker.begin(call),
            Ok(Input::Event(json)) => {
                worker.setup.shared.queued_events.fetch_sub(1, Ordering::Relaxed);
                worker.enter(NO_CALL, "event", NO_CALL, &json);
            }
            Ok(Input::Reply(id, outcome)) => worker.end_wait(id, &outcome_json(outcome)),
            Ok(Input::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {}
        }
        worker.handle_deadlines();
    }
}

fn open_realm(
    setup: &Rc<Setup>,
    open_work: &Rc<RefCell<OpenWork>>,
) -> Result<(Realm, Loaded), String> {
    let native_setup = setup.clone();
    let open_work = open_work.clone();
    let realm = Realm::new(setup.shared.clone(), move |call, name, json, agent| {
        open_work.borrow_mut().answer(&native_setup, call, agent.0.as_deref(), &name, &json)
    })?;
    let load = || realm.load(&setup.name, &setup.source);
    let (loaded, _took) = in_time_slice(&setup.shared, TIME_LIMIT, load);
    Ok((realm, loaded?))
}

/// Calls `run`, whose JavaScript is interrupted after `limit` of computing. Also returns how long
/// it computed.
fn in_time_slice<T>(shared: &Shared, limit: Duration, run: impl FnOnce() -> T) -> (T, Duration) {
    let began = shared.clock.now();
    *shared.slice.lock() = Some(TimeSlice::new(began, began + limit));
    let outcome = run();
    *shared.slice.lock() = None;
    (outcome, shared.clock.now().saturating_sub(began))
}

impl Worker {
    fn begin(&mut self, mut call: Call) {
        if call.respond.as_ref().is_some_and(oneshot::Sender::is_closed) {
            return;
        }
        let export = call.export;
        let input = std::mem::take(&mut call.input);
        let id = self.open_work.borrow_mut().open(call);
        self.enter(id, export, id, &input);
    }

    fn end_wait(&mut self, id: u64, json: &str) {
        let Some(owner) = self.open_work.borrow_mut().end_wait(id) else { return };
        self.enter(owner, "reply", id, json);
    }

    /// Fires the timers that are due, and fails the calls that are overdue.
    fn handle_deadlines(&mut self) {
        let now = Instant::now();
        let due = self.open_work.borrow().timers_due(now);
        for timer in due {
            self.end_wait(timer, NO_VALUE);
        }
        let overdue = self.open_work.borrow().calls_overdue(now);
        // A call may be overdue because memory ran out, as a promise then cannot even be rejected.
        if !overdue.is_empty() && self.realm.needs_restart() {
            self.restart();
            return;
        }
        for (id, waited) in overdue {
            let cause =
                format!("its promise was not settled in time, within {} s", waited.as_secs());
            let failure = Failure { cause, took_too_long: true };
            self.open_work.borrow_mut().end_call(&self.setup, id, Err(failure));
        }
    }

    /// Runs JavaScript, and charges its time to the call `owner`. If that call is not open, the
    /// time counts as background time.
    fn enter(&mut self, owner: u64, entry: &str, id: u64, json: &str) {
        if self.background.period_began.elapsed() > BACKGROUND_PERIOD {
            self.background = BackgroundTime::new();
        }
        let call = self.open_work.borrow_mut().switch_to(owner);
        let computed = call.map_or(self.background.computed, |(computed, _)| computed);
        let left = TIME_LIMIT.saturating_sub(computed);
        let (entered, took) =
            in_time_slice(&self.setup.shared, left, || self.realm.enter(entry, id, json));
        if self.setup.shared.is_stopping.load(Ordering::Relaxed) {
            return;
        }
        if call.is_none_or(|(_, export)| !export.ends_with("Component")) {
            self.setup.shared.has_run.notify_one();
        }

        for reason in self.realm.take_unhandled() {
            self.setup
                .services
                .complain(&format!("a promise was rejected, and nothing awaited it: {reason}"));
        }

        let mut open_work = self.open_work.borrow_mut();
        open_work.charge(took);
        if call.is_none() {
            self.background.computed += took;
        }
        let is_late = took >= left;
        let cause = if is_late {
            Some(format!("it computed for over {} s", TIME_LIMIT.as_secs()))
        } else {
            entered.err()
        };
        let has_failed = std::mem::take(&mut open_work.has_failed) || cause.is_some();
        if let Some(cause) = cause {
            open_work.forget_waits_of(owner);
            open_work.end_call(&self.setup, owner, Err(Failure { cause, took_too_long: is_late }));
        }
        drop(open_work);
        if (is_late && call.is_none()) || (has_failed && self.realm.needs_restart()) {
            self.restart();
        }
    }

    /// Fails all open calls, and loads the extension into a new realm. After too many restarts, or
    /// if loading fails, the thread ends instead.
    fn restart(&mut self) {
        self.restarts += 1;
        self.background = BackgroundTime::new();
        let fate =
            if self.restarts > MAX_RESTARTS { "is off for this session" } else { "starts afresh" };
        let cause = format!(
            "it does not stop computing, or has filled its {} MiB, so it {fate}",
            MEMORY_BYTES >> 20
        );
        self.setup.services.complain(&cause);
        self.open_work.borrow_mut().fail_all(&cause);
        match open_realm(&self.setup, &self.open_work) {
            Ok((realm, _)) if self.restarts <= MAX_RESTARTS => {
                self.realm = realm;
                self.begin(Call {
                    export: "useExtension",
                    input: "null".to_owned(),
                    scope: Scope::default(),
                    respond: None,
                });
            }
            _ => self.restarts = u32::MAX,
        }
    }
}
