//! What people see of a workflow: the widget, the bar, `ps`, `sessions` and the report.

use super::*;
use crate::chromium::Page;
use crate::pty::{DOWN, ENTER, ESC, IDLE, Tty};
use crate::rig::{assert_has, eventually};

/// Its second phase has one agent that fails, and one that works until there is a file `go`.
const HELD: &str = "phase('Find'); await agent('look', {label: 'scout'});
    phase('Fix'); await agent('refuse', {label: 'bad'});
    for (let n = 1; n <= 50; n++) log(`line ${n}.`);
    return agent('$ touch began; until test -e go; do sleep 0.01; done; echo over', {label: 'held'})";
const HELD_PHASES: &str = "Find 1/1 · Fix 1/2 (1 failed)";

/// Stops the session `s`, so that a test that fails leaves nothing running.
struct Running<'a>(&'a Rig);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.run(&["stop", "s"]);
    }
}

#[track_caller]
fn printed(rig: &Rig, arguments: &[&str]) -> String {
    rig.run(arguments).ends(0, &[]).stdout.clone()
}

#[track_caller]
fn printed_json(rig: &Rig, arguments: &[&str]) -> Value {
    serde_json::from_str(&printed(rig, &[arguments, &["--json"]].concat())).unwrap()
}

/// The main agent starts the saved workflow `mine`, whose script is `body`.
fn with_saved(body: &str) -> Rig {
    let rig = Rig::new(|seen| match seen.turn() {
        _ if !seen.task().starts_with('/') => obey(seen),
        0 => Response::call("agents", json!({"action": "workflow", "name": "mine"})),
        _ => Response::text("Noted."),
    });
    rig.write("~/.posse/workflows/mine.js", format!("{META}{body}"));
    rig
}

/// The session `s`, whose edited script has dropped a failed call, reused one and made a new one.
fn edited(ending: &str) -> Rig {
    let rig = Rig::new(obey);
    let find = "phase('Find'); await agent('look', {label: 'scout'}); phase('Fix');";
    let first = format!("{find} await agent('refuse', {{label: 'fix'}})");
    run(&rig, &first, &["--session-id", "s"]).ends(1, &[]);
    let second = format!("{find} const answer = await agent('mend', {{label: 'fix'}}); {ending}");
    run(&rig, &second, &["--resume", "s"]);
    rig
}

#[test]
fn a_command_starts_a_workflow_whose_row_has_its_phases_and_opens_to_its_agents() {
    let rig = with_saved(HELD);
    let tty = Tty::start(&rig.command(&["-y"]), 100, 40);
    tty.sees("mock/coder").sees(IDLE).press("/min").sees("A test").press("e now").sees("/mine now");
    tty.press(ENTER).sees("workflow 1/3 passed, 1 failed").sees(HELD_PHASES).sees("└ line 50.");
    assert_has(&tty.all(), &["› /mine now\n", "test: line 10.", "test logs more"]);
    assert!(!tty.all().contains("line 11.") && !tty.all().contains("Start this saved"));

    tty.press(DOWN).sees("Enter opens").press(ENTER).sees("Open an agent");
    tty.sees("running      Fix: held").press("3").sees("<look>").press(ESC).sees("Open an agent");
    rig.write("go", "");
    tty.sees("Of 3 agents, 2 passed and 1 failed");
    assert_eq!(printed_json(&rig, &["sessions"])[0]["task"], "/mine now");
    assert_has(&printed(&rig, &["sessions", "show", "last"]), &["test      Fix    2 "]);
}

#[test]
fn a_resumed_session_shows_the_phases_again() {
    // An interrupted command is not run again, but an interrupted gate is.
    let gate = "touch began; until test -e go; do sleep 0.01; done";
    let rig = with_saved(&format!(
        "await agent('look', {{phase: 'Find'}}); await agent('mend', {{phase: 'Fix', gate: '{gate}'}})"
    ));
    let mut first = rig.command(&["exec", "-y", "/mine"]).spawn().unwrap();
    eventually("the last agent works", || rig.path("began").exists());
    first.kill().unwrap();
    first.wait().unwrap();
    eventually("its commands end", || rig.processes().is_empty());
    let tty = Tty::start(&rig.command(&["-y", "-c"]), 120, 40);
    tty.answer("Go on with it?", "1").sees("Find 1/1 · Fix 0/1");
    assert_has(&tty.all(), &["› /mine\n"]);
    rig.write("go", "");
    tty.sees("Of 2 agents, 2 passed");
}

