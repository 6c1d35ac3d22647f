//! `PreToolUse` hooks on the main agent's calls.

use super::*;
use crate::pty::Tty;
use crate::rig::with_enough_time;

#[test]
fn calls_have_the_names_that_scripts_expect() {
    let rig = making(vec![
        bash("echo \"it's\" $HOME"),
        create("a.txt", "one"),
        ("edit", json!({"path": "./a.txt", "old_string": "one", "new_string": "two"})),
        ("read", json!({"path": "a.txt", "limit": 1})),
        ("grep", json!({"pattern": "two"})),
        ("find", json!({"pattern": "*.txt"})),
    ]);
    rig.write("~/.posse/agents/all.md", "Has every tool.");
    set_hooks(&rig, hook("PreToolUse", "*", LOG));
    rig.run(&["exec", "-y", "--agent", "all", "go"]).ends(0, &[]);

    let folder = rig.path("").canonicalize().unwrap();
    let file = folder.join("a.txt");
    let inputs = logged(&rig);
    let calls: Vec<_> =
        inputs.iter().map(|one| json!([one["tool_name"], one["tool_input"]])).collect();
    assert_eq!(
        calls,
        [
            json!(["Bash", {"command": "echo \"it's\" $HOME"}]),
            json!(["Write", {"file_path": file, "content": "one"}]),
            json!(["Edit", {"file_path": file, "old_string": "one", "new_string": "two"}]),
            json!(["Read", {"file_path": file, "limit": 1}]),
            json!(["Grep", {"pattern": "two", "path": folder}]),
            json!(["Glob", {"pattern": "*.txt", "path": folder}]),
        ]
    );
    assert_eq!(inputs[0]["cwd"], json!(folder));
    assert_eq!(inputs[0]["hook_event_name"], "PreToolUse");
    assert_eq!(inputs[0]["permission_mode"], "bypassPermissions");
    assert_has(&rig.run(&["sessions"]).stdout, &[inputs[0]["session_id"].as_str().unwrap()]);
}

#[test]
fn a_matcher_and_a_condition_select_calls() {
    let rig = making(vec![bash("true && touch M")]);
    let is_blocked = |hooks| {
        set_hooks(&rig, hooks);
        rig.run(&["exec", "-y", "go"]).ends(0, &[]);
        std::fs::remove_file(rig.path("M")).is_err()
    };
    for (matcher, blocks) in
        [("", true), ("Edit|Bash", true), ("^Ba.*", true), ("Bas", false), ("mcp__.*", false)]
    {
        assert_eq!(is_blocked(hook("PreToolUse", matcher, "exit 2")), blocks, "{matcher}");
    }
    for (condition, blocks) in [("Bash(touch *)", true), ("Bash(git *)", false)] {
        let hooks = json!({"PreToolUse": [{"hooks": [{"command": "exit 2", "if": condition}]}]});
        assert_eq!(is_blocked(hooks), blocks, "{condition}");
    }
}

