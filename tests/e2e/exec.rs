use std::process::Stdio;

use posse_testkit::{Latch, MockServer, Response};
use serde_json::{Value, json};

use crate::rig::{Rig, finish};

fn echo() -> Rig {
    Rig::new(|seen| Response::text(seen.task()))
}

#[test]
fn the_answer_goes_to_stdout_and_the_rest_to_stderr() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::text("Let me \x1b[2Jlook.").and_call("read", json!({"path": "notes.txt"})),
        _ => Response::text(format!("It says: {}", seen.last())),
    });
    rig.write("notes.txt", "heron\n");
    let ran = rig.run(&["exec", "What is the word?"]);
    assert_eq!(ran.ends(0, &[]).stdout, "It says: 1\theron\n");
    assert_eq!(
        ran.stderr.split_once(", to resume: posse exec --resume ").unwrap().0,
        "Let me ␛[2Jlook.\nread notes.txt\n0 agents, 0 refused calls, 30 tokens, cost unknown"
    );
    assert_eq!(rig.server.connections(), 1);
}

#[test]
fn json_tells_the_whole_run() {
    let rig = Rig::calling("bash", json!({"command": "echo hi"}));
    let mut models = rig.server.models_json();
    models["providers"]["mock"]["models"][0]["cost"] = json!({"input": 25_000, "output": 50_000});
    rig.write("~/.posse/models.json", models.to_string());
    let mut events = rig.run(&["exec", "--json", "-y", "go"]).ends(0, &["$1.0000"]).events();
    let session = events[0]["session"].take();
    assert!(session.is_string());
    let usage = |turns: u32| {
        json!({"input_tokens": 10 * turns, "cached_tokens": 0, "output_tokens": 5 * turns,
               "cost_usd": 0.5 * f64::from(turns), "unconfirmed_usd": 0.0})
    };
    let limits = json!({"maxConcurrent": 4, "maxOpen": 64, "defaultMaxTurns": 0, "graceTurns": 5});
    let expected = [
        json!({"type": "run:started", "version": env!("CARGO_PKG_VERSION"), "session": null,
               "model": "mock/coder", "workspace": rig.path("").canonicalize().unwrap()}),
        json!({"type": "subagents:settings_loaded", "settings": limits}),
        json!({"type": "turn:completed", "text": "", "model": "mock/coder", "usage": usage(1)}),
        json!({"type": "tool:called", "call": "call_0_0", "name": "bash",
               "arguments": {"command": "echo hi"}}),
        json!({"type": "tool:finished", "call": "call_0_0", "name": "bash", "output": "hi\n",
               "failed": false, "refused": false}),
        json!({"type": "turn:completed", "text": "hi\n", "model": "mock/coder", "usage": usage(1)}),
        json!({"type": "run:completed", "status": "done", "answer": "hi\n", "error": null,
               "usage": usage(2), "refused": 0, "agents_failed": 0}),
    ];
    let numbered = |(seq, mut event): (u32, Value)| {
        (event["seq"], event["agent"]) = (json!(seq), json!("main"));
        event
    };
    assert_eq!(events, (1..).zip(expected).map(numbered).collect::<Vec<_>>());
}

#[test]
fn piped_input_joins_the_prompt_or_is_the_prompt() {
    let rig = echo();
    assert_eq!(rig.pipe(b"the log", &["exec", "Explain:"]).stdout, "Explain:\n\nthe log\n");
    assert_eq!(rig.pipe(b"\xef\xbb\xbfall", &["exec", "-"]).stdout, "all\n");
    assert_eq!(rig.pipe(b"\xff\xfeh\0\xe9\0", &["exec"]).stdout, "hé\n");
    assert_eq!(rig.pipe(b"caf\xe9", &["exec"]).ends(0, &["not UTF-8"]).stdout, "caf\u{fffd}\n");
}

#[test]
fn a_pipe_that_stays_silent_is_skipped() {
    let rig = echo();
    let mut child = rig.command(&["exec", "alone"]).stdin(Stdio::piped()).spawn().unwrap();
    let _held_open = child.stdin.take();
    assert_eq!(finish(child).ends(0, &["silent for 3 s"]).stdout, "alone\n");
}

#[test]
fn max_turns_ends_the_run_with_3() {
    let rig = Rig::new(|seen| Response::call("read", json!({"path": seen.turn().to_string()})));
    let ran = rig.run(&["exec", "--json", "--max-turns", "4", "go"]);
    assert_eq!(ran.ends(3, &["limit of 4 turns"]).completed()["status"], "limit");
    assert_eq!(rig.server.requests().len(), 4);
}

