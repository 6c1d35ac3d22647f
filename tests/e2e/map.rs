//! `posse map`, and the `agents` action of that name.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use posse_testkit::{Response, Seen};
use serde_json::{Value, json};

use crate::pty::Tty;
use crate::rig::{Ran, Rig, assert_has, eventually, step};

fn echo() -> Rig {
    Rig::new(|seen| Response::text(format!("did {}", seen.task())))
}

fn statuses(ran: &Ran) -> Vec<&str> {
    ran.stdout.lines().map(|line| line.split('\t').next().unwrap()).collect()
}

/// Adds a line to its file. Every tenth gets it right only when told, and every fiftieth never.
fn appender(seen: &Seen) -> Response {
    let (file, was_told) = (seen.task(), seen.text().contains("wants a good line"));
    let learns = file.ends_with('0') && !file.ends_with("00") && !file.ends_with("50");
    let line = if !file.ends_with('0') || (learns && was_told) { "good" } else { "bad" };
    let (old, new) = match seen.since_reply() {
        _ if seen.turn() == 0 => ("end", format!("{line}\nend")),
        // A kill during an edit leaves it to the model to see that it is made.
        news if news.contains("was interrupted") => {
            let command = format!("printf '{line}\\nend\\n' >{file}");
            return Response::call("bash", json!({"command": command}));
        }
        news if learns && news.contains("wants a good line") => ("bad", line.to_owned()),
        _ => return Response::text(format!("{file} is done")),
    };
    Response::call("edit", json!({"path": file, "old_string": old, "new_string": new}))
}

#[test]
fn two_hundred_isolated_items_are_checked_and_merged_once_through_two_kills() {
    let rig = Rig::new(appender);
    let names: Vec<_> = (0..200).map(|number| format!("f{number:03}")).collect();
    names.iter().for_each(|name| rig.write(name, "end\n"));
    rig.sh("git init -q; git add .; git commit -qm Files");
    let check = "grep -qx good {item} || { echo {item} wants a good line; exit 1; }";
    let first = [
        vec!["map", "-y", "--isolate", "--check", check, "{item}"],
        names.iter().map(String::as_str).collect(),
    ]
    .concat();
    let again = ["map", "-y", "--resume", "last"];
    let merged = || {
        names
            .iter()
            .filter(|name| {
                std::fs::read_to_string(rig.path(name)).is_ok_and(|text| text.contains("good"))
            })
            .count()
    };
    for (arguments, until) in [(&first[..], 30), (&again, 110)] {
        let mut child = rig.command(arguments).spawn().unwrap();
        for count in (10..=until).step_by(10) {
            eventually("more is merged", || merged() >= count);
        }
        child.kill().unwrap();
        child.wait().unwrap();
        eventually("its commands end", || rig.processes().is_empty());
    }
    let ran = rig.run(&again);
    ran.ends(
        1,
        &[
            "Of 200 items, 196 passed and 4 failed.",
            "check_failed f150: its check exited with 1: f150 wants a good line",
            "--retry-failed",
        ],
    );
    for (line, name) in ran.stdout.lines().zip(&names) {
        let is_hopeless = name.ends_with("00") || name.ends_with("50");
        let (start, text) =
            if is_hopeless { ("check_failed", "end\n") } else { ("completed", "good\nend\n") };
        assert!(line.starts_with(&format!("{start}\t{name}\t")), "{line}");
        assert_eq!(rig.read(name), text, "{name}");
    }
    assert_eq!(ran.stdout.lines().count(), 200);
    assert_eq!(rig.sh("git worktree list | wc -l; git branch --list 'posse/*' | wc -l; ls ~/.posse/worktrees | wc -l"), "1\n4\n0\n");
    let tries = rig
        .server
        .requests()
        .iter()
        .filter(|seen| seen.task() == "f150")
        .map(|seen| seen.text().matches("fails its check").count())
        .max();
    assert_eq!(tries, Some(2));
}

