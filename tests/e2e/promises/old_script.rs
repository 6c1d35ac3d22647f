//! A shell script that was written for release 0.1.0.

use posse_testkit::{Response, Seen, SeenMessage};
use serde_json::json;

use crate::rig::{POSSE, Rig, finish};

/// Each line of the task is one reply: a tool's name and its JSON, `say TEXT`, `fail` or `hang`.
/// After the last, the answer is the latest result.
fn obey(seen: &Seen) -> Response {
    let mut lines = seen.task().lines().filter(|line| !line.is_empty());
    let Some(line) = lines.nth(seen.turn()) else {
        let result = seen.messages.iter().rfind(|one| matches!(one, SeenMessage::Tool { .. }));
        return Response::text(result.map_or("Nothing is left.", SeenMessage::text));
    };
    match line.split_once(' ').unwrap_or((line, "")) {
        ("say", text) => Response::text(text),
        ("fail", _) => Response::status(400, "not today"),
        ("hang", _) => Response::text("").silent(),
        (tool, arguments) => Response::call(tool, serde_json::from_str(arguments).unwrap()),
    }
}

/// To see that the script is true to its release, set `OLD_POSSE` to that release's binary.
#[test]
fn a_script_of_release_0_1_0_still_works() {
    let rig = Rig::new(obey);
    rig.set_models(json!([{"id": "coder", "cost": {"input": 3, "output": 15}}]));
    rig.write("~/script.sh", include_str!("../../promises/script-0.1.0.sh"));
    rig.write("~/.gitconfig", "[user]\nname = Tester\nemail = tester@localhost\n");
    let binary = std::env::var_os("OLD_POSSE").unwrap_or(POSSE.into());
    let mut script = rig.program("sh");
    script.arg(rig.path("~/script.sh")).env("POSSE", binary);
    finish(script.spawn().unwrap()).ends(0, &[]);
}
