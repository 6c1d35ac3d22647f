//! An engine's open calls, timers and requests to posse, with their caps and deadlines.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use posse_core::{AgentId, CallContext};
use serde_json::{Value, json};

use super::worker::Plan;
use super::{Answer, Call, Failure, Input, Scope, TIME_LIMIT};

/// A tool may wait longer than a hook, as it holds up only its own call.
const TOOL_PATIENCE: Duration = Duration::from_secs(60);
/// Above the longest command.
const LONGEST_CALL: Duration = Duration::from_secs(15 * 60);
const MAX_OPEN: usize = 256;
const MAX_OPEN_BYTES: usize = 16 << 20;
const MAX_CONTEXTS: usize = 1024;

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
pub(super) struct OpenWork {
    made: u64,
    calls: BTreeMap<u64, OpenCall>,
    waits: BTreeMap<u64, Wait>,
    /// The call that JavaScript runs for now.
    current: u64,
    pub has_failed: bool,
    /// Those of the latest sub-agents.
    contexts: BTreeMap<AgentId, CallContext>,
}

pub(super) fn wire(outcome: Result<Value, String>) -> String {
    outcome
        .map_or_else(|error| json!({"error": error}), |value| json!({"value": value}))
        .to_string()
}

impl OpenCall {
    fn patience(&self) -> Duration {
        if self.call.export == "executeTool" { TOOL_PATIENCE } else { TIME_LIMIT }
    }
}

impl OpenWork {
    fn new_id(&mut self) -> u64 {
        self.made += 1;
        self.made
    }

    pub fn open(&mut self, call: Call) -> u64 {
        let (id, now) = (self.new_id(), Instant::now());
        if let Some(context) = &call.scope.context {
            self.contexts.insert(context.agent, context.clone());
            if self.contexts.len() > MAX_CONTEXTS {
                self.contexts.pop_first();
            }
        }
        self.calls
            .insert(id, OpenCall { call, began: now, computed: Duration::ZERO, idle_since: now });
        id
    }

    /// Makes `id` the current call. If it is open, gives how long it has computed, and its export.
    pub fn turn_to(&mut self, id: u64) -> Option<(Duration, &'static str)> {
        self.current = id;
        self.calls.get(&id).map(|open| (open.computed, open.call.export))
    }

    /// Only the current call pays for `took`: the others were held up by it.
    pub fn charge(&mut self, took: Duration) {
        for (&id, open) in &mut self.calls {
            if id == self.current { open.computed += took } else { open.idle_since += took }
        }
    }

    /// Gives the call that waited.
    pub fn end_wait(&mut self, id: u64) -> Option<u64> {
        let wait = self.waits.remove(&id)?;
        for open in self.calls.values_mut().filter(|_| wait.due.is_none()) {
            open.idle_since = Instant::now().min(open.idle_since + wait.began.elapsed());
        }
        Some(wait.owner)
    }

    pub fn forget_waits_of(&mut self, call: u64) {
        self.waits.retain(|_, wait| wait.owner != call);
    }

    pub fn fail_all(&mut self, cause: &str) {
        self.waits.clear();
        for respond in
            std::mem::take(&mut self.calls).into_values().filter_map(|open| open.call.respond)
        {
            let _ = respond.send(Err(Failure { cause: cause.to_owned(), took_too_long: false }));
        }
    }

    /// `call` is the one whose `ctx` was used, which need not be the current one.
    pub fn answer(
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

    pub fn end_call(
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
        // It may be waiting for what another call began.
        let waits_for_posse = self.waits.values().any(|wait| wait.due.is_none());
        let latest = open.began + LONGEST_CALL;
        if waits_for_posse { latest } else { latest.min(open.idle_since + open.patience()) }
    }

    pub fn timers_due(&self, now: Instant) -> Vec<u64> {
        let due = self.waits.iter().filter(|(_, wait)| wait.due.is_some_and(|due| due <= now));
        due.map(|(&id, _)| id).collect()
    }

    /// Each comes with the limit that it has passed.
    pub fn calls_overdue(&self, now: Instant) -> Vec<(u64, Duration)> {
        let limit = |open: &OpenCall| {
            if open.began + LONGEST_CALL <= now { LONGEST_CALL } else { open.patience() }
        };
        let overdue = self.calls.iter().filter(|(_, open)| self.deadline(open) <= now);
        overdue.map(|(&id, open)| (id, limit(open))).collect()
    }

    pub fn next_time(&self) -> Option<Instant> {
        let deadlines = self.calls.values().map(|open| self.deadline(open));
        deadlines.chain(self.waits.values().filter_map(|wait| wait.due)).min()
    }
}
