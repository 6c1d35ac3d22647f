//! An engine's thread: it hands calls, replies and timers to the realm, and holds each to its caps.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use posse_core::{AgentId, CallContext};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::realm::{MEMORY_BYTES, Realm};
use super::{Answer, Call, Failure, Input, Loaded, Scope, Services, Shared, TIME_LIMIT};

/// A tool may wait longer than a hook, as it holds up only its own call.
const TOOL_PATIENCE: Duration = Duration::from_secs(60);
/// Above the longest command.
const LONGEST_CALL: Duration = Duration::from_secs(15 * 60);
/// What belongs to no call may compute for `TIME_LIMIT` in each such period.
const PERIOD: Duration = Duration::from_secs(60);
const MAX_OPEN: usize = 256;
const MAX_OPEN_BYTES: usize = 16 << 20;
const MAX_CONTEXTS: usize = 1024;
const MAX_RESTARTS: u32 = 3;

pub(super) struct Plan {
    pub name: String,
    pub source: String,
    pub services: Arc<dyn Services>,
    pub shared: Arc<Shared>,
    pub inputs: Sender<Input>,
}

struct OpenCall {
    call: Call,
    began: Instant,
    computed: Duration,
    /// When it began, put off by all the time that it has waited for posse or for other calls.
    idle_since: Instant,
}

/// Something that JavaScript waits for.
struct Wait {
    /// The call that it counts against, if that is still open.
    owner: u64,
    /// A timer's time.
    due: Option<Instant>,
    bytes: usize,
    began: Instant,
}

/// What both the worker and the native function use.
#[derive(Default)]
struct Books {
    made: u64,
    calls: BTreeMap<u64, OpenCall>,
    waits: BTreeMap<u64, Wait>,
    /// The call that JavaScript runs for now.
    current: u64,
    has_failed: bool,
    /// Those of the latest sub-agents.
    contexts: BTreeMap<AgentId, CallContext>,
}

struct Worker {
    plan: Rc<Plan>,
    books: Rc<RefCell<Books>>,
    realm: Realm,
    restarts: u32,
    background: (Instant, Duration),
}

