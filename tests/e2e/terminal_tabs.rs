//! The `window` tool's terminals.

use posse_testkit::Response;
use serde_json::json;

use crate::lent::Lent;
use crate::rig::{Rig, assert_has, eventually, has, spawn, step};

fn runs(rig: &Rig, program: &str) -> bool {
    rig.processes().iter().any(|(_, line)| line.starts_with(program))
}

#[test]
fn an_agent_uses_the_python_repl_and_a_full_screen_program() {
    if !has("python3") {
        return;
    }
    let rig = Rig::stepping(
        "window",
        vec![
            json!({"command": "python3 -q", "wait_for": ">>> "}),
            json!({"input": "import time; time.sleep(1); 6 * 7\n", "wait_for": ">>> "}),
            json!({"input": "print('sl' + 'eeping'); time.sleep(100)", "keys": ["Enter"], "wait_for": "sleeping"}),
            json!({"keys": ["Ctrl-C"], "wait_for": "KeyboardInterrupt"}),
            json!({"command": "python3 menu.py", "size": "40x6", "wait_for": "> one"}),
            json!({"keys": ["Down", "Down", "Up"], "wait_for": "> two after 3"}),
            json!({"keys": ["Enter"], "wait_for": "never"}),
            json!({"input": "exit(3)\n", "wait_for": "never"}),
        ],
    );
    rig.write("menu.py", include_str!("programs/menu.py"));
    let said = rig.run(&["exec", "--json", "-y", "go"]).results();
    assert_eq!(said[0], ">>>\n\nTabs:\n1 (current): terminal, python3 -q");
    assert_eq!(said[1], ">>> import time; time.sleep(1); 6 * 7\n42\n>>>");
    assert_has(
        &said[4],
        &["[The screen.", "40 by 6\n> one after 0\n  two\n  three", "2 (current): terminal"],
    );
    assert_has(&said[5], &["  one\n> two after 3\n  three"]);
    assert_has(
        &said[6],
        &["chose two", "Tab 2 is closed: its program ended with exit code 0", "1 (current)"],
    );
    assert_has(&said[7], &["exit code 3", "No tab is open."]);
    assert_eq!(rig.processes(), []);
}

#[test]
fn a_flood_is_bounded_and_a_fifth_tab_is_refused() {
    let rig = Rig::new(|_| Response::text(""));
    let mut lent = Lent::start(&rig, &[]);
    lent.works(json!({"command": "yes flood", "wait_for": "flood"}), &[]);
    // On a busy machine even a flood has pauses, in which the program looks quiet.
    eventually("a call ends in the flood", || {
        let flooded = lent.works(json!({"timeout_ms": 3000}), &[]);
        assert!(flooded.len() < 17_000);
        flooded.contains("Earlier output is dropped") && flooded.contains("still printing")
    });
    lent.works(
        json!({"command": r"printf '\033]0;'; tr '\0' x </dev/zero", "timeout_ms": 1000}),
        &[],
    );
    lent.works(json!({"command": r"while :; do printf '\033[6n'; done", "timeout_ms": 500}), &[]);
    lent.works(json!({"command": "echo ready; cat", "wait_for": "ready"}), &["4 (current)"]);
    lent.fails(json!({"command": "cat"}), &["4 terminal tabs are open", "1: terminal, yes flood"]);
    lent.works(json!({"tab": 1, "keys": ["Ctrl-C"], "wait_for": "never"}), &["Tab 1 is closed"]);
    lent.works(json!({"command": "echo fifth", "wait_for": "never"}), &["fifth"]);
    assert!(lent.peak_mib() < 100, "{} MiB", lent.peak_mib());
    lent.works(json!({"close": true}), &["No tab is open."]);
    eventually("the programs end", || !runs(&rig, "cat") && !runs(&rig, "tr"));
    lent.works(json!({"command": "cat"}), &["1 (current)"]);
    lent.hang_up().ends(0, &[]);
    assert_eq!(rig.processes(), []);
}

