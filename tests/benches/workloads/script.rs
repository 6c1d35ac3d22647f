//! The model of the workloads. A task is a word and a number.

use std::time::Duration;

use posse_testkit::{Response, Seen};
use serde_json::json;

pub fn respond(seen: &Seen) -> Response {
    let mut words = seen.task().split(' ');
    let (kind, count) = (words.next().unwrap(), words.next().unwrap().parse().unwrap());
    let read =
        || Response::call("read", json!({"path": "a.txt", "offset": seen.turn() + 1, "limit": 32}));
    match (kind, seen.turn()) {
        ("reply", _) => pieces(count),
        ("read", turn) if turn < count => read(),
        ("bash", turn) if turn < count => {
            Response::call("bash", json!({"command": format!("echo {turn}")}))
        }
        ("child", turn) if turn < count => read().after(Duration::from_millis(50)),
        ("agents", 0) => {
            let spawn =
                |at| json!({"action": "spawn", "name": format!("child-{at}"), "task": "child 4"});
            let spawns = (0..count)
                .fold(Response::text(""), |reply, at| reply.and_call("agents", spawn(at)));
            spawns.and_call("agents", json!({"action": "wait", "all": true, "timeout_ms": 600_000}))
        }
        ("agents", _) => {
            assert_eq!(seen.last().matches("status=\"completed\"").count(), count);
            Response::text("Done.")
        }
        _ => Response::text("Done."),
    }
}

fn pieces(count: usize) -> Response {
    let event = |choice| {
        let chunk = json!({"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "coder", "choices": [choice]});
        format!("data: {chunk}\n\n")
    };
    let piece = event(json!({"index": 0, "delta": {"content": "word "}, "finish_reason": null}));
    let last =
        event(json!({"index": 0, "delta": {}, "finish_reason": "stop"})) + "data: [DONE]\n\n";
    Response::raw_pieces(std::iter::repeat_n(piece, count).chain([last]))
}
