//! `posse sessions show`, and the Markdown summary.

use super::*;

#[test]
fn a_map_shows_failures_first_with_their_cause_cost_and_changes() {
    let rig = reviewed();
    let shown = show(&rig, &["last"]);
    assert_has(&line_with(&shown, "s"), &["failed 3/4 passed, 1 failed"]);
    let rows: Vec<_> = ["bad", "idle", "one", "two"].map(|item| line_with(&shown, item)).into();
    assert_eq!(
        rows,
        [
            "a4 check_failed bad 4 $0.1100 2 files +2 -0 its check exited with 1: ValueError: it is bad",
            "a2 completed idle 2 $0.0500 no change Did idle.",
            "a3 completed one 2 $0.0500 1 file +1 -1 Did one.",
            "a5 completed two 2 $0.0500 2 files +3 -1 Did two.",
        ]
    );
    assert!(shown.find(" bad ") < shown.find(" idle "), "{shown}");
    assert_has(
        &shown,
        &["posse map -y --resume s --retry-failed", "1 item passed without changing"],
    );
    assert_has(&rig.run(&["sessions"]).stdout, &["3/4 passed, 1 failed"]);
}

#[test]
fn json_has_the_same_usage_and_files_live_and_afterwards() {
    let rig = project_with(work);
    let events = map_all(&rig, &["--json"]).events();
    let shown = show_json(&rig, &["s"]);
    let items = shown["items"].as_array().unwrap();
    assert_eq!(shown["counts"], json!({"total": 4, "passed": 3, "failed": 1}));
    let live: Vec<_> = events.iter().filter(|event| event["type"] == "map:item").collect();
    assert_eq!((live.len(), items.len()), (4, 4));
    for line in live {
        let item = items.iter().find(|item| item["item"] == line["item"]).unwrap();
        for field in ["status", "usage", "files"] {
            assert_eq!(item[field], line[field], "{field} of {item}");
        }
    }
    let two = json!([{"path": "new", "added": 2, "removed": 0}, {"path": "numbers", "added": 1, "removed": 1}]);
    assert_eq!((&items[1]["files"], &items[3]["files"]), (&json!([]), &two));
    assert_eq!(items[0]["usage"]["input_tokens"], 7000);
}

#[test]
fn one_item_shows_its_transcript_its_checks_and_its_patch() {
    let rig = reviewed();
    let parts =
        ["bad: check_failed, 4 turns", "command: echo oops", "exited with 1", "--retry 'bad'"];
    assert_has(&show(&rig, &["s", "bad"]), &parts);
    let checks = &show_json(&rig, &["s", "a3"])["checks"];
    assert_eq!(
        (&checks[0]["output"], &checks[0]["failure"]),
        (&json!("checking one\n"), &Value::Null)
    );
    assert_has(&show(&rig, &["s", "bad", "--diff"]), &["+oops", "+more"]);
    assert_eq!(show(&rig, &["s", "idle", "--diff"]), "");
    assert_eq!(show_json(&rig, &["s", "one", "--diff"])["files"][0]["path"], "numbers");
    rig.run(&["sessions", "show", "s", "three"]).ends(2, &["no agent or item `three`"]);
}

#[test]
fn the_whole_patch_makes_exactly_what_the_run_made_whatever_the_files_hold() {
    let rig = project_with(|seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": seen.task()})),
        _ => Response::text("Done."),
    });
    let items = [
        r"printf 'one\r\n\r\n' >'crlf é.txt'; printf '\351 ' >latin1",
        "head -c 3000 /dev/urandom >binary; chmod +x notes; ln -s notes link",
        "seq 100000 >large",
        "git mv numbers digits; sed -i s/5/five/ digits",
        "sed -i s/five/FIVE/ digits; rm link",
    ];
    rig.run(&[&["map", "-y", "--isolate", "-j1", "{item}"], &items[..]].concat()).ends(0, &[]);
    let posse = crate::rig::POSSE;
    rig.sh(&format!(
        "git clone -q . ../copy; {posse} sessions show last --diff >../patch; cd ../copy
         git apply ../patch 2>/dev/null; diff -r -x .git . ../project; test -x notes"
    ));
    assert_eq!(line_with(&show(&rig, &["last"]), "a4").matches("1 file +100000 -0").count(), 1);
}