#[test]
fn bad_calls_name_their_cause_and_leave_the_tab_as_it_was() {
    let rig = Rig::new(|_| Response::text(""));
    let mut lent = Lent::start(&rig, &[]);
    lent.fails(json!({"input": "x"}), &["No tab is open"]);
    lent.works(json!({"command": "echo ready; tr a-z A-Z", "wait_for": "ready"}), &[]);
    lent.fails(json!({"tab": 7}), &["no tab 7", "1 (current)"]);
    lent.fails(json!({"keys": ["hello"]}), &["`hello` is no key"]);
    lent.fails(json!({"command": "cat", "input": "x"}), &["in the next call"]);
    lent.fails(json!({"size": "huge"}), &["800x600"]);
    let filled = json!({"tab": "", "close_tab": 0, "close": false, "command": "", "input": "a", "keys": [], "click": 0, "fill": {}, "url": null, "timeout_ms": 0});
    lent.works(filled, &[]);
    lent.works(json!({"input": "\n", "wait_for": "A"}), &["a\nA"]);
    lent.works(json!({"wait_for": "B", "timeout_ms": 100}), &["did not appear"]);
}

#[test]
fn a_killed_posse_leaves_no_program_of_a_tab() {
    let rig = Rig::new(|_| Response::text(""));
    let mut lent = Lent::start(&rig, &[]);
    lent.works(json!({"command": "trap '' HUP TERM; setsid sleep 1000 & echo ready; sleep 1001", "wait_for": "ready"}), &[]);
    lent.child.kill().unwrap();
    lent.hang_up();
    eventually("all is gone", || rig.processes().is_empty());
}

#[test]
fn tabs_obey_the_bash_rules_and_no_pattern_allows_input() {
    let calls = vec![
        json!({"command": "touch M"}),
        json!({"command": "./repl", "size": "80x24"}),
        json!({"input": "touch N; echo do''ne\n", "wait_for": "done"}),
        json!({"input": "rm N\n"}),
        json!({"keys": ["Home", "r", "m", "Space", "N", "Enter"]}),
        json!({"read": true}),
    ];
    let rig = Rig::stepping("window", calls);
    rig.sh("ln -s /bin/sh repl");
    let run = |flags: &[&str]| {
        rig.run(
            &[
                &["exec", "--json", "--allow", "bash(./repl)", "--deny", "bash(rm *)"],
                flags,
                &["go"],
            ]
            .concat(),
        )
        .results()
    };

    let said = run(&["--allow", "bash(touch N)", "--allow", "bash(echo *)"]);
    assert_has(&said[2], &["needs approval", "--allow 'window'"]);
    assert_has(&said[5], &["[The screen."]);
    assert!(!rig.path("N").exists());

    let said = run(&["--allow", "window"]);
    assert_has(&said[0], &["needs approval", "bash(touch M)"]);
    said[3..5].iter().for_each(|said| assert_has(said, &["deny rule `bash(rm *)`"]));
    assert!(rig.path("N").exists() && !rig.path("M").exists());

    run(&["--deny", "bash", "-y"]);
    assert!(!rig.path("M").exists());
}

#[test]
fn a_tab_runs_in_the_modes_sandbox() {
    let typed = "touch inside ~/outside; stty size >/dev/stderr; echo do''ne >/dev/tty\n";
    let rig = Rig::stepping(
        "window",
        vec![json!({"command": "sh"}), json!({"input": typed, "wait_for": "done"})],
    );
    if !rig.has_sandbox() {
        return;
    }
    for (mode, writes) in [("plan", false), ("auto", true)] {
        let said = rig.run(&["exec", "--json", "--mode", mode, "go"]).results();
        assert_has(&said[1], &["Permission denied", "40 120\ndone"]);
        assert_eq!((rig.path("inside").exists(), rig.path("~/outside").exists()), (writes, false));
    }
}

#[test]
fn an_agent_sees_only_its_own_tabs_which_end_with_it() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => {
            Response::call("window", json!({"command": "echo up; sleep 1001", "wait_for": "up"}))
        }
        ("lead", 1) => Response::call("agents", spawn("child"))
            .and_call("agents", json!({"action": "wait", "all": true})),
        ("lead", 2) => Response::call(
            "bash",
            json!({"command": "while kill -0 $(cat pid); do sleep 0.05; done"}),
        )
        .and_call("window", json!({"read": true})),
        ("lead", _) => Response::text(seen.text()),
        _ => step(
            "window",
            &[
                json!({"tab": 1}),
                json!({"command": "echo $$ >pid; echo up; exec sleep 1002", "wait_for": "up"}),
            ],
            seen,
        ),
    });
    let answer = rig.run(&["exec", "-y", "lead"]).ends(0, &[]).stdout.clone();
    assert_has(
        &answer,
        &[
            "There is no tab 1.",
            "1 (current): terminal, echo $$",
            "No such process",
            "column 1.]\nup",
        ],
    );
}
