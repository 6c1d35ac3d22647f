//! An engine's open calls, timers and requests to posse, with their caps and deadlines.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use posse_core::{AgentId, CallContext, time_limit};
use serde_json::{Value, json};

use super::{Answer, Call, Failure, Input, Scope, Setup, TIME_LIMIT};

/// A tool may stay idle for longer than a hook, because it holds up only its own call.
const TOOL_IDLE_LIMIT: Duration = Duration::from_secs(60);
/// The limit on a call's whole time. It is above the longest timeout of a command.
const MAX_CALL_TIME: Duration = Duration::from_secs(15 * 60);
const MAX_OPEN: usize = 256;
const MAX_OPEN_BYTES: usize = 16 << 20;
const MAX_CONTEXTS: usize = 1024;
/// The outcome of a request or a timer that has no value.
pub(super) const NO_VALUE: &str = "{}";

struct OpenCall {
    call: Call,
    began: Instant,
    computed: Duration,
    /// How long the call has waited while neither posse nor the engine did any work.
    idle: Duration,
}

/// Something that JavaScript waits for.
struct Wait {
    /// The call whose time limit applies when the wait ends, if that call is still open.
    owner: u64,
    /// When a timer fires. It is `None` for a request to posse.
    due: Option<Instant>,
    bytes: usize,
}

/// The work that an engine has begun and not finished. The worker and the native function share it.
#[derive(Default)]
pub(super) struct OpenWork {
    last_id: u64,
    calls: BTreeMap<u64, OpenCall>,
    waits: BTreeMap<u64, Wait>,
    /// The call that JavaScript runs for now.
    current: u64,
    pub has_failed: bool,
    /// The contexts of the latest sub-agents, for a `ctx` that outlives its call.
    contexts: BTreeMap<AgentId, CallContext>,
}

/// An outcome in the form that the prelude reads.
pub(super) fn outcome_json(outcome: Result<Value, String>) -> String {
    match outcome {
        Ok(value) => json!({"value": value}).to_string(),
        Err(error) => json!({"error": error}).to_string(),
    }
}

impl OpenCall {
    fn idle_limit(&self) -> Duration {
        if self.call.export == "executeTool" { TOOL_IDLE_LIMIT } else { TIME_LIMIT }
    }

    fn exceeded_limit(&self, now: Instant) -> Option<Duration> {
        if self.began + MAX_CALL_TIME <= now {
            return Some(MAX_CALL_TIME);
        }
        Some(self.idle_limit()).filter(|&limit| self.idle >= limit)
    }
}

impl OpenWork {
    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn open(&mut self, call: Call) -> u64 {
        let id = self.new_id();
        let now = Instant::now();
        if let Some(context) = &call.scope.context {
            self.contexts.insert(context.agent, context.clone());
            if self.contexts.len() > MAX_CONTEXTS {
                self.contexts.pop_first();
            }
        }
        self.calls.insert(
            id,
            OpenCall { call, began: now, computed: Duration::ZERO, idle: Duration::ZERO },
        );
        id
    }

    /// Makes `id` the current call. If it is open, gives how long it has computed, and its export.
    pub fn switch_to(&mut self, id: u64) -> Option<(Duration, &'static str)> {
        self.current = id;
        self.calls.get(&id).map(|open| (open.computed, open.call.export))
    }

    /// Adds `took` to the computing time of the current call.
    pub fn charge(&mut self, took: Duration) {
        if let Some(open) = self.calls.get_mut(&self.current) {
            open.computed += took;
        }
    }

    /// Adds `waited` to the idle time of every call, unless posse was working on a request.
    pub fn add_idle_time(&mut self, waited: Duration) {
        if !self.waits_for_posse() {
            for open in self.calls.values_mut() {
                open.idle += waited;
            }
        }
    }

    /// Ends the wait `id`, and returns the call that owns it.
    pub fn end_wait(&mut self, id: u64) -> Option<u64> {
        self.waits.remove(&id).map(|wait| wait.owner)
    }

    pub fn forget_waits_of(&mut self, call: u64) {
        self.waits.retain(|_, wait| wait.owner != call);
    }

    pub fn fail_all(&mut self, cause: &str) {
        self.waits.clear();
        for open in std::mem::take(&mut self.calls).into_values() {
            if let Some(respond) = open.call.respond {
                let _ = respond.send(Err(Failure::new(cause)));
            }
        }
    }

