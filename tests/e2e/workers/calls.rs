//! What an agent can do on a worker.

use super::*;

#[test]
fn commands_and_checks_run_there_on_the_files_that_the_tools_have_changed() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &[]);
    let rig = project(obey);
    rig.write("uncommitted", "mine\n");
    let task = [
        r#"edit {"path": "a", "old_string": "first", "new_string": "second"}"#,
        "echo $WORKER; cat a uncommitted; echo made >b; rm uncommitted; mkdir ignored; echo built >ignored/out",
        r#"read {"path": "b"}"#,
        r#"read {"path": "ignored/out"}"#,
        r#"bash {"command": "cat out", "workdir": "ignored"}"#,
        r#"edit {"path": "ignored/out", "old_string": "built", "new_string": "x"}"#,
        "git add -A; git commit -qm Mine; git log --format=%s -1",
        "git status --short; pwd",
    ];
    let check = "test $WORKER = far && grep second a && echo checked >>b";
    let ran = cluster.map(&rig, &["--mode", "auto", "--check", check], &[&task.join("\n")]);
    let results = answers(&ran);
    assert_eq!(results[1], r"far\nsecond\nmine");
    for (result, part) in
        results[2..].iter().zip(["made", "built", "built", "only on the worker", "Mine"])
    {
        assert_has(result, &[part]);
    }
    assert!(results[7].starts_with(rig.path("~/").to_str().unwrap()), "{}", results[7]);
    assert_eq!(rig.sh("git status --short; cat a b"), " M a\n?? b\nsecond\nmade\nchecked\n");
}

#[test]
fn a_monitor_and_a_background_process_run_there_and_end_with_the_agent() {
    let Some(cluster) = Cluster::start() else { return };
    let worker = cluster.worker("far", &[]);
    let rig = project(|seen| match seen.turn() {
        0 => Response::call(
            "bash",
            json!({"command": "(sleep 0.3; echo late >b; exec sleep 777) >/dev/null 2>&1 &"}),
        ),
        1 => Response::call(
            "jobs",
            json!({"action": "monitor", "command": "until test -e b; do sleep 0.01; done; echo on $WORKER"}),
        ),
        _ if !seen.text().contains("on far") => Response::text("Waiting."),
        _ if !seen.text().contains("1\tlate") => Response::call("read", json!({"path": "b"})),
        _ => Response::text("Done."),
    });
    assert_eq!(answers(&cluster.map(&rig, &["-y"], &["go"])), ["Done."]);
    assert_eq!(rig.read("b"), "late\n");
    assert!(!worker.runs("777"));
}

#[test]
fn items_share_slots_and_conflicts_go_back_to_their_agents() {
    let Some(cluster) = Cluster::start() else { return };
    let _workers = ["one", "two"].map(|name| cluster.worker(name, &["--slots", "1"]));
    let rig = project(|seen| match seen.since_reply().contains("conflict") {
        true => Response::call("bash", json!({"command": r"sed -i -E '/^([<=>])\1{6}/d' a"})),
        false => obey(seen),
    });
    rig.write(
        "~/.posse/settings.json",
        r#"{"worktree": {"setup": "mkdir ignored; echo $RANDOM$RANDOM >ignored/id"}}"#,
    );
    let tasks: Vec<_> = (0..6).map(|n| format!("echo {n} >>a; cp ignored/id id{n}")).collect();
    let tasks: Vec<_> = tasks.iter().map(String::as_str).collect();
    let flags =
        ["-y", "-j4", "--check", "test -e ignored/id", "--final-check", "test -n \"$WORKER\""];
    cluster.map(&rig, &flags, &tasks).ends(0, &["6 passed"]);
    assert_eq!(rig.sh("sort a | xargs"), "0 1 2 3 4 5 first\n");
    assert!(rig.sh("cat id? | sort -u | wc -l").trim().parse::<u32>().unwrap() <= 2);
    assert!(!rig.path("ignored").exists());
}

#[test]
fn exec_and_run_put_only_their_isolated_agents_on_workers() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &[]);
    let rig = project(obey);
    let spawn = json!({
        "action": "spawn",
        "name": "kid",
        "task": "echo at $WORKER. | tee kid",
        "isolation": "worktree",
        "background": false,
    });
    let merge = json!({"action": "merge", "agent": "kid"});
    let task = format!("agents {spawn}\nagents {merge}\necho at $WORKER. >lead");
    let ran = cluster.run(&rig, &["exec", "-y", "--workers", "builds", &task]);
    assert_has(&ran.ends(0, &[]).stdout, &["at far."]);
    assert_eq!(rig.sh("cat lead kid"), "at .\nat far.\n");

    let script = "export const meta = { name: 'test', description: 'A test' };
        await agent('echo at $WORKER. >apart', {merge: true, gate: 'test $WORKER = far'});
        await agent('echo at $WORKER. >here');";
    rig.write("~/w.js", script);
    let script = rig.path("~/w.js");
    cluster.run(&rig, &["run", "-y", "--workers", "builds", script.to_str().unwrap()]).ends(0, &[]);
    assert_eq!(rig.sh("cat here apart"), "at .\nat far.\n");
}

#[test]
fn a_map_says_that_it_waits_for_a_long_setup() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &["--slots", "1"]);
    let rig = project(obey);
    rig.write("~/.posse/settings.json", r#"{"worktree": {"setup": "sleep 600"}}"#);
    let session = cluster.start_map(&rig, &["-y"], &["true"]);
    session.warns("waiting for the worker far to make a worktree and run `worktree.setup`");
    assert!(rig.server.requests().is_empty());
}
