//! Gate commands, worktrees and merges.

use super::*;

#[test]
fn a_gate_command_that_may_not_run_fails_its_agent_before_any_request() {
    let rig = Rig::new(obey);
    let body = "return agent('work', {gate: 'touch gated'})";
    run(&rig, body, &[]).ends(1, &["its gate command may not run", "--allow"]);
    run(&rig, body, &["-y", "--deny", "bash(touch *)"]).ends(1, &["deny rule"]);
    assert!(prompts(&rig).is_empty() && !rig.path("gated").exists());
    run(&rig, body, &["--allow", "bash(touch gated)"]).ends(0, &[]);
    assert!(rig.path("gated").exists());
}

#[test]
fn a_label_stays_one_word_in_a_gate_command() {
    let rig = Rig::new(obey);
    run(&rig, "await agent('work', {label: 'a b; touch c', gate: 'touch {item}'})", &["-y"])
        .ends(0, &[]);
    assert!(rig.path("a b; touch c").exists() && !rig.path("c").exists());
}

#[test]
fn only_work_that_asks_for_it_and_has_passed_is_merged() {
    let rig = repository(obey);
    let body = "await agent('$ echo second >>a');
        return parallel([
            () => agent('$ cp a merged', {merge: true, gate: 'grep second merged'}),
            () => agent('$ touch failed', {merge: true, gate: 'false', label: 'failed'}),
            () => agent('$ touch apart', {isolation: 'worktree', gate: 'test -e apart', label: 'apart'}),
        ])";
    let ran = run(&rig, body, &["-y"]);
    assert_eq!(result(ran.ends(1, &["3 passed and 1 failed"]))[1], Value::Null);
    assert_eq!(rig.sh("git status --short; cat merged"), " M a\n?? merged\nfirst\nsecond\n");
    let branches =
        rig.sh("git branch --format='%(refname:short)' | cut -d- -f1; git worktree list | wc -l");
    assert_eq!(branches, "main\nposse/apart\nposse/failed\n1\n");
    let diff = rig.run(&["sessions", "show", "last", "--diff"]).ends(0, &[]).stdout.clone();
    assert!(diff.contains("b/merged") && !diff.contains("apart"), "{diff}");
}

#[test]
fn a_resumed_call_has_the_conversation_and_the_files_and_must_pass_the_gate_to_merge() {
    let rig = repository(obey);
    let body =
        "await agent('$ echo one >b', {label: 'try', isolation: 'worktree', gate: 'grep two b'});
        const unchanged = await agent('nothing', {resume: 'try', label: 'idle', merge: true});
        await agent('$ echo two >>b', {resume: 'try'});
        return [unchanged, await agent('chosen', {resume: 'try', merge: true})]";
    let ran = run(&rig, body, &["-y"]);
    assert_eq!(result(ran.ends(1, &["2 passed and 2 failed"]))[0], Value::Null);
    assert_eq!(rig.read("b"), "one\ntwo\n");
    let last = rig.server.requests().pop().unwrap().text();
    crate::rig::assert_has(
        &last,
        &["echo one >b", "Your last task failed", "echo two >>b", "chosen"],
    );
}

#[test]
fn with_a_branch_each_agent_builds_on_the_last_and_the_users_files_stay() {
    let rig = repository(obey);
    let body = "await agent('$ echo second >>a', {label: 'edit'}); return agent('$ cat a')";
    let ran = run(&rig, body, &["-y", "--branch", "work"]);
    assert_eq!(result(ran.ends(0, &["on the branch work"])), "first\nsecond");
    assert_eq!(
        rig.sh("git status --short; git show work:a; git rev-list --count work"),
        "first\nsecond\n2\n"
    );
    run(&rig, body, &["-y", "--branch", "main"]).ends(2, &["is checked out"]);
}

#[test]
fn no_chain_of_resumes_merges_work_past_its_gate() {
    let rig = repository(obey);
    let failing = "await agent('$ touch bad', {label: 'bad', isolation: 'worktree', gate: 'test ! -e {item}'});";
    let chain =
        "await agent('wait', {resume: 'bad'}); return agent('go', {resume: 'bad', merge: true})";
    assert_eq!(result(&run(&rig, &format!("{failing} {chain}"), &["-y"])), Value::Null);
    let renamed = "await agent('go', {resume: 'bad', label: 'other', merge: true})";
    run(&rig, &format!("{failing} {renamed}"), &["-y"]).ends(1, &["keep the label or give a gate"]);
    assert!(!rig.path("bad").exists());
}

#[test]
fn merged_work_is_still_named_when_its_call_is_edited_away() {
    let rig = repository(obey);
    run(&rig, "await agent('$ touch b', {merge: true})", &["-y"]).ends(0, &["running w.js"]);
    run(&rig, "", &["-y", "--resume", "last"])
        .ends(0, &["the calls of a2, but their work is still merged"]);
}