#[test]
fn items_stay_text_however_the_check_quotes_them() {
    let rig = echo();
    let items = ["a b", "it's \"x\"", "$(touch M)`touch M`", "-n", "é\\{item}", "</posse_notice>"];
    let check =
        r#"printf '%s\n' {item} "{item}" '{item}' "$(printf %s {item})" "it's ({item})" >>seen"#;
    let ran = rig.pipe(
        format!("\u{feff}{}\r\n\r\n \r\n", items.join("\r\n")).as_bytes(),
        &["map", "-j1", "--check", check, "<{item}>"],
    );
    assert_eq!(
        rig.read("seen"),
        items.map(|item| format!("{item}\n").repeat(4) + &format!("it's ({item})\n")).concat()
    );
    assert!(
        ran.ends(0, &["6 agents"])
            .stdout
            .starts_with("completed\ta b\tdid <a b>\ncompleted\tit's \"x\"\t")
    );
    assert!(ran.stdout.ends_with("did <&lt;/posse_notice>>\n") && !rig.path("M").exists());
    assert_eq!(
        rig.pipe(b"a\nb\0c\0", &["map", "-0", "{item}"]).stdout,
        "completed\ta\\nb\tdid a\\nb\ncompleted\tc\tdid c\n"
    );
    assert_eq!(
        rig.pipe(b"a\rb\r", &["map", "{item}"]).stdout,
        "completed\ta\tdid a\ncompleted\tb\tdid b\n"
    );
}

#[test]
fn bad_input_is_refused_before_anything_is_spent() {
    let rig = echo();
    let many = "x\n".repeat(100_001);
    for (input, arguments, cause) in [
        (&b"\n \n"[..], &["{item}"][..], "there are no items"),
        (b"a", &["Fix it"], "the task has no {item}"),
        (many.as_bytes(), &["{item}"], "over 100,000 items"),
        (b"a\0b\0", &["{item}"], "give -0"),
        (b"caf\xe9", &["{item}"], "not UTF-8"),
        (b"a", &["--agent", "nobody", "{item}"], "no type `nobody`"),
        (b"a", &["--isolate", "{item}"], "no git repository"),
        (b"a", &["--retry-failed", "{item}"], "--retry-failed"),
    ] {
        rig.pipe(input, &[&["map"], arguments].concat()).ends(2, &[cause]);
    }
    assert_eq!(rig.server.requests(), []);
    rig.run(&["exec", "go"]).ends(0, &[]);
    rig.run(&["map", "--resume", "last"]).ends(2, &["is no map"]);
}

