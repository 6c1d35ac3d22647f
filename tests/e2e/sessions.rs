use posse_testkit::Response;
use serde_json::{Value, json};

use crate::rig::*;

fn delegating() -> Rig {
    Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call("agents", spawn("child")),
        _ => Response::text("ok\x1b[2J"),
    })
}

fn listed(rig: &Rig) -> Vec<Value> {
    serde_json::from_str(&rig.run(&["sessions", "--json"]).ends(0, &[]).stdout).unwrap()
}

#[test]
fn many_processes_share_a_store_whose_sessions_can_be_listed_shown_exported_and_deleted() {
    let rig = delegating();
    let ids = ["s1", "s2", "s3", "s4"];
    let children =
        ids.map(|id| rig.command(&["exec", "--session-id", id, "lead"]).spawn().unwrap());
    children.into_iter().for_each(|child| assert_eq!(finish(child).code, Some(0)));
    let rows: Vec<_> =
        listed(&rig).iter().map(|row| json!([row["task"], row["agents"], row["status"]])).collect();
    assert_eq!(rows, vec![json!(["lead", 1, "completed"]); 4]);

    let shown = rig.run(&["sessions", "show", "s2"]).stdout;
    assert!(shown.contains("a1     child") && shown.contains("[said] ok␛[2J"), "{shown}");
    let exported = rig.run(&["sessions", "export", "s2"]).stdout;
    let entries: Vec<posse::Entry> =
        exported.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(posse::State::replay(&entries).unwrap().sub_agents().count(), 1);

    // While another process has the store open, closing it does not empty the log.
    let store = rusqlite::Connection::open(rig.path("~/.posse/sessions/sessions.db")).unwrap();
    store.query_row("SELECT count(*) FROM sessions", [], |row| row.get::<_, i64>(0)).unwrap();
    rig.run(&["sessions", "delete", "s2"]).ends(0, &[]);
    assert_eq!(rig.read("~/.posse/sessions/sessions.db-wal"), "");
    rig.run(&["exec", "--resume", "s2"]).ends(2, &["no session `s2`", "s1  lead", "s4  lead"]);
    assert_eq!(listed(&rig).len(), 3);
}

#[test]
fn a_damaged_store_is_refused_untouched() {
    let rig = delegating();
    rig.run(&["exec", "lead"]).ends(0, &[]);
    let path = "~/.posse/sessions/sessions.db";
    let whole = std::fs::read(rig.path(path)).unwrap();
    let mut garbled = whole.clone();
    garbled[whole.windows(9).rposition(|bytes| bytes == b"\"stepped\"").unwrap() + 1] = b'X';
    for damaged in [garbled, whole[..whole.len() / 2].to_vec(), vec![b'x'; 9000]] {
        rig.write(path, &damaged);
        rig.run(&["exec", "--resume", "last"]).ends(2, &["damaged"]);
        assert!(std::fs::read(rig.path(path)).unwrap() == damaged);
    }
}

/// Every release must pass this with every fixture. `fixtures/README.md` says what they hold.
#[test]
fn a_store_of_format_1_opens_whole_and_its_run_goes_on() {
    let rig = Rig::new(|seen| {
        Response::text(format!("answer to {}", seen.task().lines().next().unwrap()))
    });
    rig.write("~/.posse/sessions/sessions.db", include_bytes!("../fixtures/format-1.db"));
    let exported = rig.run(&["sessions", "export", "fixture"]).stdout;
    assert!(exported == include_str!("../fixtures/format-1.jsonl"), "{exported}");
    let ran = rig.run(&["exec", "--resume", "fixture", "-C", ".", "-m", "mock/coder"]);
    assert_eq!(ran.ends(0, &["[slow] resumed"]).stdout, "answer to lead\n");
    let told = rig.server.requests().pop().unwrap().text();
    assert_eq!(told.matches("answer to slow").count(), 1, "{told}");
}