#[test]
fn a_command_needs_a_rule_or_bypass_and_a_deny_rule_beats_both() {
    let rig = Rig::calling("bash", json!({"command": "touch M"}));
    let makes_marker = |flags: &[&str], stderr: &str| {
        rig.run(&[&["exec", "go"], flags].concat()).ends(0, &[stderr]);
        std::fs::remove_file(rig.path("M")).is_ok()
    };
    assert!(!makes_marker(&[], "--allow 'bash(touch"));
    assert!(!makes_marker(&["--allow", "bash(git *)"], "1 refused call,"));
    assert!(makes_marker(&["--allow", "bash(touch *)"], "0 refused calls"));
    assert!(makes_marker(&["-y"], "0 refused calls"));
    assert!(!makes_marker(&["-y", "--deny", "bash(touch *)"], "deny rule"));

    rig.write(".posse/settings.json", r#"{"mode": "bypass"}"#);
    assert!(!makes_marker(&[], "1 refused call,"), "a project cannot loosen the gate");
    rig.write("~/.posse/settings.json", r#"{"mode": "bypass"}"#);
    assert!(makes_marker(&[], "0 refused calls"));
    assert!(!makes_marker(&["--mode", "default"], "1 refused call,"));
}

#[test]
fn instructions_reach_the_model_from_the_home_down_to_the_workspace() {
    let rig = echo();
    rig.write("~/.posse/AGENTS.md", "Be kind.");
    rig.write(".git/HEAD", "ref: refs/heads/main\n");
    rig.write("AGENTS.md", "Use tabs.");
    rig.write("app/CLAUDE.md", "Run make.");
    rig.run(&["exec", "-C", "app", "hi"]).ends(0, &[]);
    let system = rig.server.requests().remove(0).system;
    let places = ["Be kind.", "Use tabs.", "Run make."].map(|text| system.find(text).unwrap());
    assert!(places.is_sorted());
}

#[test]
fn the_key_reaches_no_command_file_tool_output_or_journal() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "echo \"[$LAB_KEY] [$GROQ_API_KEY]\""}))
            .and_call("read", json!({"path": "link"})),
        _ => Response::text(seen.since_reply()),
    });
    let mut models = rig.server.models_json();
    models["providers"]["mock"]["apiKey"] = json!("LAB_KEY");
    rig.write("~/.posse/models.json", models.to_string());
    rig.write(
        "~/.posse/auth.json",
        json!({"other": {"type": "api_key", "key": MockServer::KEY}}).to_string(),
    );
    std::os::unix::fs::symlink(rig.path("~/.posse/auth.json"), rig.path("link")).unwrap();
    let mut command = rig.command(&["exec", "-y", "go"]);
    command
        .env("LAB_KEY", MockServer::KEY)
        .env("GROQ_API_KEY", "for-tests")
        .env("POSSE_LOG", "trace");
    let ran = finish(command.spawn().unwrap());
    assert!(ran.ends(0, &["agent{id=main}"]).stdout.starts_with("[] [for-tests]\n"));
    let mut written = ran.stdout + &ran.stderr;
    for file in rig.sh("find ~/.posse/sessions -type f").lines() {
        written += &String::from_utf8_lossy(&std::fs::read(file).unwrap());
    }
    assert!(!written.contains(MockServer::KEY));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |_| Response::text("nobody reads this").held_until(&held));
    let mut child = rig.command(&["exec", "--json", "go"]).spawn().unwrap();
    drop(child.stdout.take());
    latch.open();
    assert!(!finish(child).ends(0, &[]).stderr.contains("error"));
}

#[cfg(target_os = "linux")]
#[test]
fn an_answer_that_cannot_be_written_fails_the_run() {
    let (rig, full) = (echo(), std::fs::File::options().write(true).open("/dev/full").unwrap());
    let child = rig.command(&["exec", "go"]).stdout(full).spawn().unwrap();
    finish(child).ends(1, &["cannot write to standard output"]);
}

#[test]
fn many_runs_share_one_new_store() {
    let rig = echo();
    let runs: Vec<_> = (0..8).map(|_| rig.command(&["exec", "go"]).spawn().unwrap()).collect();
    for run in runs {
        assert_eq!(finish(run).ends(0, &[]).stdout, "go\n");
    }
}

#[test]
fn the_log_has_a_span_for_each_agent_turn_and_call() {
    let rig = Rig::calling("read", json!({"path": "."}));
    let child = rig.command(&["exec", "go"]).env("POSSE_LOG", "posse=info").spawn().unwrap();
    crate::rig::finish(child).ends(0, &[r#"agent{id=main}:turn{number=1}:tool{name="read"}"#]);
}

#[test]
fn arguments_of_very_many_values_are_refused_unparsed() {
    let rig = Rig::calling("read", json!({"path": ".", "rows": vec![0; 200_001]}));
    let ran = rig.run(&["exec", "go"]);
    assert!(ran.ends(0, &[]).stdout.contains("over 200,000 values"), "{ran:?}");
}
