//! Each mistake gets its cause and the next step.

use posse_testkit::{MockServer, Response};
use serde_json::json;

use crate::rig::Rig;

fn ok() -> Rig {
    Rig::new(|_| Response::text("ok"))
}

#[test]
fn with_no_model_the_ways_to_get_one_are_shown() {
    let rig = ok();
    std::fs::remove_dir_all(rig.path("~/.posse")).unwrap();
    let ran = rig.run(&["exec", "--json", "hi"]);
    ran.ends(2, &["OPENAI_API_KEY", "-m ollama/NAME", "posse demo"]);
    assert_eq!(ran.completed()["status"], "failed");
    assert!(!rig.path("~/.posse").exists());
}

#[test]
fn bad_flags_make_no_request() {
    let rig = ok();
    for (flags, cause) in [
        (&["-m", "codr"][..], "mock/coder"),
        (&["--thinking", "hard"], "xhigh"),
        (&["--mode", "yolo"], "bypass"),
        (&["--allow", "bash(ls"], "bash(ls"),
        (&["--max-turns", "many"], "many"),
        (&["-C", "nowhere"], "cannot work in nowhere"),
    ] {
        rig.run(&[&["exec", "hi"], flags].concat()).ends(2, &[cause]);
    }
    rig.run(&["exec", " "]).ends(2, &["there is no task"]);
    rig.pipe(&vec![b'x'; (1 << 20) + 1], &["exec", "hi"]).ends(2, &["over 1 MiB"]);
    assert_eq!(rig.server.requests().len(), 0);
}

#[test]
fn a_broken_config_file_is_named_with_the_place_and_the_cause() {
    for (file, content, cause) in [
        ("~/.posse/settings.json", "{\n  \"permissions\": {\"deny\": [}\n}", "line 2"),
        ("~/.posse/settings.json", r#"{"permissions": {"deny": ["bash("]}}"#, "permissions.deny"),
        ("~/.posse/settings.json", r#"{"mode": "wild"}"#, "`wild` is no mode"),
        ("~/.posse/models.json", r#"{"providers": {"p": {"models": 7}}}"#, "providers.p.models"),
        (".pi/subagents.json", r#"{"maxConcurrent": 0}"#, "from 1 to 1024"),
    ] {
        let rig = ok();
        rig.write(file, content);
        rig.run(&["exec", "hi"]).ends(2, &[file.trim_start_matches('~'), cause]);
    }
}

#[test]
fn an_unknown_key_is_only_a_warning() {
    let rig = ok();
    rig.write("~/.posse/settings.json", r#"{"modle": "x"}"#);
    rig.run(&["exec", "hi"]).ends(0, &["warning: ", "modle"]);
}

#[test]
fn a_bad_key_fails_at_once_and_is_not_shown() {
    let rig = ok();
    let models =
        rig.server.models_json().to_string().replace(MockServer::KEY, "sk-wrong-0123456789");
    rig.write("~/.posse/models.json", models);
    let ran = rig.run(&["exec", "hi"]);
    assert!(!ran.ends(1, &["401", "key"]).stderr.contains("sk-wrong-0123456789"));
    assert_eq!(rig.server.refusals().len(), 1);
}

#[test]
fn a_stream_that_is_always_cut_runs_nothing_and_ends_the_run() {
    let edit = json!({"path": "M", "old_string": "", "new_string": "x"});
    let rig = Rig::new(move |_| Response::text("Half").and_call("edit", edit.clone()).cut());
    rig.write("~/.posse/settings.json", r#"{"retry": {"attempts": 2}}"#);
    let ran = rig.run(&["exec", "-y", "hi"]);
    assert_eq!(ran.ends(1, &["retrying in 0.", "gave up after attempt 2"]).stdout, "");
    assert!(!rig.path("M").exists());
}

#[test]
fn a_failed_call_is_a_result_and_the_task_goes_on() {
    for (tool, arguments, cause) in [
        ("read", json!({"path": "missing.txt"}), "missing.txt"),
        ("read", json!({"path": 7}), "Invalid arguments: path"),
        ("teleport", json!({}), "Your tools: read, edit, bash"),
        ("agents", json!({"action": "send", "agent": "a9", "message": "hi"}), "no agent `a9`"),
        ("agents", json!({"action": "spawn", "task": "t", "model": "codr"}), "mock/coder"),
    ] {
        let ran = Rig::calling(tool, arguments).run(&["exec", "go"]);
        assert!(ran.ends(0, &[]).stdout.contains(cause), "{ran:?}");
    }
}

#[test]
fn a_damaged_store_is_refused_untouched() {
    let (rig, store) = (ok(), "~/.posse/sessions/sessions.db");
    rig.write(store, "not a database, but precious ".repeat(99));
    rig.run(&["exec", "hi"]).ends(2, &["sessions.db", "damaged"]);
    assert_eq!(rig.read(store), "not a database, but precious ".repeat(99));
}

#[test]
fn acp_does_not_list_the_flags_that_it_refuses() {
    let rig = ok();
    let [acp, exec] = ["acp", "exec"].map(|command| rig.run(&[command, "--help"]).stdout);
    assert!(acp.contains("--model"), "{acp}");
    for flag in ["-C", "--session-id"] {
        rig.run(&["acp", flag, "x"]).ends(2, &["the editor chooses"]);
        assert!(exec.contains(flag) && !acp.contains(flag), "{acp}");
    }
}