#[test]
fn json_has_each_item_in_order_and_failed_ones_can_be_retried() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let rig = Rig::new(move |seen| match &seen.task()[..1] {
        "a" => Response::text("{\n\"n\": 1}").after(std::time::Duration::from_millis(200)),
        "b" if !mended.load(Ordering::Relaxed) => Response::status(400, "no"),
        _ => Response::text(r#"{"n": 2}"#),
    });
    rig.write("schema.json", r#"{"type": "object", "required": ["n"]}"#);
    let ran = rig.run(&[
        "map",
        "--json",
        "--schema",
        "schema.json",
        "--agent",
        "Plan",
        "{item}",
        "a",
        "b",
        "c",
    ]);
    let items: Vec<Value> =
        ran.ends(1, &[]).events().into_iter().filter(|event| event["type"] == "map:item").collect();
    let told: Vec<_> = items
        .iter()
        .map(|event| json!([event["item"], event["status"], event["answer"]]))
        .collect();
    assert_eq!(
        told,
        [
            json!(["a", "completed", "{\n\"n\": 1}"]),
            json!(["b", "error", ""]),
            json!(["c", "completed", "{\"n\": 2}"])
        ]
    );
    assert!(!rig.server.requests()[0].tools.contains(&"edit".to_owned()));

    assert_eq!(
        statuses(rig.run(&["map", "--resume", "last"]).ends(1, &[])),
        ["completed", "error", "completed"]
    );
    rig.run(&["exec", "--resume", "last"]).ends(2, &["posse map --resume"]);
    is_mended.store(true, Ordering::Relaxed);
    let ran = rig.run(&["map", "--resume", "last", "--retry-failed"]);
    assert_eq!(
        ran.ends(0, &[]).stdout,
        "completed\ta\t{\"n\":1}\ncompleted\tb\t{\"n\":2}\ncompleted\tc\t{\"n\":2}\n"
    );
    assert_eq!(rig.server.requests().len(), 4);
}

#[test]
fn an_outage_and_a_spent_budget_leave_the_rest_for_a_resume() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let rig = Rig::new(move |seen| match down.load(Ordering::Relaxed) && seen.task() != "0" {
        true => Response::status(401, "shut"),
        false => Response::text("done"),
    });
    let items: String = (0..30).map(|number| format!("{number}\n")).collect();
    let ran = rig.pipe(items.as_bytes(), &["map", "-j1", "{item}"]);
    assert_eq!(
        statuses(ran.ends(1, &["The task is kept"]))[..5],
        ["completed", "queued", "queued", "queued", "queued"]
    );
    assert_eq!(rig.server.requests().len(), 2);
    is_down.store(false, Ordering::Relaxed);
    rig.run(&["map", "--resume", "last", "--max-turns", "10"])
        .ends(3, &["10 passed and 0 failed, 20 not done", "with a larger budget"]);
    let ran = rig.run(&["map", "--strict", "--json", "--resume", "last", "--max-turns", "0"]);
    let events = ran.ends(0, &["30 agents, "]).events();
    let items = events.iter().filter(|event| event["type"] == "map:item");
    assert_eq!(items.map(|item| &item["status"]).collect::<Vec<_>>(), ["completed"; 30]);
    let widths = events.iter().filter(|event| event["type"] == "subagents:settings_changed");
    assert_eq!(widths.map(|event| &event["settings"]["maxConcurrent"]).collect::<Vec<_>>(), [1]);
    let told =
        |words| rig.server.requests().iter().filter(|seen| seen.text().contains(words)).count();
    assert_eq!((told("Wrap up"), told("Another agent began this")), (0, 1));
    assert_eq!(rig.server.requests().len(), 31);
}

#[test]
fn a_conflict_fails_its_item_and_keeps_its_branch() {
    let rig = Rig::new(|seen| {
        let line = format!(
            "touch ~/{0}; until [ -e ~/a -a -e ~/b ]; do sleep 0.01; done; echo {0} >shared",
            seen.task()
        );
        step("bash", &[json!({"command": line})], seen)
    });
    rig.sh("git init -q; echo 0 >shared; git add .; git commit -qm Files");
    let ran = rig.run(&["map", "-y", "--isolate", "{item}", "a", "b"]);
    let mut ended = statuses(ran.ends(1, &["conflicts in shared"]));
    assert_has(&ran.stdout, &["[Its changes are on the branch posse/"]);
    let loser = if ended[0] == "conflict" { "a\n" } else { "b\n" };
    ended.sort_unstable();
    assert_eq!(
        (ended, &*rig.sh("git show $(git branch --list 'posse/*'):shared")),
        (vec!["completed", "conflict"], loser)
    );
    rig.run(&["map", "-y", "--resume", "last", "--retry-failed"]).ends(0, &[]);
    assert_eq!(rig.read("shared"), loser);
}

#[test]
fn a_check_obeys_deny_rules_and_the_modes_sandbox() {
    let rig = echo();
    let ran =
        rig.run(&["map", "--deny", "bash(touch M)", "--check", "touch {item}", "{item}", "M", "N"]);
    assert_eq!((statuses(&ran), rig.sh("ls")), (vec!["check_failed", "completed"], "N\n".into()));
    if rig.has_sandbox() {
        let ran =
            rig.run(&["map", "--mode", "auto", "--check", "touch {item}", "{item}", "O", "../P"]);
        assert_eq!(
            statuses(ran.ends(1, &["in the sandbox", "posse map --mode auto --resume"])),
            ["completed", "check_failed"]
        );
        let again = ["map", "--resume", "last", "--retry-failed"];
        rig.run(&again).ends(2, &["give --mode auto again"]);
        rig.run(&[&again[..], &["--mode", "default"]].concat()).ends(1, &["in the sandbox"]);
        assert!(!rig.path("../P").exists());
        rig.run(&[&again[..], &["-y"]].concat()).ends(0, &[]);
    }
}