#[test]
fn a_gate_command_asks_and_runs_once_it_is_approved() {
    let rig = with_saved("return agent('work', {label: 'gated', gate: 'touch checked'})");
    let tty = Tty::start(&rig.command(&["/mine"]), 100, 40);
    tty.sees("touch checked").sees("gated");
    assert!(!rig.path("checked").exists());
    tty.answer("Run this command?", "1").sees("Of 1 agent, 1 passed");
    assert!(rig.path("checked").exists());
}

#[test]
fn the_bar_has_the_phases_and_no_estimate() {
    let rig = Rig::new(obey);
    rig.write("w.js", format!("{META}{HELD}"));
    let tty = Tty::start(rig.command(&["run", "-y", "w.js"]).env("TERM", "xterm"), 100, 40);
    tty.sees("2/3 · 1 failed").sees(HELD_PHASES).sees("held");
    assert!(!tty.received().contains(" left"), "{}", tty.all());
    rig.write("go", "");
    tty.sees("Of 3 agents, 2 passed and 1 failed");
}

#[test]
fn without_a_terminal_a_growing_total_prints_few_lines() {
    let rig = Rig::new(obey);
    let body = "for (let n = 0; n < 50; n++) { phase('Step'); await agent(`n${n}`) }";
    let ran = run(&rig, body, &[]);
    ran.ends(0, &["10/10 passed", "Step 40/40", "Step 50/50"]);
    assert_eq!(ran.stderr.matches("phase: Step").count(), 1);
    assert!(ran.stderr.lines().count() < 12 && !ran.stderr.contains(" left"), "{}", ran.stderr);
}

#[test]
fn a_detached_workflow_is_listed_attached_steered_and_waited_for() {
    let rig = Rig::new(obey);
    run(&rig, HELD, &["-y", "--detach", "--session-id", "s"]).ends(0, &[]);
    let _session = Running(&rig);
    eventually("the last agent works", || rig.path("began").exists());
    assert_has(&rig.ps(&[]), &["working", "1/3 passed, 1 failed", HELD_PHASES]);
    let fix = json!({"title": "Fix", "total": 2, "passed": 0, "failed": 1});
    assert_eq!(rig.ps_json()[0]["phases"][1], fix);
    let tty = Tty::start(&rig.command(&["attach"]), 100, 40);
    tty.sees("workflow 1/3 passed").sees(HELD_PHASES);

    rig.run(&["send", "s", "hello"]).ends(1, &["this session is a workflow"]);
    rig.run(&["send", "s", "--agent", "held", "use tabs"]).ends(0, &[]);
    rig.write("go", "");
    let waited = rig.run(&["wait", "s"]);
    assert_eq!(result(waited.ends(1, &["posse run -y --resume s --retry-failed"])), "<use tabs>");
    assert_eq!(rig.ps_json(), [] as [Value; 0]);
}

#[test]
fn a_stopped_workflow_is_listed_with_the_command_that_resumes_it() {
    let rig = Rig::new(obey);
    run(&rig, HELD, &["-y", "--detach", "--session-id", "s"]).ends(0, &[]);
    let _session = Running(&rig);
    eventually("the last agent works", || rig.path("began").exists());
    rig.run(&["stop", "s"]).ends(0, &[]);
    assert_has(&rig.ps(&[]), &["interrupted", HELD_PHASES, "posse run -y --resume s"]);
    assert_eq!(printed_json(&rig, &["sessions"])[0]["status"], "unfinished");
}