#[test]
fn outside_a_worktree_edits_are_counted_and_a_command_is_never_called_no_change() {
    let rig = project_with(|seen| match (seen.task(), seen.turn()) {
        ("edits", 0) => Response::call(
            "edit",
            json!({"path": "notes", "old_string": "notes", "new_string": "a\nb"}),
        ),
        ("runs", 0) => Response::call("bash", json!({"command": "touch made"})),
        ("reads", 0) => Response::call("read", json!({"path": "notes"})),
        _ => Response::text("Done."),
    });
    rig.run(&["map", "-y", "{item}", "edits", "runs", "reads"]).ends(0, &[]);
    let shown = show(&rig, &["last"]);
    for (item, changes) in
        [("edits", "1 file +2 -1"), ("runs", "not tracked"), ("reads", "no change")]
    {
        assert_has(&line_with(&shown, item), &[changes]);
    }
    let ran = rig.run(&["sessions", "show", "last", "--diff"]);
    assert_has(&ran.ends(0, &["some changes may be missing"]).stdout, &["-notes\n+a\n+b"]);
    rig.run(&["revert", "last", "edits"]).ends(1, &["worked in the workspace itself"]);
}

#[test]
fn a_session_that_runs_is_shown_as_it_stands_and_a_killed_one_as_interrupted() {
    let rig =
        project_with(
            |seen| if seen.task() == "two" { Response::text("").silent() } else { work(seen) },
        );
    let arguments =
        ["map", "-y", "--isolate", "-j1", "--session-id", "s", "{item}", "one", "two", "idle"];
    let mut run = rig.command(&arguments).spawn().unwrap();
    rig.server.wait_for(|all| all.len() == 3);
    let shown = show(&rig, &["s"]);
    assert_has(&shown, &["1 of 3 items passed so far"]);
    assert!(
        line_with(&shown, "two").contains("running") && line_with(&shown, "idle") == "queued idle"
    );
    rig.run(&["report", "s", "-o", "../page.html"]).ends(0, &[]);
    assert_has(&rig.read("../page.html"), &[r#""state":"running""#]);
    rig.run(&["revert", "s", "one"]).ends(2, &["in use by another posse"]);
    run.kill().unwrap();
    run.wait().unwrap();
    let shown = show(&rig, &["s"]);
    assert_has(&line_with(&shown, "two"), &["interrupted"]);
    assert_has(&shown, &["2 items not done yet. To go on: posse map -y --resume s"]);
}

#[test]
fn markdown_sums_up_and_keeps_text_in_code_spans() {
    let rig = project_with(work);
    let item = "![x](http://127.0.0.1/) `@all` | <b>";
    rig.run(&["map", "-y", "--budget", "5", "--check", "test {item} = one", "{item}", "one", item])
        .ends(1, &[]);
    let ran = rig.run(&["report", "last", "--markdown"]);
    let parts = [
        "### posse: 1 of 2 items passed",
        r"\$0.1600 of \$5.0000",
        "| `` ![x](http://127.0.0.1/) `@all` ¦ <b> `` | check_failed | `its check exited with 1` |",
    ];
    assert_has(&ran.ends(0, &[]).stdout, &parts);
}

#[test]
fn the_whole_patch_has_all_that_a_model_has_merged_in_a_workspace_below_the_top() {
    let items = ["seq 90000 >large", "echo small >small"];
    let calls = [
        json!({"action": "map", "name": "m", "task": "{item}", "items": items, "isolation": "worktree", "background": false}),
        json!({"action": "merge", "agent": "m"}),
    ];
    let rig = project_with(move |seen| match (seen.task(), seen.turn()) {
        ("lead", _) => crate::rig::step("agents", &calls, seen),
        (command, 0) => Response::call("bash", json!({"command": command})),
        _ => Response::text("Done."),
    });
    rig.sh("mkdir sub; touch sub/kept; git add .; git commit -qm Sub");
    rig.run(&["exec", "-y", "-C", "sub", "--session-id", "s", "lead"]).ends(0, &[]);
    assert_has(&rig.run(&["report", "s", "--markdown"]).stdout, &["2 files +90001 -0\n"]);
    assert_eq!(show_json(&rig, &["s", "--diff"])["files"][0]["path"], "large");
    rig.write("../patch", show(&rig, &["s", "--diff"]));
    assert_eq!(rig.sh("cd sub; git apply --reverse ../../patch; git status --short"), "");
}

#[test]
fn counts_that_a_command_may_have_added_to_say_so() {
    let rig = project_with(|seen| match seen.turn() {
        0 => Response::call("edit", json!({"path": "new", "old_string": "", "new_string": "a\n"})),
        1 => Response::call("bash", json!({"command": "rm notes"})),
        _ => Response::text("Done."),
    });
    rig.run(&["map", "-y", "{item}", "one"]).ends(0, &[]);
    assert_has(&show(&rig, &["last"]), &["1 file +1 -0 or more"]);
    assert_has(&rig.run(&["report", "--markdown"]).stdout, &["1 file +1 -0 or more"]);
}
