//! Serves a scripted model, to try the interactive session with no key. It prints a
//! `models.json`, and runs until its input ends. A prompt picks a scene by its first word:
//! `review`, `watch`, `remind` or `edit`.

use std::time::Duration;

use posse_testkit::{MockServer, Response, Seen};
use serde_json::json;

const PARTS: [&str; 6] = ["core", "scheduler", "registry", "gate", "store", "tools"];

const ANSWER: &str = "## Findings\n\nAll **six** reviews are in, and only `gate` needs work.\n\n\
    | Crate | Verdict |\n|---|---|\n| core | sound |\n| gate | one gap |\n\n\
    1. Check the rule before the mode.\n2. Add a test:\n\n\
    ```rust\n#[test]\nfn deny_wins() {\n    // Even in bypass.\n    assert!(judge(\"rm x\", 2).is_refused());\n}\n```";

fn lead(seen: &Seen) -> Response {
    let news = seen.since_reply();
    let spawn = |part| json!({"action": "spawn", "name": part, "type": "Explore", "task": format!("Review crates/{part}"), "max_turns": 12});
    match news.split_whitespace().next().unwrap_or_default().to_lowercase().as_str() {
        "review" => PARTS
            .iter()
            .fold(Response::text("I will give each crate its own reviewer."), |reply, part| {
                reply.and_call("agents", spawn(part))
            }),
        "watch" => Response::call(
            "jobs",
            json!({"action": "monitor", "name": "clock", "command": "while sleep 9; do date; done"}),
        ),
        "remind" => Response::call(
            "jobs",
            json!({"action": "schedule", "name": "stretch", "in": "10s", "prompt": "Time to stretch"}),
        ),
        "edit" => Response::call(
            "edit",
            json!({"path": "notes.md", "old_string": "", "new_string": format!("# Notes\n\nTurn {}\n", seen.turn())}),
        ),
        _ if news.contains("crates/tools is") => {
            Response::text(ANSWER).slow(Duration::from_millis(15))
        }
        _ if news.starts_with('<') => Response::text("Noted."),
        _ => Response::text("I will report when there is news."),
    }
}

fn reviewer(seen: &Seen, folder: &str) -> Response {
    let rank = PARTS.iter().position(|part| folder.ends_with(part)).unwrap_or(0) as u64;
    let reply = match seen.turn() {
        0 => Response::call("read", json!({"path": format!("{folder}/src")})),
        1 => Response::call("read", json!({"path": format!("{folder}/src/lib.rs")})),
        2 => Response::call("read", json!({"path": format!("{folder}/Cargo.toml")})),
        _ => Response::text(format!("{folder} is in good order.")),
    };
    reply.after(Duration::from_millis(1000 + 600 * rank))
}

fn main() -> std::io::Result<()> {
    let server = MockServer::start(|seen| {
        let reply = match seen.task().strip_prefix("Review crates/") {
            Some(part) => reviewer(seen, &format!("crates/{part}")),
            None => lead(seen),
        };
        reply.usage(1500 + seen.text().len() as u64 / 4, 60)
    });
    println!("{}", server.models_json());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop)
}