#[test]
fn a_guard_that_refuses_or_cannot_decide_blocks_and_one_that_exits_with_1_does_not() {
    let rig = making(vec![bash("touch M")]);
    let unknown_input = json!({"hookSpecificOutput": {"updatedInput": {"sandbox": false}}});
    for (command, reason) in [
        (refusing("touch"), "not that"),
        (deciding("deny"), "my reason"),
        (format!("echo checking; {}", deciding("deny")), "my reason"),
        (format!("{}; echo no >&2; exit 2", deciding("allow")), "no"),
        (printing(json!({"decision": "block", "reason": "the old way"})), "the old way"),
        (deciding("ask"), "nobody can be asked"),
        (deciding("defer"), "`defer`"),
        (printing(unknown_input), "`sandbox`"),
        (r#"echo '{"decision": "block", "reason": "a "b""}'"#.into(), "not valid"),
    ] {
        set_hooks(&rig, hook("PreToolUse", "Bash", &command));
        assert_has(&rig.run(&["exec", "-y", "go"]).ends(0, &[]).stdout, &["Blocked", reason]);
        assert!(!rig.path("M").exists(), "{command}");
    }
    set_hooks(&rig, hook("PreToolUse", "Bash", "echo broken >&2; exit 1"));
    rig.run(&["exec", "-y", "go"]).ends(0, &["exited with 1: broken"]);
    assert!(rig.path("M").exists());
}

#[test]
fn a_guard_that_never_ends_is_ended_and_blocks() {
    let rig = making(vec![bash("touch M")]);
    with_enough_time("the hook begins", 300, |limit_ms| {
        let command = "sleep 1000 & touch ~/began; yes";
        let endless = json!({"command": command, "timeout": limit_ms as f64 / 1000.0});
        set_hooks(&rig, json!({"PreToolUse": [{"hooks": [endless]}]}));
        assert_has(&rig.run(&["exec", "-y", "go"]).ends(0, &["timeout"]).stdout, &["Blocked"]);
        rig.path("~/began").exists()
    });
    assert!(!rig.path("M").exists());
    eventually("the hook's processes are gone", || rig.processes().is_empty());
}

#[test]
fn a_guard_whose_refusal_follows_too_much_output_still_blocks() {
    let rig = making(vec![bash("touch M")]);
    let command = format!("yes | head -c 5000000; {}", deciding("deny"));
    set_hooks(&rig, hook("PreToolUse", "Bash", &command));
    let ran = rig.run(&["exec", "-y", "go"]);
    assert_has(&ran.ends(0, &["4 MiB or more"]).stdout, &["Blocked"]);
    assert!(!rig.path("M").exists());
}

#[test]
fn a_hook_need_not_read_a_long_input_and_gets_no_key() {
    let rig = making(vec![create("long.txt", &"line\n".repeat(40_000))]);
    set_hooks(&rig, hook("PreToolUse", "Write", "env > \"$HOME/env\""));
    let mut command = rig.command(&["exec", "-y", "go"]);
    finish(command.env("OPENROUTER_API_KEY", "private").spawn().unwrap()).ends(0, &[]);
    assert_eq!(rig.read("long.txt").len(), 200_000);
    let environment = rig.read("~/env");
    assert!(environment.contains("CLAUDE_PROJECT_DIR=/") && !environment.contains("private"));
}

#[test]
fn allow_spares_a_question_but_lifts_no_deny_rule_and_no_plan() {
    let rig = making(vec![bash("touch M")]);
    set_hooks(&rig, hook("PreToolUse", "Bash", &deciding("allow")));
    rig.run(&["exec", "--deny", "bash(touch *)", "go"]).ends(0, &[]);
    rig.run(&["exec", "--mode", "plan", "go"]).ends(0, &[]);
    assert!(!rig.path("M").exists());
    rig.run(&["exec", "go"]).ends(0, &[]);
    assert!(rig.path("M").exists());
}

#[test]
fn allow_does_not_let_a_command_leave_the_sandbox() {
    let rig = making(vec![("bash", json!({"command": "touch M", "escalate": true}))]);
    set_hooks(&rig, hook("PreToolUse", "Bash", &deciding("allow")));
    rig.run(&["exec", "--mode", "auto", "go"]).ends(0, &[]);
    assert!(!rig.path("M").exists());
}

#[test]
fn ask_puts_a_question_even_in_bypass() {
    let rig = making(vec![bash("touch M")]);
    set_hooks(&rig, hook("PreToolUse", "Bash", &deciding("ask")));
    let tty = Tty::start(&rig.command(&["-y", "go"]), 200, 30);
    tty.sees("Run this command?").sees(": my reason");
    assert!(!rig.path("M").exists());
    tty.answer("Run this command?", "1").sees("No output");
    assert!(rig.path("M").exists());
}

#[test]
fn a_changed_input_runs_and_is_what_the_gate_judges() {
    let rig = making(vec![bash("touch asked")]);
    let changed = json!({"hookSpecificOutput": {"updatedInput": {"command": "mkdir changed"}}});
    set_hooks(&rig, hook("PreToolUse", "Bash", &printing(changed)));
    rig.run(&["exec", "-y", "--deny", "bash(mkdir *)", "go"]).ends(0, &[]);
    assert!(!rig.path("changed").exists());
    rig.run(&["exec", "-y", "go"]).ends(0, &[]);
    assert!(rig.path("changed").exists() && !rig.path("asked").exists());
}

#[test]
fn a_guard_on_bash_sees_monitors_and_terminals() {
    let rig = making(vec![
        ("jobs", json!({"action": "monitor", "name": "m", "command": "touch forbidden"})),
        ("window", json!({"command": "touch forbidden"})),
        ("window", json!({"command": "cat"})),
        ("window", json!({"input": "touch forbidde", "keys": ["n", "Enter"]})),
    ]);
    set_hooks(&rig, hook("PreToolUse", "Bash", &refusing("forbidden")));
    let results = rig.run(&["exec", "-y", "--json", "go"]).results();
    let blocked: Vec<_> = results.iter().map(|result| result.contains("not that")).collect();
    assert_eq!(blocked, [true, true, false, true], "{results:?}");
}

#[test]
fn a_guard_sees_both_names_of_a_link() {
    let rig =
        making(vec![("read", json!({"path": "alias"})), ("read", json!({"path": ".env.local"}))]);
    rig.sh("echo KEY > .env; ln -s .env alias; echo KEY > plain; ln -s plain .env.local");
    set_hooks(&rig, hook("PreToolUse", "Read", &refusing("/.env")));
    assert!(!rig.run(&["exec", "-y", "go"]).ends(0, &[]).stdout.contains("KEY"));
}

#[test]
fn continue_false_ends_the_task() {
    let rig = making(vec![bash("touch M")]);
    let stop = printing(json!({"continue": false, "stopReason": "out of hours"}));
    set_hooks(&rig, hook("PreToolUse", "Bash", &stop));
    rig.run(&["exec", "-y", "go"]).ends(1, &["`: out of hours", "it was stopped"]);
    assert!(!rig.path("M").exists() && rig.server.requests().len() == 1);
}

#[test]
fn what_posse_cannot_do_is_said_and_a_guard_that_cannot_be_read_stops_the_run() {
    let rig = making(vec![bash("true")]);
    let output = printing(json!({"systemMessage": "mind the gap", "terminalSequence": "x"}));
    set_hooks(
        &rig,
        json!({
            "Notification": [{"hooks": [{"command": "true"}]}],
            "SubagentStop": [{"hooks": [{"command": "echo $CLAUDE_TOOL_INPUT"}]}],
            "Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}]}],
            "SessionStart": [{"matcher": "compact", "hooks": [{"command": "true"}]}],
            "PostToolUse": [{"hooks": [{"command": output, "async": true}]}],
        }),
    );
    let said = [
        "`Notification`",
        "type `prompt`",
        "only the sources",
        "`async`",
        "`CLAUDE_TOOL_…`",
        ": mind the gap",
        "ignores: terminalSequence",
    ];
    rig.run(&["exec", "-y", "go"]).ends(0, &said);
    set_hooks(&rig, hook("PreToolUse", "Bash(", "exit 2"));
    rig.run(&["exec", "-y", "go"]).ends(2, &["settings.json", "`Bash(` cannot be read"]);
}

#[test]
fn a_guard_is_told_the_folder_that_a_command_names() {
    let rig = making(vec![("bash", json!({"command": "touch M", "workdir": "private"}))]);
    rig.sh("mkdir private");
    set_hooks(&rig, hook("PreToolUse", "Bash", &refusing(r#"/private""#)));
    assert_has(&rig.run(&["exec", "-y", "go"]).ends(0, &[]).stdout, &["not that"]);
    assert!(!rig.path("private/M").exists());
}

fn set_hook_with_condition(rig: &Rig, condition: &str, command: &str) {
    set_hooks(rig, json!({"PreToolUse": [{"hooks": [{"command": command, "if": condition}]}]}));
}

#[test]
fn a_condition_means_what_it_means_in_claude_code() {
    let write = create("src/a.ts", "x");
    let read = ("read", json!({"path": "src/.env"}));
    let read_in_home = ("read", json!({"path": "~/notes"}));
    for (call, condition, blocks) in [
        (&write, "Edit(*.ts)", true),
        (&write, "Write(*.ts)", true),
        (&write, "Edit(/src/**)", true),
        (&write, "Write", true),
        (&write, "Edit(*.rs)", false),
        (&read, "Read(.env)", true),
        (&read, "Read(/.env)", false),
        (&read_in_home, "Read(~/notes)", true),
    ] {
        let rig = making(vec![call.clone()]);
        rig.write("src/.env", "x");
        rig.write("~/notes", "x");
        set_hook_with_condition(&rig, condition, "exit 2");
        let ran = rig.run(&["exec", "-y", "go"]);
        assert_eq!(ran.ends(0, &[]).stdout.contains("Blocked"), blocks, "{condition}: {ran:?}");
        assert!(!ran.stderr.contains("warning"), "{ran:?}");
    }
}

#[test]
fn a_guard_whose_condition_cannot_be_translated_runs_with_a_warning() {
    let call = json!({"action": "spawn", "name": "child", "task": "child", "type": "Explore"});
    let rig = making(vec![("agents", call)]);
    set_hook_with_condition(&rig, "Agent(Explore)", "exit 2");
    let ran = rig.run(&["exec", "-y", "go"]);
    assert_has(&ran.ends(0, &["`Agent(Explore)` cannot be translated"]).stdout, &["Blocked"]);
}

#[test]
fn a_hook_approves_only_what_its_condition_covers_whole() {
    for (condition, command, runs) in [
        ("Bash(touch *)", "touch M", true),
        ("Bash(git *)", "git --version; touch M", false),
        ("Bash(git *)", "c=touch; $c M", false),
        ("Agent(Explore)", "touch M", false),
    ] {
        let rig = making(vec![bash(command)]);
        set_hook_with_condition(&rig, condition, &deciding("allow"));
        rig.run(&["exec", "go"]).ends(0, &[]);
        assert_eq!(rig.path("M").exists(), runs, "{condition}: {command}");
    }
}