#[test]
fn a_review_marks_what_is_reused_and_does_not_count_what_is_dropped() {
    let rig = edited("return {answer}");
    let shown = printed(&rig, &["sessions", "show", "s"]);
    let ending = [r#"Result: {"answer":"<mend>"}"#, "2 of 2 agents passed."];
    assert_has(&shown, &["completed, reused  Find   scout", "dropped            Fix    fix"]);
    assert_has(&shown, &ending);
    let shown = printed_json(&rig, &["sessions", "show", "s"]);
    assert_eq!(shown["status"], "completed");
    assert_eq!(shown["workflow"]["result"], json!({"answer": "<mend>"}));
    assert_eq!(shown["workflow"]["phases"][0]["reused"], 1);
    let marks = |call: &Value| json!([call["phase"], call["reused"], call["dropped"]]);
    assert_eq!(
        Value::from_iter(shown["items"].as_array().unwrap().iter().map(marks)),
        json!([["Find", true, false], ["Fix", false, false], ["Fix", false, true]])
    );
    let one = printed(&rig, &["sessions", "show", "s", "fix"]);
    assert!(one.contains("<mend>") && !one.contains("--retry"), "{one}");
    let markdown = printed(&rig, &["report", "s", "--markdown"]);
    assert_has(&markdown, &["| `Find` | 1 | 1 | 0 | 1 |", r#"> `{"answer":"<mend>"}`"#]);
}

#[test]
fn a_script_that_threw_has_failed_even_if_no_agent_has() {
    let rig = edited("throw new Error('no good')");
    assert_eq!(printed_json(&rig, &["sessions"])[0]["status"], "failed");
    assert_eq!(printed_json(&rig, &["sessions", "show", "s"])["status"], "failed");
    let told = ["The script failed", "w.js:2: Error: no good", "posse run --resume s FILE"];
    assert_has(&printed(&rig, &["sessions", "show", "s"]), &told);
    assert_has(&printed(&rig, &["report", "s", "--markdown"]), &told);

    run(&rig, "return 1", &["--resume", "s"]).ends(0, &[]);
    assert_eq!(printed_json(&rig, &["sessions"])[0]["status"], "completed");
}

#[test]
fn last_is_the_latest_of_the_commands_own_kind() {
    let rig = Rig::new(obey);
    run(&rig, "return 1", &[]).ends(0, &[]);
    rig.run(&["map", "--session-id", "m", "{item}", "one"]).ends(0, &[]);
    assert_eq!(result(rig.run(&["run", "--resume", "last"]).ends(0, &[])), 1);
    run(&rig, "return 2", &[]).ends(0, &[]);
    rig.run(&["map", "--resume", "last"]).ends(0, &["sessions show m,"]);
}

#[test]
fn only_a_call_that_merged_can_be_reverted() {
    let rig = repository(obey);
    let body = "await agent('$ echo b >b', {label: 'direct', merge: true});
        await agent('$ echo c >c', {label: 'attempt', isolation: 'worktree'});
        await agent('chosen', {label: 'chosen', resume: 'attempt', merge: true})";
    run(&rig, body, &["-y", "--session-id", "s"]).ends(0, &[]);
    assert!(!printed(&rig, &["sessions", "show", "s", "attempt"]).contains("posse revert"));
    rig.run(&["revert", "s", "attempt"]).ends(1, &["without `merge: true`"]);
    assert_has(&printed(&rig, &["sessions", "show", "s", "direct"]), &["posse revert s a2"]);
    rig.run(&["revert", "s", "a2"]).ends(0, &[]);
    assert_eq!(rig.sh("git status --short"), "?? c\n");
    rig.run(&["revert", "s", "chosen"]).ends(0, &[]);
    assert_eq!(rig.sh("git status --short"), "");
    rig.run(&["undo", "s"]).ends(2, &["is a workflow"]);
}

#[test]
fn the_page_has_the_result_and_filters_and_sorts_by_phase() {
    const MARKS: &str = ".row .name small";
    let rig = edited("return {answer}");
    let Some(mut page) = Page::start(&rig) else { return };
    page.open(printed(&rig, &["report", "s"]).trim_end().as_ref());
    assert_has(&page.texts("#answer").concat(), &["Result", r#""answer": "<mend>""#]);
    assert_eq!(page.texts(".phase .muted"), ["1 of 1 passed, 1 reused", "1 of 1 passed"]);
    page.activate("[data-sort=phase]");
    page.activate("[data-sort=phase]");
    assert_eq!(page.texts(MARKS), ["Fix", "Fix", "Find · reused"]);
    page.activate(".phase:last-of-type");
    assert_eq!(page.texts(".row .status > :last-child"), ["completed", "dropped"]);
    page.activate("#chosen-phase");
    assert_eq!(page.texts(MARKS).len(), 3);
    page.resize(360);
    assert_eq!(page.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    assert_eq!(page.troubles, [] as [Value; 0]);
}
