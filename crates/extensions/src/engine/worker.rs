//! An engine's thread: it hands calls, replies and timers to the realm, and holds each to its caps.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::open_work::{OpenWork, wire};
use super::realm::{MEMORY_BYTES, Realm};
use super::{Call, Input, Loaded, Scope, Services, Shared, TIME_LIMIT};

/// What belongs to no call may compute for `TIME_LIMIT` in each such period.
const PERIOD: Duration = Duration::from_secs(60);
const MAX_RESTARTS: u32 = 3;

pub(super) struct Plan {
    pub name: String,
    pub source: String,
    pub services: Arc<dyn Services>,
    pub shared: Arc<Shared>,
    pub inputs: Sender<Input>,
}

struct Worker {
    plan: Rc<Plan>,
    open_work: Rc<RefCell<OpenWork>>,
    realm: Realm,
    restarts: u32,
    background: (Instant, Duration),
}

pub(super) fn work(
    plan: Plan,
    inputs: &Receiver<Input>,
    loaded: oneshot::Sender<Result<Loaded, String>>,
) {
    let (plan, open_work) = (Rc::new(plan), Rc::default());
    let realm = match open_realm(&plan, &open_work) {
        Ok((realm, found)) => (realm, loaded.send(Ok(found))).0,
        Err(cause) => return drop(loaded.send(Err(format!("{}: {cause}", plan.name)))),
    };
    let mut worker = Worker {
        plan,
        open_work,
        realm,
        restarts: 0,
        background: (Instant::now(), Duration::ZERO),
    };
    while worker.restarts <= MAX_RESTARTS && !worker.plan.shared.is_stopping.load(Ordering::Relaxed)
    {
        let due = worker.open_work.borrow().next_time();
        match inputs.recv_timeout(
            due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now())),
        ) {
            Ok(Input::Call(call)) => worker.begin(call),
            Ok(Input::Event(json)) => {
                worker.plan.shared.unheard_events.fetch_sub(1, Ordering::Relaxed);
                worker.enter(0, "event", 0, &json);
            }
            Ok(Input::Reply(id, outcome)) => worker.end_wait(id, &wire(outcome)),
            Ok(Input::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {}
        }
        if due.is_some_and(|due| due <= Instant::now()) {
            worker.keep_time();
        }
    }
}

fn open_realm(
    plan: &Rc<Plan>,
    open_work: &Rc<RefCell<OpenWork>>,
) -> Result<(Realm, Loaded), String> {
    let (for_native, open_work) = (plan.clone(), open_work.clone());
    let realm = Realm::new(plan.shared.clone(), move |call, name, json, agent| {
        open_work.borrow_mut().answer(&for_native, (call, agent.0.as_deref()), &name, &json)
    })?;
    let loaded = in_slice(&plan.shared, TIME_LIMIT, || realm.load(&plan.name, &plan.source)).0?;
    Ok((realm, loaded))
}

fn in_slice<T>(shared: &Shared, limit: Duration, run: impl FnOnce() -> T) -> (T, Duration) {
    let set = |slice| *shared.slice.lock() = slice;
    let began = Instant::now();
    set(Some((began, began + limit)));
    let outcome = run();
    set(None);
    (outcome, began.elapsed())
}

impl Worker {
    fn begin(&mut self, mut call: Call) {
        if call.respond.as_ref().is_some_and(oneshot::Sender::is_closed) {
            return;
        }
        let (export, input) = (call.export, std::mem::take(&mut call.input));
        let id = self.open_work.borrow_mut().open(call);
        self.enter(id, export, id, &input);
    }

    fn end_wait(&mut self, id: u64, json: &str) {
        let Some(owner) = self.open_work.borrow_mut().end_wait(id) else { return };
        self.enter(owner, "reply", id, json);
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        let due = self.open_work.borrow().timers_due(now);
        due.into_iter().for_each(|timer| self.end_wait(timer, "{}"));
        let overdue = self.open_work.borrow().calls_overdue(now);
        // With no memory left, a promise cannot even be rejected.
        if !overdue.is_empty() && self.realm.is_spoilt() {
            return self.restart();
        }
        for (id, waited) in overdue {
            let cause =
                format!("its promise was not settled in time, within {} s", waited.as_secs());
            self.open_work.borrow_mut().end_call(&self.plan, id, Err(cause), true);
        }
    }

    /// Runs JavaScript on the time of the call `owner`.
    fn enter(&mut self, owner: u64, entry: &str, id: u64, json: &str) {
        if self.background.0.elapsed() > PERIOD {
            self.background = (Instant::now(), Duration::ZERO);
        }
        let call = self.open_work.borrow_mut().turn_to(owner);
        let left =
            TIME_LIMIT.saturating_sub(call.map_or(self.background.1, |(computed, _)| computed));
        let (entered, took) =
            in_slice(&self.plan.shared, left, || self.realm.enter(entry, id, json));
        if self.plan.shared.is_stopping.load(Ordering::Relaxed) {
            return;
        }
        if call.is_none_or(|(_, export)| !export.ends_with("Component")) {
            self.plan.shared.has_run.notify_one();
        }

        for reason in self.realm.take_unhandled() {
            self.plan
                .services
                .complain(&format!("a promise was rejected, and nothing awaited it: {reason}"));
        }

        let mut open_work = self.open_work.borrow_mut();
        open_work.charge(took);
        self.background.1 += if call.is_none() { took } else { Duration::ZERO };
        let is_late = took >= left;
        let cause = if is_late {
            Some(format!("it computed for over {} s", TIME_LIMIT.as_secs()))
        } else {
            entered.err()
        };
        let has_failed = std::mem::take(&mut open_work.has_failed) || cause.is_some();
        if let Some(cause) = cause {
            open_work.forget_waits_of(owner);
            open_work.end_call(&self.plan, owner, Err(cause), is_late);
        }
        drop(open_work);
        if (is_late && call.is_none()) || (has_failed && self.realm.is_spoilt()) {
            self.restart();
        }
    }

    fn restart(&mut self) {
        self.restarts += 1;
        self.background = (Instant::now(), Duration::ZERO);
        let fate =
            if self.restarts > MAX_RESTARTS { "is off for this session" } else { "starts afresh" };
        let cause = format!(
            "it does not stop computing, or has filled its {} MiB, so it {fate}",
            MEMORY_BYTES >> 20
        );
        self.plan.services.complain(&cause);
        self.open_work.borrow_mut().fail_all(&cause);
        match open_realm(&self.plan, &self.open_work) {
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
