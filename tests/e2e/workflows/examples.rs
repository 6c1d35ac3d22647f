//! The examples of pi's sub-agent package, as npm has installed them, and posse's own workflows.

use std::path::PathBuf;

use super::*;
use crate::rig::needs;

fn examples() -> Option<PathBuf> {
    let package = "../../tests/node/node_modules/@tintinweb/pi-subagents/examples/workflows";
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(package);
    needs("@tintinweb/pi-subagents", folder.is_dir()).then_some(folder)
}

/// Answers with what follows the first of `answers` that the prompt has, or else as [`obey`] does.
fn answering(answers: Vec<(&'static str, Value)>) -> Rig {
    Rig::new(move |seen| match answers.iter().find(|(part, _)| prompt(seen).contains(part)) {
        _ if matches!(seen.messages.last(), Some(SeenMessage::Tool { .. })) => {
            Response::text(r#"{"summary": "Done.", "diff": ""}"#)
        }
        Some((_, Value::String(text))) => match text.strip_prefix("$ ") {
            Some(command) => Response::call("bash", json!({"command": command})),
            None => Response::text(text),
        },
        Some((_, value)) => Response::text(value.to_string()),
        None => obey(seen),
    })
}

#[test]
fn every_example_of_pi_subagents_runs_unchanged() {
    let Some(folder) = examples() else { return };
    let rig = answering(vec![
        (
            "matches this JSON Schema: {\"type\":\"object\",\"properties\":{\"files\"",
            json!({"files": ["a", "b"]}),
        ),
        ("List every source file", json!("a.ts\nb.ts\n")),
        ("REFUTE this finding about", json!("holds")),
        ("REFUTE this finding: real", json!({"isReal": true})),
        ("REFUTE", json!({"isReal": false})),
        (
            "changed files for bugs",
            json!({"findings": [{"title": "real", "file": "a"}, {"title": "not", "file": "b"}]}),
        ),
        ("changed files for performance", json!({"findings": []})),
        ("Reconcile", json!("agreed")),
        ("There are 2 source files", json!("few")),
        ("is still failing", json!("$ touch fixed")),
    ]);
    rig.write(
        ".pi/workflows/count-child.js",
        std::fs::read(folder.join("lib/count-child.js")).unwrap(),
    );
    let confirmed = json!({"title": "real", "file": "a", "verdict": {"isReal": true}});
    let fixed = r#"{"summary": "Done.", "diff": ""}"#;
    let cases = [
        ("compose.js", 0, json!({"ok": true, "count": 2, "summary": "few"})),
        ("fan-out-audit.js", 0, json!(["holds", "holds"])),
        // Its first agent fails the gate, and the run says so although the script recovers.
        ("gated-fix.js", 1, json!({"passed": true, "summary": fixed})),
        ("review-panel.js", 0, json!({"reviewed": 3, "verdict": "agreed"})),
        ("structured-findings.js", 0, json!({"confirmed": 1, "findings": [confirmed]})),
    ];
    let files =
        std::fs::read_dir(&folder).unwrap().flatten().filter(|entry| entry.path().is_file());
    assert_eq!(files.count(), cases.len());
    for (name, code, expected) in cases {
        let path = folder.join(name);
        let ran = rig.run(&[
            "run",
            "-y",
            path.to_str().unwrap(),
            "--args",
            r#"{"test": "test -e fixed"}"#,
        ]);
        assert_eq!(result(ran.ends(code, &[])), expected, "{name}");
    }
}

#[test]
fn verified_review_reports_each_place_once_and_only_if_it_holds() {
    let finding = |line, severity| json!({"file": "a", "line": line, "severity": severity, "claim": "Wrong."});
    let rig = answering(vec![
        ("list the files", json!({"files": ["a"]})),
        ("about a:1", json!({"holds": true, "evidence": "Seen."})),
        ("about a:2", json!({"holds": false, "evidence": "Not seen."})),
        ("only for security", json!({"findings": [finding(1, "high")]})),
        (
            "only for wrong",
            json!({"findings": [finding(1, "low"), finding(2, "low"), finding(3, "low")]}),
        ),
    ]);
    let found = result(rig.run(&["run", "verified-review"]).ends(1, &["5 passed and 1 failed"]));
    let confirmed = json!({"place": "a:1", "severity": "high", "claims": ["Wrong.", "Wrong."], "holds": true, "evidence": "Seen."});
    assert_eq!(found["confirmed"], json!([confirmed]));
    assert_eq!((&found["refuted"], &found["notVerified"][0]["place"]), (&json!(1), &json!("a:3")));
}

#[test]
fn audit_and_fix_merges_only_the_fixes_that_pass() {
    let rig = answering(vec![
        ("List the files", json!({"files": ["a", "b", "c", "a"]})),
        ("Read c,", json!({"findings": []})),
        ("Read ", json!({"findings": [{"line": 1, "problem": "It is bad."}]})),
        ("An audit of a ", json!("$ echo good >a")),
        ("An audit of b ", json!("$ echo worse >b")),
    ]);
    rig.sh("git init -q; echo bad | tee a b c; git add .; git commit -qm First");
    let args = r#"{"find": "badness", "check": "grep good {item}"}"#;
    let done = result(rig.run(&["run", "-y", "audit-and-fix", "--args", args]).ends(1, &[]));
    let files = [&done["fixed"][0]["file"], &done["notFixed"][0]["file"], &done["clean"]];
    assert_eq!(json!(files), json!(["a", "b", 1]));
    assert_eq!(rig.sh("cat a b c"), "good\nbad\nbad\n");
}

#[test]
fn best_of_n_merges_the_chosen_one_of_those_that_pass() {
    let rig = answering(vec![
        ("Each of these attempts", json!({"best": "attempt 3", "why": "It is best."})),
        ("smallest change", json!("$ echo good one >a")),
        ("root cause", json!("$ echo bad two >a")),
        ("a test that fails", json!("$ echo good three >a")),
    ]);
    rig.sh("git init -q; echo bad >a; git add .; git commit -qm First");
    let args = r#"{"task": "Fix a.", "check": "grep good a"}"#;
    let done = result(rig.run(&["run", "-y", "best-of-n", "--args", args]).ends(1, &["1 failed"]));
    assert_eq!(
        json!([done["merged"], done["passed"]]),
        json!(["attempt 3", ["attempt 1", "attempt 3"]])
    );
    assert_eq!(rig.read("a"), "good three\n");
}

#[test]
fn best_of_n_merges_no_second_winner_after_a_retry() {
    for second_choice in ["attempt 2", "attempt 1"] {
        let rig = answering(vec![
            ("## attempt 2", json!({"best": second_choice, "why": "It is best."})),
            ("Each of these attempts", json!({"best": "attempt 1", "why": "It is alone."})),
            ("smallest change", json!("$ touch good-one")),
            ("root cause", json!("$ test -e ~/fixed && touch good-two")),
        ]);
        rig.sh("git init -q; git commit -q --allow-empty -m First");
        let args = r#"{"task": "Fix it.", "check": "ls good-*", "n": 2}"#;
        rig.run(&["run", "-y", "best-of-n", "--args", args]).ends(1, &["1 failed"]);
        rig.write("~/fixed", "");

        let retried = rig.run(&["run", "-y", "--resume", "last", "--retry-failed"]);
        if second_choice == "attempt 1" {
            let done = result(retried.ends(0, &[]));
            assert_eq!(done["passed"], json!(["attempt 1", "attempt 2"]));
            assert_eq!(done["merged"], "attempt 1");
        } else {
            retried.ends(1, &["an earlier run has merged"]);
        }
        assert_eq!(rig.sh("ls"), "good-one\n");
        rig.run(&["revert", "last", "winner"]).ends(0, &[]);
        assert_eq!(rig.sh("ls"), "");
    }
}
