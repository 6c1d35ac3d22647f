//! What people see of workers: `ps`, `sessions show`, the report, the list and the interactive session.

use nix::sys::signal::Signal;

use super::cluster::QUEUE;
use super::*;
use crate::chromium::Page;
use crate::pty::Tty;

/// Stops the session `s`, so that a test that fails leaves nothing running.
struct Running<'a>(&'a Rig);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.run(&["stop", "s"]);
    }
}

#[track_caller]
fn printed(cluster: &Cluster, rig: &Rig, arguments: &[&str]) -> String {
    cluster.run(rig, arguments).ends(0, &[]).stdout.clone()
}

#[track_caller]
fn printed_json(cluster: &Cluster, rig: &Rig, arguments: &[&str]) -> Value {
    serde_json::from_str(&printed(cluster, rig, &[arguments, &["--json"]].concat())).unwrap()
}

#[test]
fn ps_the_list_and_each_review_follow_an_item_that_moves() {
    let Some(cluster) = Cluster::start() else { return };
    let first = cluster.worker("one", &["--slots", "2"]);
    let rig = project(|seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "sleep 778"})),
        1 => Response::call("bash", json!({"command": "echo $WORKER >b"})),
        _ => Response::text("Done."),
    });
    let text = |arguments: &[&str]| printed(&cluster, &rig, arguments);
    let json = |arguments: &[&str]| printed_json(&cluster, &rig, arguments);
    cluster.map(&rig, &["-y", "--detach", "--session-id", "s"], &["job"]).ends(0, &[]);
    let _session = Running(&rig);
    eventually("the command runs", || first.runs("778"));
    let _second = cluster.worker("two", &["--slots", "3", "-y"]);

    let placements = json!([{"agent": "a2", "name": "job", "worker": "one"}]);
    assert_has(&rig.ps(&[]), &["working", "WORKERS", "one (a2)"]);
    assert_eq!(rig.ps_json()[0]["placements"], placements);
    let version = env!("CARGO_PKG_VERSION");
    // A worker whose answer is late is left out of the list.
    let listing = |flags: &[&str]| {
        let mut listed = String::new();
        eventually("both workers answer", || {
            listed = text(&[&["workers", QUEUE], flags].concat());
            listed.contains("one") && listed.contains("two")
        });
        listed
    };
    let listed = listing(&[]);
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(
        Vec::from_iter(listed.lines().map(words)),
        [
            "NAME VERSION STATE BUSY SANDBOX".to_owned(),
            format!("one {version} ready 1/2 always"),
            format!("two {version} ready 0/3 if asked"),
        ]
    );
    assert_eq!(
        serde_json::from_str::<Value>(&listing(&["--json"])).unwrap()[1],
        json!({"name": "two", "version": version, "state": "ready", "busy": 0, "slots": 3, "sandboxed": false})
    );
    first.signal(Signal::SIGTERM);
    eventually("it drains", || json(&["workers", QUEUE])[0]["state"] == "draining");

    text(&["stop", "s"]);
    assert_has(&rig.ps(&[]), &["interrupted", "one (a2)"]);
    assert_eq!(rig.ps_json()[0]["placements"], placements);
    text(&["map", "-y", "--resume", "s"]);
    assert_eq!(rig.read("b"), "two\n");

    assert_has(&text(&["sessions", "show", "s"]), &["WORKERS", "one, then two"]);
    assert_has(&text(&["sessions", "show", "s", "job"]), &["on one, then two"]);
    assert_eq!(json(&["sessions", "show", "s"])["items"][0]["workers"], json!(["one", "two"]));
    assert_has(&text(&["report", "s", "--markdown"]), &["| `one` | `job` |\n| `two` | `job` |"]);
    let Some(mut page) = Page::start(&rig) else { return };
    page.open(text(&["report", "s"]).trim_end().as_ref());
    assert_eq!(page.texts(".row .name small"), ["on one, then two"]);
    assert_eq!(page.troubles, [] as [Value; 0]);
}

#[test]
fn a_session_with_no_workers_says_nothing_of_them() {
    let rig = project(obey);
    rig.run(&["map", "-y", "--isolate", "{item}", "true"]).ends(0, &[]);
    let commands: [&[&str]; 3] = [
        &["sessions", "show", "last"],
        &["sessions", "show", "last", "--json"],
        &["report", "last", "--markdown"],
    ];
    for arguments in commands {
        let shown = rig.run(arguments).ends(0, &[]).stdout.to_lowercase();
        assert!(!shown.contains("worker"), "{shown}");
    }
}

#[test]
fn the_interactive_session_checks_the_queue_and_puts_isolated_agents_on_it() {
    let Some(cluster) = Cluster::start() else { return };
    let rig = project(|seen| match (seen.task(), seen.turn()) {
        ("go", 0) => Response::call(
            "agents",
            json!({"action": "spawn", "name": "away", "task": "echo on $WORKER", "isolation": "worktree", "background": false}),
        ),
        ("go", _) if seen.last().contains("on far") => Response::text("It ran elsewhere."),
        ("go", _) => Response::text(seen.last()),
        _ => obey(seen),
    });
    assert_has(&printed(&cluster, &rig, &["workers", QUEUE]), &["builds has no worker"]);
    assert_eq!(printed_json(&cluster, &rig, &["workers", QUEUE]), json!([]));
    let command = cluster.command(&rig, &["-y", "--workers", QUEUE, "go"]);
    Tty::start(&command, 140, 40).sees("the queue builds has no worker. Start one with");
    assert!(rig.server.requests().is_empty());

    let _worker = cluster.worker("far", &[]);
    let tty = Tty::start(&command, 140, 40);
    tty.sees("It ran elsewhere.");
    let shown = printed_json(&cluster, &rig, &["sessions", "show", "last"]);
    assert_eq!(shown["sub_agents"][0]["workers"], json!(["far"]));
    assert_has(&printed(&cluster, &rig, &["sessions", "show", "last"]), &["WORKERS", " far"]);
}
