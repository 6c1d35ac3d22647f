//! A model that does anything that it may, and fails in each way that a real one can.

use posse::When;
use posse_testkit::{Response, Seen};
use serde_json::{Value, json};

use crate::provider::Provider;
use crate::script;
use crate::world::World;

pub fn respond(world: &World, provider: &Provider, seen: &Seen) -> Response {
    let (mut reply, delay) = (Response::text("an answer"), world.delay());
    if seen.task().starts_with(script::STEP) {
        // The audit can then tell which result a script has got.
        reply = Response::text(world.prompt());
    }
    if !world.is_calm()
        && let Some(refusal) = provider.refusal(world.now(), delay)
    {
        return refusal;
    }
    let is_fault = world.is_fault();
    if is_fault && world.chance(50) {
        return refusal(world).after(delay);
    }
    let input = 1000 + (seen.system.len() + seen.text().len()) as u64 / 3;
    let output = if world.chance(50) { seen.max_output.unwrap_or(900) } else { 20 };
    provider.bill(input, output);
    reply = reply.usage(input, output);
    if seen.last() == HOLD {
        return reply.after(std::time::Duration::from_secs(1));
    }
    if world.now() < world.silent_until {
        return reply.silent();
    }
    if is_fault {
        reply = match world.number(0..6) {
            0 => std::panic::resume_unwind(Box::new("a planned panic")),
            1 => reply.silent(),
            2 => reply.cut(),
            3 => reply.without_usage(),
            4 => reply.finish(posse::StopReason::Length),
            _ => Response::text("").usage(input, output),
        };
    } else if !seen.tools.is_empty() && world.chance(70) && world.take_fuel() {
        let is_main = seen.tools.iter().any(|tool| tool == "agents");
        for _ in 0..world.number(1..4) {
            let calls = if is_main { calls_of_main(world) } else { calls_of_any(world) };
            reply = calls.into_iter().fold(reply, |reply, (tool, call)| reply.and_call(tool, call));
        }
    } else if seen.task().starts_with('@') && world.chance(50) && world.take_fuel() {
        let _ = world.answers.send((name(seen.task()), delay));
    }
    reply.after(delay)
}

fn refusal(world: &World) -> Response {
    match world.number(0..9) {
        0..3 => Response::status(429, "slow down").header("retry-after", world.number(0..9)),
        3..5 => Response::status(500, "down"),
        5 => Response::status(401, "no key"),
        6 => Response::status(400, "context_length_exceeded"),
        7 => Response::status(429, "insufficient_quota"),
        _ => Response::status(400, "refused"),
    }
}

/// The task of an agent that only holds its slot for a second.
pub const HOLD: &str = "hold";

fn name(task: &str) -> String {
    format!("n{}", task.split('@').nth(1).unwrap())
}

type Calls = Vec<(&'static str, Value)>;

fn calls_of_main(world: &World) -> Calls {
    let spawn = || {
        let task = world.mark();
        json!({"action": "spawn", "name": name(&task), "task": task, "background": world.chance(85)})
    };
    let call = match world.number(0..100) {
        0..35 => return (0..world.number(1..5)).map(|_| ("agents", spawn())).collect(),
        35..45 => json!({"action": "send", "agent": world.agent(), "message": world.mark()}),
        45..57 => json!({"action": "wait", "all": world.chance(50)}),
        57..62 => json!({"action": "result", "agent": world.agent()}),
        62..68 => json!({"action": "close", "agent": world.agent()}),
        78..83 => {
            json!({"action": "map", "task": "{item}", "items": world.items(), "check": world.check()})
        }
        83..85 => {
            json!({"action": "workflow", "script": script::text(world), "args": script::args(world)})
        }
        85..87 => {
            let edited = world.chance(50).then(|| script::text(world));
            json!({"action": "workflow", "agent": world.agent(), "script": edited})
        }
        68..78 => return vec![("jobs", schedule(world))],
        _ => return calls_of_any(world),
    };
    vec![("agents", call)]
}

fn calls_of_any(world: &World) -> Calls {
    let monitor =
        || ("jobs", json!({"action": "monitor", "command": world.command(), "timeout_ms": 30_000}));
    match world.number(0..100) {
        0..45 => vec![("bash", json!({"command": world.command()}))],
        45..85 => vec![monitor()],
        85..87 => (0..9).map(|_| monitor()).collect(),
        _ => vec![("jobs", json!({"action": "stop", "job": world.job()}))],
    }
}

fn schedule(world: &World) -> Value {
    let kind = world.chance(40).then_some("general-purpose");
    let mut call = json!({"action": "schedule", "prompt": world.prompt(), "type": kind});
    match world.when() {
        When::In(duration) => call["in"] = json!(duration),
        When::Every(line) => (call["cron"], call["recurring"]) = (json!(line), json!(true)),
        _ => call["cron"] = json!("* * * * *"),
    }
    call
}