pub(super) fn work(
    plan: Plan,
    inputs: &Receiver<Input>,
    loaded: oneshot::Sender<Result<Loaded, String>>,
) {
    let (plan, books) = (Rc::new(plan), Rc::default());
    let realm = match open_realm(&plan, &books) {
        Ok((realm, found)) => (realm, loaded.send(Ok(found))).0,
        Err(cause) => return drop(loaded.send(Err(format!("{}: {cause}", plan.name)))),
    };
    let mut worker =
        Worker { plan, books, realm, restarts: 0, background: (Instant::now(), Duration::ZERO) };
    while worker.restarts <= MAX_RESTARTS && !worker.plan.shared.is_stopping.load(Ordering::Relaxed)
    {
        let due = worker.books.borrow().next_time();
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

fn open_realm(plan: &Rc<Plan>, books: &Rc<RefCell<Books>>) -> Result<(Realm, Loaded), String> {
    let (for_native, books) = (plan.clone(), books.clone());
    let realm = Realm::new(plan.shared.clone(), move |call, name, json, agent| {
        books.borrow_mut().answer(&for_native, (call, agent.0.as_deref()), &name, &json)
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

fn wire(outcome: Result<Value, String>) -> String {
    outcome
        .map_or_else(|error| json!({"error": error}), |value| json!({"value": value}))
        .to_string()
}

impl Books {
    fn new_id(&mut self) -> u64 {
        self.made += 1;
        self.made
    }

    /// `call` is the one whose `ctx` was used, which need not be the current one.
    fn answer(
        &mut self,
        plan: &Plan,
        (call, agent): (u64, Option<&str>),
        name: &str,
        json: &str,
    ) -> String {
        let open_bytes: usize = self.waits.values().map(|wait| wait.bytes).sum();
        let argument = match json.len() + open_bytes {
            _ if posse_core::text::has_too_many_values(json.as_bytes()) => {
                Err("an extension can hand over 200,000 values at a time".to_owned())
            }
            ..=MAX_OPEN_BYTES => {
                serde_json::from_str::<Value>(json).map_err(|error| error.to_string())
            }
            _ => Err(format!("an extension can hand over {} MiB at a time", MAX_OPEN_BYTES >> 20)),
        };
        let (owner, id) = (self.current, self.new_id());
        match (name, argument) {
            ("return", outcome) => self.end_call(plan, call, outcome, false),
            (_, Err(cause)) => return wire(Err(cause)),
            ("throw", Ok(cause)) => {
                self.has_failed = true;
                self.end_call(
                    plan,
                    call,
                    Err(cause.as_str().unwrap_or_default().to_owned()),
                    false,
                );
            }
            ("clearTimeout", Ok(timer)) => {
                self.waits.retain(|id, wait| timer != *id || wait.due.is_none())
            }
            _ if self
                .waits
                .values()
                .filter(|wait| wait.due.is_some() == (name == "setTimeout"))
                .count()
                >= MAX_OPEN =>
            {
                return wire(Err(format!(
                    "an extension can have {MAX_OPEN} timers, and as many open calls"
                )));
            }
            ("setTimeout", Ok(delay)) => {
                let delay = Duration::from_millis(
                    (delay.as_f64().unwrap_or(0.0) as u64).clamp(1, i32::MAX as u64),
                );
                self.waits.insert(
                    id,
                    Wait {
                        owner,
                        due: Some(Instant::now() + delay),
                        bytes: 0,
                        began: Instant::now(),
                    },
                );
                return json!({"later": id}).to_string();
            }
            (_, Ok(argument)) => match self.scope_of(call, agent).map_or_else(
                |cause| Answer::Now(Err(cause)),
                |scope| plan.services.ask(&scope, name, argument),
            ) {
                Answer::Now(outcome) => return wire(outcome),
                Answer::Later(start) => {
                    self.waits.insert(
                        id,
                        Wait { owner, due: None, bytes: json.len(), began: Instant::now() },
                    );
                    let inputs = plan.inputs.clone();
                    start(Box::new(move |outcome| drop(inputs.send(Input::Reply(id, outcome)))));
                    return json!({"later": id}).to_string();
                }
            },
        }
        "{}".to_owned()
    }

    /// A `ctx` that outlives its call stays within the bounds of its agent.
    fn scope_of(&self, call: u64, agent: Option<&str>) -> Result<Scope, String> {
        match (
            self.calls.get(&call),
            agent.and_then(|id| id.parse().ok()).filter(|id| *id != AgentId::MAIN),
        ) {
            (Some(open), _) => Ok(open.call.scope.clone()),
            (None, None) => Ok(Scope::default()),
            (None, Some(agent)) => {
                let context = self.contexts.get(&agent).ok_or("the agent's task has ended")?;
                Ok(Scope { context: Some(context.clone()), images: None })
            }
        }
    }

    fn end_call(
        &mut self,
        plan: &Plan,
        id: u64,
        outcome: Result<Value, String>,
        took_too_long: bool,
    ) {
        match (
            self.calls
                .remove(&id)
                .and_then(|open| open.call.respond)
                .filter(|respond| !respond.is_closed()),
            outcome,
        ) {
            (Some(respond), outcome) => {
                drop(respond.send(outcome.map_err(|cause| Failure { cause, took_too_long })))
            }
            (None, Err(cause)) => plan.services.complain(&cause),
            (None, Ok(_)) => {}
        }
    }

    fn deadline(&self, open: &OpenCall) -> Instant {
        let patience = if open.call.export == "executeTool" { TOOL_PATIENCE } else { TIME_LIMIT };
        // It may be waiting for what another call began.
        let waits_for_posse = self.waits.values().any(|wait| wait.due.is_none());
        let latest = open.began + LONGEST_CALL;
        if waits_for_posse { latest } else { latest.min(open.idle_since + patience) }
    }

    fn next_time(&self) -> Option<Instant> {
        let deadlines = self.calls.values().map(|open| self.deadline(open));
        deadlines.chain(self.waits.values().filter_map(|wait| wait.due)).min()
    }
}

impl Worker {
    fn begin(&mut self, mut call: Call) {
        if call.respond.as_ref().is_some_and(oneshot::Sender::is_closed) {
            return;
        }
        let (id, now) = (self.books.borrow_mut().new_id(), Instant::now());
        if let Some(context) = &call.scope.context {
            let contexts = &mut self.books.borrow_mut().contexts;
            contexts.insert(context.agent, context.clone());
            if contexts.len() > MAX_CONTEXTS {
                contexts.pop_first();
            }
        }
        let (export, input) = (call.export, std::mem::take(&mut call.input));
        self.books
            .borrow_mut()
            .calls
            .insert(id, OpenCall { call, began: now, computed: Duration::ZERO, idle_since: now });
        self.enter(id, export, id, &input);
    }

    fn end_wait(&mut self, id: u64, json: &str) {
        let Some(wait) = self.books.borrow_mut().waits.remove(&id) else { return };
        for open in self.books.borrow_mut().calls.values_mut().filter(|_| wait.due.is_none()) {
            open.idle_since = Instant::now().min(open.idle_since + wait.began.elapsed());
        }
        self.enter(wait.owner, "reply", id, json);
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        let due: Vec<_> = self
            .books
            .borrow()
            .waits
            .iter()
            .filter(|(_, wait)| wait.due.is_some_and(|due| due <= now))
            .map(|(&id, _)| id)
            .collect();
        due.into_iter().for_each(|timer| self.end_wait(timer, "{}"));
        let mut books = self.books.borrow_mut();
        let overdue: Vec<_> = books
            .calls
            .iter()
            .filter(|(_, open)| books.deadline(open) <= now)
            .map(|(&id, _)| id)
            .collect();
        // With no memory left, a promise cannot even be rejected.
        if !overdue.is_empty() && self.realm.is_spoilt() {
            drop(books);
            return self.restart();
        }
        for id in overdue {
            books.end_call(
                &self.plan,
                id,
                Err("its promise was not settled in time".to_owned()),
                true,
            );
        }
    }

    /// Runs JavaScript on the time of the call `owner`.
    fn enter(&mut self, owner: u64, entry: &str, id: u64, json: &str) {
        if self.background.0.elapsed() > PERIOD {
            self.background = (Instant::now(), Duration::ZERO);
        }
        self.books.borrow_mut().current = owner;
        let call =
            self.books.borrow().calls.get(&owner).map(|open| (open.computed, open.call.export));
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

        let mut books = self.books.borrow_mut();
        for (&id, open) in &mut books.calls {
            // No call is charged for the time of another.
            if id == owner { open.computed += took } else { open.idle_since += took }
        }
        self.background.1 += if call.is_none() { took } else { Duration::ZERO };
        let is_late = took >= left;
        let cause = if is_late {
            Some(format!("it computed for over {} s", TIME_LIMIT.as_secs()))
        } else {
            entered.err()
        };
        let has_failed = std::mem::take(&mut books.has_failed) || cause.is_some();
        if let Some(cause) = cause {
            books.waits.retain(|_, wait| wait.owner != owner);
            books.end_call(&self.plan, owner, Err(cause), is_late);
        }
        drop(books);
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
        let mut books = self.books.borrow_mut();
        books.waits.clear();
        for respond in
            std::mem::take(&mut books.calls).into_values().filter_map(|open| open.call.respond)
        {
            let _ = respond.send(Err(Failure { cause: cause.clone(), took_too_long: false }));
        }
        drop(books);
        match open_realm(&self.plan, &self.books) {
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