#[test]
fn a_map_of_format_1_opens_whole_and_does_what_is_left() {
    let rig = Rig::new(|seen| Response::text(format!("did {}", seen.task())));
    rig.write("~/.posse/sessions/sessions.db", include_bytes!("../fixtures/format-1-map.db"));
    let exported = rig.run(&["sessions", "export", "fixture"]).stdout;
    assert!(exported == include_str!("../fixtures/format-1-map.jsonl"), "{exported}");
    let ran = rig.run(&["map", "--resume", "fixture", "-y", "-C", ".", "-m", "mock/coder"]);
    assert_eq!(
        ran.ends(1, &["3 passed and 1 failed"]).stdout,
        "completed\tgood\tgot 'good'\ncheck_failed\tbad\tits check exited with 1\n\
         completed\tslow\tdid slow\ncompleted\tlast\tdid last\n"
    );
}

#[test]
fn a_map_of_format_2_opens_whole_and_retries_with_its_changed_check() {
    let rig = Rig::new(|_| Response::text("again"));
    rig.sh("git init -q; git commit -q --allow-empty -m First");
    rig.write("~/.posse/sessions/sessions.db", include_bytes!("../fixtures/format-2.db"));
    let exported = rig.run(&["sessions", "export", "fixture"]).stdout;
    assert!(exported == include_str!("../fixtures/format-2.jsonl"), "{exported}");
    let resume =
        ["map", "--resume", "fixture", "--retry-failed", "-y", "-C", ".", "-m", "mock/coder"];
    assert_eq!(
        rig.run(&resume).ends(0, &["on the branch out"]).stdout,
        "completed\tgood\tOK\ncompleted\tculprit\tagain\ncompleted\twrong\tagain\n"
    );
}

#[test]
fn a_store_of_format_3_opens_whole_with_its_fallback_and_its_unconfirmed_cost() {
    let rig = Rig::new(|seen| match seen.model.as_str() {
        "spare" => Response::text("spared"),
        _ => Response::status(402, "no credit"),
    });
    let cost = serde_json::json!({"input": 3, "output": 15});
    rig.set_models(["mock", "spare"].map(|id| serde_json::json!({"id": id, "cost": cost})).into());
    rig.write("~/.posse/sessions/sessions.db", include_bytes!("../fixtures/format-3.db"));
    let exported = rig.run(&["sessions", "export", "fixture"]).stdout;
    assert!(exported == include_str!("../fixtures/format-3.jsonl"), "{exported}");
    let ran = rig.run(&["exec", "--resume", "fixture", "-C", "."]);
    assert_eq!(ran.ends(0, &[" unconfirmed"]).stdout, "spared\n");
}

#[test]
fn a_store_of_format_4_opens_whole_with_its_revert_and_its_open_question() {
    let rig = Rig::new(|_| Response::text("done"));
    rig.write("~/.posse/sessions/sessions.db", include_bytes!("../fixtures/format-4.db"));
    let exported = rig.run(&["sessions", "export", "fixture"]).stdout;
    assert!(exported == include_str!("../fixtures/format-4.jsonl"), "{exported}");
    assert!(rig.run(&["sessions", "show", "fixture", "one"]).stdout.starts_with("one: reverted"));
    let ran = rig.run(&["exec", "-y", "--resume", "fixture", "-C", "."]);
    assert_eq!(ran.ends(0, &[]).stdout, "done\n");
    assert_eq!((rig.path("first").exists(), rig.path("second").exists()), (false, true));
}

#[test]
fn a_map_of_format_4_opens_whole_with_its_patches_and_its_retry() {
    let rig = Rig::new(|_| Response::text(""));
    rig.write("~/.posse/sessions/sessions.db", include_bytes!("../fixtures/format-4-map.db"));
    let exported = rig.run(&["sessions", "export", "fixture"]).stdout;
    assert!(exported == include_str!("../fixtures/format-4-map.jsonl"), "{exported}");
    assert!(rig.run(&["sessions"]).stdout.contains("2/2 passed"));
    let patch = rig.run(&["sessions", "show", "fixture", "--diff"]).stdout;
    assert!(
        patch.contains("+one") && patch.contains("+fixed") && !patch.contains("oops"),
        "{patch}"
    );
}