    /// Handles the request `name` from JavaScript, and returns the JSON of the answer. `call` is
    /// the call whose `ctx` was used, which need not be the current call, and `agent` is its agent.
    pub fn answer(
        &mut self,
        setup: &Setup,
        call: u64,
        agent: Option<&str>,
        name: &str,
        json: &str,
    ) -> String {
        let argument = self.parse_argument(json);
        let id = self.new_id();
        if name == "return" {
            self.end_call(setup, call, argument.map_err(|cause| Failure::new(&cause)));
            return NO_VALUE.to_owned();
        }
        let argument = match argument {
            Ok(argument) => argument,
            Err(cause) => return outcome_json(Err(cause)),
        };
        match name {
            "throw" => {
                self.has_failed = true;
                let cause = argument.as_str().unwrap_or_default();
                self.end_call(setup, call, Err(Failure::new(cause)));
                NO_VALUE.to_owned()
            }
            "clearTimeout" => {
                self.waits.retain(|id, wait| argument != *id || wait.due.is_none());
                NO_VALUE.to_owned()
            }
            _ if self.is_at_cap(name) => outcome_json(Err(format!(
                "an extension can have {MAX_OPEN} timers, and as many open calls"
            ))),
            "setTimeout" => {
                let millis = (argument.as_f64().unwrap_or(0.0) as u64).clamp(1, i32::MAX as u64);
                self.begin_wait(id, Some(Instant::now() + Duration::from_millis(millis)), 0)
            }
            _ => {
                let answer = match self.scope_of(call, agent) {
                    Ok(scope) => setup
                        .shared
                        .clock
                        .count_blocking(|| setup.services.ask(&scope, name, argument)),
                    Err(cause) => Answer::Now(Err(cause)),
                };
                match answer {
                    Answer::Now(outcome) => outcome_json(outcome),
                    Answer::Later(start) => {
                        let later = self.begin_wait(id, None, json.len());
                        let inputs = setup.inputs.clone();
                        start(Box::new(move |outcome| {
                            let _ = inputs.send(Input::Reply(id, outcome));
                        }));
                        later
                    }
                }
            }
        }
    }

    /// Parses what JavaScript hands over, unless it is too large.
    fn parse_argument(&self, json: &str) -> Result<Value, String> {
        if posse_core::text::has_too_many_values(json.as_bytes()) {
            return Err("an extension can hand over 200,000 values at a time".to_owned());
        }
        let open_bytes: usize = self.waits.values().map(|wait| wait.bytes).sum();
        if json.len() + open_bytes > MAX_OPEN_BYTES {
            return Err(format!(
                "an extension can hand over {} MiB at a time",
                MAX_OPEN_BYTES >> 20
            ));
        }
        serde_json::from_str(json).map_err(|error| error.to_string())
    }

    /// Whether the request `name` would pass its cap. Timers and requests to posse each have one.
    fn is_at_cap(&self, name: &str) -> bool {
        let is_timer = name == "setTimeout";
        self.waits.values().filter(|wait| wait.due.is_some() == is_timer).count() >= MAX_OPEN
    }

    /// Records a wait of the current call, and returns the JSON that tells the prelude its id.
    fn begin_wait(&mut self, id: u64, due: Option<Instant>, bytes: usize) -> String {
        self.waits.insert(id, Wait { owner: self.current, due, bytes });
        json!({"later": id}).to_string()
    }

    /// The scope of a request. A `ctx` that outlives its call keeps the limits of its agent.
    fn scope_of(&self, call: u64, agent: Option<&str>) -> Result<Scope, String> {
        if let Some(open) = self.calls.get(&call) {
            return Ok(open.call.scope.clone());
        }
        let agent = agent.and_then(|id| id.parse().ok()).unwrap_or(AgentId::MAIN);
        if agent == AgentId::MAIN {
            return Ok(Scope::default());
        }
        let context = self.contexts.get(&agent).ok_or("the agent's task has ended")?;
        Ok(Scope { context: Some(context.clone()), images: None })
    }

    /// Gives the caller its `outcome`. If no caller waits any more, the user is told of a failure.
    pub fn end_call(&mut self, setup: &Setup, id: u64, outcome: Result<Value, Failure>) {
        let respond = self.calls.remove(&id).and_then(|open| open.call.respond);
        if let Some(respond) = respond
            && !respond.is_closed()
        {
            let _ = respond.send(outcome);
        } else if let Err(failure) = outcome {
            setup.services.complain(&failure.cause);
        }
    }

    /// Any open request counts for every call, because a call may wait for one that another began.
    fn waits_for_posse(&self) -> bool {
        self.waits.values().any(|wait| wait.due.is_none())
    }

    pub fn timers_due(&self, now: Instant) -> Vec<u64> {
        let due = self.waits.iter().filter(|(_, wait)| wait.due.is_some_and(|due| due <= now));
        due.map(|(&id, _)| id).collect()
    }

    /// The calls whose deadline has passed, each with the limit that it has exceeded.
    pub fn calls_overdue(&self, now: Instant) -> Vec<(u64, Duration)> {
        self.calls.iter().filter_map(|(&id, open)| Some((id, open.exceeded_limit(now)?))).collect()
    }

    /// How long the engine may wait for an input before it must look at its timers and calls.
    pub fn longest_wait(&self) -> Duration {
        let deadlines = self.calls.values().map(|open| open.began + MAX_CALL_TIME);
        let next = deadlines.chain(self.waits.values().filter_map(|wait| wait.due)).min();
        let left = next.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        // Idle time is counted in short steps, so that a stall adds at most one of them.
        let has_idle_call = !self.calls.is_empty() && !self.waits_for_posse();
        if has_idle_call { left.min(time_limit::STEP) } else { left }
    }
}
