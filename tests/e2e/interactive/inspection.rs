//! `/context`, `/thinking`, `/permissions` and `/mcp`, and the model's reasoning.

use posse_core::Thinking;
use posse_testkit::Latch;
use serde_json::json;

use super::*;
use crate::rig::POSSE;

#[test]
fn context_names_what_is_largest_and_asks_no_model() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("read", json!({"path": "large"})),
        _ => Response::text("Read.").usage(10_000, 1),
    });
    rig.write("large", "a line of words\n".repeat(1500));
    let tty = open(&rig, &["go"]);
    tty.sees("Read.").sees(IDLE).say("/context").sees("About 10.0k of");
    let screen = tty.all();
    assert!(
        screen.find("Results of read").unwrap() < screen.find("Descriptions of tools").unwrap()
    );
    assert_eq!(rig.server.requests().len(), 2);
}

#[test]
fn thinking_changes_for_the_next_task_and_outlasts_a_resume() {
    let rig = echoing();
    rig.set_models(json!([{"id": "coder", "reasoning": true}]));
    let level = || rig.server.requests().pop().unwrap().thinking;
    let tty = open(&rig, &["--thinking", "low", "a"]);
    tty.sees("Heard 1 bytes.").sees(IDLE).say("/thinking hard").sees("is no thinking level");
    assert_eq!(level(), Some(Thinking::Low));
    tty.say("/thinking").sees("Thinking (now low)").press("5").sees("Thinking is high");
    tty.say("bb").sees("Heard 2 bytes.");
    assert_eq!(level(), Some(Thinking::High));
    quit(tty);
    open(&rig, &["-c", "ccc"]).sees("Heard 3 bytes.");
    assert_eq!(level(), Some(Thinking::High));
}

#[test]
fn a_rule_that_was_saved_for_the_project_is_listed_and_removed() {
    let rig = Rig::new(|seen| match seen.last() {
        "go" => Response::call("bash", json!({"command": "touch a"})),
        _ => Response::text("Ran."),
    });
    let tty = open(&rig, &["--deny", "bash(rm *)", "go"]);
    tty.answer("Run this command?", "3").sees("Ran.").sees(IDLE).say("/permissions");
    tty.sees("denied").sees("always allowed in this project").sees("2. Remove bash(touch a)");
    assert!(!tty.all().contains("Remove bash(rm"));
    tty.press("2").sees("Removed bash(touch a).").say("go").sees("Run this command?");
    assert!(!rig.read("~/.posse/allowed.json").contains("touch"));
}

#[test]
fn mcp_lists_each_server_with_its_tools_or_its_failure() {
    let rig = echoing();
    let servers =
        json!({"own": {"command": POSSE, "args": ["mcp"]}, "broken": {"command": "/no/such"}});
    rig.write("~/.posse/settings.json", json!({"mcpServers": servers}).to_string());
    let tty = open(&rig, &[]);
    // A server that is slow to start is listed as such, so the command is repeated.
    let mut listings = 0;
    eventually("both servers have been tried", || {
        listings += 1;
        tty.say("/mcp");
        eventually("the listing", || tty.all().matches("\n  own ").count() == listings);
        tty.all().contains("window") && tty.all().contains("no tools")
    });
    tty.sees("1 tool").sees("no tools");
}

#[test]
fn reasoning_shows_as_it_streams_and_is_then_folded() {
    let latch = Latch::new();
    let held = latch.clone();
    let thoughts: String = (1..=9).map(|number| format!("thought {number}\n")).collect();
    let rig =
        Rig::new(move |_| Response::text("").reasoning(&thoughts).last_chunk_held_until(&held));
    let tty = open(&rig, &["go"]);
    tty.sees("thought 9");
    assert!(!tty.all().contains("thought 1"));
    latch.open();
    tty.sees(IDLE).loses("thought 9").press("\x0f").sees("thought 1");
}