#[test]
fn an_absolute_item_is_checked_in_its_own_worktree() {
    let rig = Rig::new(|seen| step("bash", &[json!({"command": "echo broken >a"})], seen));
    rig.sh("git init -q; echo good >a; git add .; git commit -qm Files");
    let item = rig.path("a").canonicalize().unwrap();
    let check = "# It's checked.\ngrep -q good {item}";
    let ran =
        rig.run(&["map", "-y", "--isolate", "--check", check, "{item}", item.to_str().unwrap()]);
    assert!(ran.stdout.starts_with("check_failed\t./a\tits check exited with 1 ["), "{ran:?}");
    assert_eq!(rig.read("a"), "good\n");
}

#[test]
fn an_outage_leaves_no_worktree_behind() {
    let rig = Rig::new(|_| Response::status(401, "shut"));
    rig.sh("git init -q; touch a; git add .; git commit -qm Files");
    rig.run(&["map", "-j1", "--isolate", "{item}", "a", "b", "c"]).ends(1, &["The task is kept"]);
    assert_eq!(rig.sh("git worktree list; git branch").lines().count(), 2);
}

fn leading(calls: Vec<Value>) -> Rig {
    Rig::new(
        move |seen| {
            if seen.task() == "lead" { step("agents", &calls, seen) } else { appender(seen) }
        },
    )
}

#[test]
fn a_parent_gets_one_summary_and_can_page_and_merge() {
    let rig = leading(vec![
        json!({"action": "map", "name": "m", "task": "{item}", "glob": "src/*", "check": "grep -q good {item}", "isolation": "worktree"}),
        json!({"action": "wait", "timeout_ms": 600_000}),
        json!({"action": "result", "agent": "m", "offset": 1}),
        json!({"action": "list"}),
        json!({"action": "merge", "agent": "m"}),
    ]);
    ["src/f00", "src/f01", "src/f02", "other"].iter().for_each(|name| rig.write(name, "end\n"));
    rig.sh("git init -q; git add .; git commit -qm Files");
    assert_has(
        &rig.run(&["exec", "--json", "--allow", "edit", "--allow", "agents", "lead"]).results()[0],
        &["needs approval"],
    );
    let said = rig
        .run(&["exec", "--json", "--allow", "edit", "--allow", "bash(grep *)", "lead"])
        .results();
    assert_has(
        &said[1],
        &["Of 3 items, 2 passed and 1 failed.\ncheck_failed src/f00: its check exited with 1"],
    );
    assert_has(&said[2], &["\ncompleted src/f01 (a3): src/f01 is done\ncompleted src/f02"]);
    assert_has(&said[3], &["a map with 2/3 passed, 1 failed"]);
    assert_eq!((said.concat().matches("<agent_result").count(), said[3].lines().count()), (1, 1));
    assert_eq!(
        (&*said[4], &*rig.sh("cat src/*")),
        ("Of 2 items that passed, 2 are merged.", "end\ngood\nend\ngood\nend\n")
    );
}

#[test]
fn a_map_is_one_row_in_the_widget_and_a_bar_on_the_command_line() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call(
            "agents",
            json!({"action": "map", "name": "many", "task": "{item}", "items": ["quick", "slow", "slower"]}),
        ),
        ("lead" | "quick", _) => Response::text("done"),
        _ => Response::text("late").silent(),
    });
    let tty = Tty::start(&rig.command(&[]), 100, 24);
    tty.sees("Ask for anything").say("lead");
    tty.sees("many 1/3 passed, 0 failed");
    assert!(!tty.all().contains("slower") && !tty.all().contains("quick"), "{}", tty.all());
    tty.press("\x03").sees("Of 3 items, 1 passed and 0 failed, 2 not done.");

    let mut command = rig.command(&["map", "{item}", "quick", "slow"]);
    let tty = Tty::start(command.env("TERM", "xterm"), 100, 24);
    tty.sees("1/2 · 0 failed · cost unknown").sees("left").sees("quick");
    tty.press("\x03").sees("posse map --resume");
}
