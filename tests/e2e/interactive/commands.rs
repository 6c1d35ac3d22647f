//! The commands that begin with `/`.

use posse_testkit::{MockServer, Response};
use serde_json::json;

use super::*;
use crate::pty::*;
use crate::rig::{assert_has, spawn};

#[test]
fn a_first_run_leads_through_login_to_an_answer() {
    let rig = echoing();
    let mut models = rig.server.models_json();
    models["providers"]["mock"]["apiKey"] = json!("$MOCK_KEY");
    rig.write("~/.posse/models.json", models.to_string());
    let tty = Tty::start(&rig.command(&["hello"]), 100, 40);
    tty.sees("Whose model will you use?").press("mock").loses("anthropic").press(ENTER);
    tty.sees("Paste your key for mock")
        .press(&format!("\x1b[200~{}\n\x1b[201~", MockServer::KEY))
        .press(ENTER);
    tty.sees("1. mock/coder").press(ENTER).sees("Heard 5 bytes.");
    assert!(!tty.received().contains(MockServer::KEY));
    quit(tty);
    open(&rig, &["again!"]).sees("Heard 6 bytes.");
}

#[test]
fn the_model_and_the_mode_change_for_the_next_task() {
    let rig = Rig::new(|seen| match seen.last() {
        "write" => {
            Response::call("edit", json!({"path": "made", "old_string": "", "new_string": "x"}))
        }
        _ => Response::text(format!("I am {}.", seen.model)),
    });
    let mut models = rig.server.models_json();
    models["providers"]["mock"]["models"].as_array_mut().unwrap().push(json!({"id": "large"}));
    rig.write("~/.posse/models.json", models.to_string());
    let tty = open(&rig, &["-m", "mock/coder", "who?"]);
    tty.sees("I am coder.")
        .sees(IDLE)
        .say("/model nowhere/none")
        .sees("no model matches")
        .say("/model mock/large")
        .sees("mock/large ·");
    tty.say("/mode plan").sees("· plan ·").say("write").sees("I am large.").sees(IDLE);
    assert!(!rig.path("made").exists());
    tty.say("/mode bypass").sees("· bypass ·").say("write");
    eventually("the file is written", || rig.path("made").exists());
}

#[test]
fn a_wider_limit_starts_queued_agents_at_once_and_stop_ends_them() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => calls("agents", (0..6).map(|number| spawn(&format!("w{number}")))),
        ("lead", _) => Response::text("Waiting."),
        _ => Response::text("").silent(),
    });
    let tty = open(&rig, &["lead"]);
    tty.sees("Waiting.")
        .sees("2 queued")
        .say("/subagents:settings")
        .sees("Agents at once: 4")
        .press("1");
    tty.sees("a number").press("6").press(ENTER).sees("Saved in").loses("queued");
    rig.server.wait_for(|all| all.len() == 8);
    assert!(rig.read(".pi/subagents.json").contains("\"maxConcurrent\": 6"));
    tty.say("/stop").sees("Nothing is running.");
    quit(tty);
}

#[test]
fn a_session_is_inspected_compacted_cleared_and_brought_back() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        _ if seen.tools.is_empty() => Response::text("The gist."),
        ("lead", 0) => calls("agents", [spawn("scout"), json!({"action": "wait"})]),
        ("scout", _) => Response::text("A finding.").usage(700, 70),
        ("fresh", _) => Response::text("Begun anew."),
        _ => Response::text(format!("{}\n\nDone.", "word ".repeat(400))),
    });
    let tty = open(&rig, &["lead"]);
    tty.sees("Done.").sees(IDLE).say("/nope").sees("there is no command /nope");
    tty.say("/jobs").sees("No job is running.").say("/cost").sees("700 in");
    tty.say("/subagents:sessions")
        .sees("scout (a1)")
        .press(ENTER)
        .loses("700 in")
        .sees("A finding.");
    tty.press(ESC).sees(IDLE).say("/compact").sees("Compacted from");
    tty.say("/clear").sees("has ended").sees("$0.00").say("fresh").sees("Begun anew.");
    assert_eq!(rig.server.requests().pop().unwrap().task(), "fresh");
    tty.sees(IDLE).say("/resume").sees("1 agent").press(ENTER).sees("Resumed");
    quit(tty);
}

#[test]
fn the_help_fits_a_small_screen_and_names_the_users_commands_too() {
    let rig = echoing();
    rig.write("~/.posse/commands/mine.md", "Do it my way.");
    let tty = Tty::start(&rig.command(&[]), 80, 24);
    tty.sees("mock/coder").say("/help").until("all of the help at once", |screen| {
        ["Send; while a task runs", "Ctrl-G", "/quit", "/mine"]
            .iter()
            .all(|part| screen.contains(part))
    });
}

#[test]
fn init_and_review_send_their_instructions_and_show_only_the_command() {
    let rig = Rig::new(|seen| Response::text(format!("Answer {}.", seen.turn())));
    let tty = open(&rig, &[]);
    tty.say("/init").sees("Answer 0.").sees(IDLE).say("/review the locks").sees("Answer 1.");
    let requests = rig.server.requests();
    assert_has(requests[0].last(), &["write AGENTS.md"]);
    assert_has(requests[1].last(), &["the locks", "untracked", "reviewers"]);
    let shows_only_commands = |tty: &Tty| {
        assert_has(&tty.all(), &["› /init\n\nAnswer 0.", "› /review the locks\n\nAnswer 1."]);
    };
    shows_only_commands(&tty);
    quit(tty);
    shows_only_commands(open(&rig, &["resume", "last"]).sees("Resumed"));
}

#[test]
fn cost_lists_a_maps_costliest_items_and_its_transcript_opens_to_them() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => {
            let items = Vec::from_iter((1..=13).map(|number| format!("item{number}")));
            let map = json!({"action": "map", "name": "all", "task": "{item}", "items": items});
            calls("agents", [map, json!({"action": "wait"})])
        }
        ("lead", _) => Response::text("Mapped."),
        (item, _) => Response::text(format!("Did {item}.")).usage(item[4..].parse().unwrap(), 0),
    });
    let tty = open(&rig, &["-y", "lead"]);
    let screen = tty.sees("Mapped.").sees(IDLE).say("/cost").sees("in all").all();
    let rows = screen.lines().filter(|row| row.contains(" cached "));
    let rows: Vec<_> =
        rows.map(|row| row.split_whitespace().take(4).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows.len(), 14, "{screen}");
    assert_eq!(rows[1..3], ["all 91 in 0", "item13 13 in 0"], "{screen}");
    assert_eq!(rows[11..13], ["item4 4 in 0", "3 other items 6"], "{screen}");
    tty.say("/subagents:sessions").sees("all (a1)").press(ENTER);
    tty.sees("Open an item")
        .press("item7")
        .sees("Open an item item7")
        .press(ENTER)
        .sees("Did item7.");
}