#[test]
fn a_workflow_of_format_4_opens_whole_and_repeats_no_finished_call() {
    let rig = Rig::new(|_| Response::text("fixed"));
    rig.write("~/.posse/sessions/sessions.db", include_bytes!("../fixtures/format-4-workflow.db"));
    let exported = rig.run(&["sessions", "export", "fixture"]).stdout;
    assert!(exported == include_str!("../fixtures/format-4-workflow.jsonl"), "{exported}");
    // The calls are found by their keys, so this also fails if the way to make a key changes.
    let ran = rig.run(&["run", "-y", "--resume", "fixture", "-C", "."]);
    ran.ends(1, &["Of 5 agents, 4 passed and 1 failed; 4 reused"]);
    assert_eq!(ran.stdout, "[[\"<find one>\",\"<find two>\",null],\"<check one>\",\"fixed\"]\n");
    assert_eq!(rig.server.requests().len(), 1);
}

fn store_bytes(rig: &Rig) -> Vec<u8> {
    let files = std::fs::read_dir(rig.path("~/.posse/sessions")).unwrap().flatten();
    let of_database = files.filter(|file| file.file_name().to_string_lossy().contains(".db"));
    of_database.flat_map(|file| std::fs::read(file.path()).unwrap()).collect()
}

/// A model that says its task 20,000 times in each of 40 turns.
fn wordy() -> Rig {
    let rig = Rig::new(|seen| match seen.turn() {
        40 => Response::text("done"),
        turn => Response::text(seen.task().repeat(20_000))
            .and_call("bash", json!({"command": format!("echo {turn}")})),
    });
    rig.set_models(json!([{"id": "coder", "contextWindow": 100_000_000}]));
    rig
}

#[test]
fn a_deleted_sessions_text_is_gone_and_the_store_is_smaller() {
    let rig = wordy();
    for id in ["secret", "k"] {
        rig.run(&["exec", "-y", "--session-id", id, id]).ends(0, &[]);
    }
    let before = store_bytes(&rig).len();
    rig.run(&["sessions", "delete", "secret"]).ends(0, &[]);
    let after = store_bytes(&rig);
    assert!(!after.windows(6).any(|bytes| bytes == b"secret"));
    assert!(after.len() < before / 3, "{} of {before}", after.len());
    assert_has(&rig.run(&["sessions", "show", "k"]).stdout, &["done"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_session_can_be_deleted_on_a_full_disk_and_that_makes_room() {
    let rig = wordy();
    if !rig.has_namespaces() {
        return;
    }
    // What stays is too large to be rebuilt in the room that the deletion makes.
    let script = format!(
        "mkdir -p ~/.posse/sessions; mount -t tmpfs -o size=40m none ~/.posse/sessions; posse='{POSSE}'
         for id in gone stays-on-the-disk; do $posse exec -y --session-id $id $id >/dev/null; done
         ! cat /dev/zero >~/.posse/sessions/filler
         before=$(stat -c %s ~/.posse/sessions/sessions.db)
         $posse sessions delete gone
         test $(stat -c %s ~/.posse/sessions/sessions.db) -lt $((before - 3000000))
         ! grep -aq gonegone ~/.posse/sessions/sessions.db || exit 9
         $posse sessions show stays-on-the-disk | tail -n 3"
    );
    let ran = finish(rig.program("unshare").args(["-rm", "sh", "-ec", &script]).spawn().unwrap());
    assert_has(&ran.ends(0, &[]).stdout, &["Deleted gone.", "done"]);
}
