//! The extensions that come with posse, and what extensions do in the terminal.

use posse_testkit::Response;
use serde_json::json;

use crate::pty::Tty;
use crate::rig::{Rig, assert_has, eventually, has};

#[test]
fn protect_blocks_edits_by_any_path() {
    let make = |path: &str| json!({"path": path, "old_string": "", "new_string": "x"});
    let rig = Rig::stepping(
        "edit",
        ["sub/../.env", "link/1.sql", "Cargo.lock", ".env.example"].map(make).to_vec(),
    );
    rig.sh("mkdir -p sub db/migrations; ln -s db/migrations link");
    rig.add_example("protect");
    let said = rig.run(&["exec", "--json", "-y", "go"]).results();
    assert_has(
        &said.join("\n"),
        &[".env holds secrets", "db/migrations/1.sql is among", "Cargo.lock is a lock file"],
    );
    assert_eq!(rig.sh("find . -type f"), "./.env.example\n");
}

#[test]
fn run_tests_hands_a_failure_back_until_it_is_mended() {
    if !has("make") {
        return;
    }
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("edit", json!({"path": "a", "old_string": "", "new_string": "wrong"})),
        2 if seen.last().contains("want right") => Response::call(
            "edit",
            json!({"path": "a", "old_string": "wrong", "new_string": seen.task()}),
        ),
        turn => Response::text(format!("answer {turn}")),
    });
    rig.write("Makefile", "test:\n\t@grep -q right a || { echo want right; exit 1; }\n");
    rig.add_example("run-tests");
    let ran = rig.run(&["exec", "--allow", "edit", "--allow", "bash(make test)", "right"]);
    assert_eq!(ran.ends(0, &["run-tests: `make test` passes"]).stdout, "answer 3\n");
    rig.sh("rm a");
    rig.run(&["exec", "--allow", "edit", "right"]).ends(0, &["`make test` was not allowed"]);
}

#[test]
fn todo_has_a_footer_an_overlay_and_labels() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("todo__add", json!({"tasks": ["Read", "Write \u{1b}[2J", "Check"]}))
            .and_call("todo__done", json!({"number": 1})),
        _ => Response::text("All set."),
    });
    rig.add_example("todo");
    let tty = Tty::start(&rig.command(&["--allow", "todo"]), 80, 24);
    tty.sees("Ask for anything").say("plan");
    ["Planned", "Ticked off", "All set.", "1/3 next: Write ␛[2J"]
        .iter()
        .for_each(|text| _ = tty.sees(text));
    tty.say("/extensions todo");
    tty.sees("Esc goes back · extension todo");
    tty.press("\x1b[B ");
    tty.sees("2. [x] Write");
    tty.press("q");
    tty.sees("2/3 next: Check");
    rig.run(&["exec", "--deny", "todo", "go"]).ends(0, &[]);
    assert_has(
        &rig.server.requests().last().unwrap().system,
        &["# Current Resources", "3. [ ] Check"],
    );
}

#[test]
fn toasts_questions_messages_and_the_emergency_stop_work_in_the_terminal() {
    let rig = Rig::new(|seen| match seen.last() {
        "from the extension" => Response::call(
            "window",
            json!({"command": "echo up; exec sleep 1001", "wait_for": "up"}),
        )
        .and_call("bash", json!({"command": "sleep 1002"})),
        _ => Response::text("Heard."),
    });
    rig.extend("a", "permissions: ['bash'], overlay: true", r#"
        export async function onBeforeUserMessageSend({ text, runtime }) {
            if (text == "secret") return { block: true, alert: "Not that" };
            await runtime.tools.call("bash", { command: "touch M" });
            await runtime.ui.toast("Toasted");
        }
        export const onAfterAssistantMessage = (ctx) => ctx.runtime.chat.runTurn("from the extension");
        export const OverlayComponent = async (ctx) => ctx.key ? (await ctx.runtime.emergencyStop(), { close: true }) : "Press to stop";
        export const onEmergencyStop = async (ctx) => (await ctx.runtime.emergencyStop(), console.log("all is stopped"));
    "#);
    let tty = Tty::start(
        &rig.command(&[
            "--allow",
            "bash(sleep *)",
            "--allow",
            "bash(echo *)",
            "--allow",
            "bash(exec *)",
        ]),
        100,
        30,
    );
    tty.sees("Ask for anything").say("secret");
    tty.sees("blocked the message: Not that");
    tty.sees("back in the editor");
    tty.say(" no more");
    tty.answer("[extension a] Run this command", "1\r");
    // A toast goes again by itself, so the screen may not have it for long.
    eventually("the toast", || tty.received().contains("Toasted"));
    tty.sees("a says");
    let sleepers =
        || rig.processes().iter().filter(|(_, line)| line.starts_with("sleep 100")).count();
    eventually("both run", || sleepers() == 2);
    tty.say("/extensions a");
    tty.sees("Press to stop");
    tty.press("x");
    tty.sees("a: all is stopped");
    assert_eq!((sleepers(), rig.path("M").exists()), (0, true));
}
