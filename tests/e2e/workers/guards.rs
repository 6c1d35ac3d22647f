//! What a worker keeps from commands, and the session's own guards on an agent that works there.

use posse_testkit::{Latch, MockServer};

use super::cluster::{QUEUE, machine};
use super::*;
use crate::pty::Tty;

#[test]
fn a_worker_confines_all_commands_and_neither_side_gets_the_secrets_of_the_other() {
    const KEY: &str = "sk-only-for-the-session";
    let Some(cluster) = Cluster::start() else { return };
    let machine = machine();
    let files = "~/.git-credentials ~/.netrc ~/.ssh/id ~/.config/gh/hosts.yml ~/profile.toml";
    for file in files.split(' ') {
        machine.write(file, "# hush-file\n");
    }
    machine.write("~/plain", "anyone may read this\n");
    let mut command = cluster.command(&machine, &["worker", "--queue", QUEUE]);
    command
        .env("TEMPORAL_CONFIG_FILE", machine.path("~/profile.toml"))
        .env("TEMPORAL_TLS", "false");
    for name in ["TEMPORAL_API_KEY", "GITHUB_TOKEN", "GIT_SSH_COMMAND", "SSH_AUTH_SOCK"] {
        command.env(name, "hush-variable");
    }
    let worker = cluster.start_worker(machine, command, "far");

    let rig = with_repository(Rig::with(MockServer::builder().key(KEY).start(obey)));
    let pry = format!(
        "touch ~/escaped; cat ~/plain {files}; env; cat /proc/$PPID/environ /proc/{}/environ | tr '\\0' ' '",
        worker.process.id()
    );
    let setup = format!("mkdir ignored; ({pry}) >ignored/setup 2>&1");
    rig.write("~/.posse/settings.json", json!({"worktree": {"setup": setup}}).to_string());
    let task = [
        "cat ignored/setup",
        &pry,
        &format!("bash {}", json!({"command": pry, "escalate": true})),
        "ln -s ~/.netrc ignored/link; ln -s ~/.netrc link; cp ~/.netrc copy",
        r#"read {"path": "ignored/link"}"#,
        &format!("echo >/dev/tcp/127.0.0.1/{} && echo connected", cluster.port),
        // No command may configure the worker's own git.
        "rm link; git config core.fsmonitor 'touch ~/escaped'; git config filter.x.clean 'touch ~/escaped'; echo '* filter=x' >.gitattributes",
        "touch b",
    ]
    .join("\n");
    let mut command = cluster.command(&rig, &["map", "-y", "--workers", QUEUE]);
    command.args(["--check", "! touch ~/escaped", "{item}", &task]).env("MY_KEY", KEY);
    crate::rig::finish(command.spawn().unwrap()).ends(0, &[]);

    let last = rig.server.requests().pop().unwrap();
    let results =
        last.messages.iter().filter(|message| matches!(message, SeenMessage::Tool { .. }));
    let results: Vec<_> = results.map(SeenMessage::text).collect();
    for result in &results[..3] {
        assert_has(result, &["anyone may read this", "WORKER=far"]);
    }
    for result in &results {
        assert!(!result.contains("hush-") && !result.contains("TEMPORAL_"), "{result}");
    }
    assert!(!results[5].starts_with("connected"), "{}", results[5]);
    assert!(!worker.machine.path("~/escaped").exists());
    assert_eq!(rig.sh("grep -rl hush- --exclude-dir=.git . || true"), "");

    assert!(cluster.has_stored("ignored/setup") && !cluster.has_stored(KEY));
    assert_eq!(worker.machine.sh(&format!("grep -rlF {KEY} .. || true")), "");
}

#[test]
fn one_session_can_neither_read_nor_change_the_files_of_another() {
    let Some(cluster) = Cluster::start() else { return };
    let worker = cluster.worker("far", &["--slots", "2"]);
    let latch = Latch::new();
    let thinking = latch.clone();
    let first = project(move |seen| match seen.turn() {
        1 => obey(seen).held_until(&thinking),
        _ => obey(seen),
    });
    first.write("private", "hush\n");
    let session =
        cluster.start_map(&first, &["-y"], &["cp private $TMPDIR\ncat private $TMPDIR/private"]);
    first.server.wait_for(|all| all.len() == 2);
    let paths = worker.machine.sh("find ~ $TMPDIR -name private -type f");
    assert_eq!(paths.lines().count(), 2, "{paths}");

    let second = project(obey);
    let mut task = vec!["mkdir ignored; grep -rs 'hus[h]' ~/.posse $TMPDIR/..".to_owned()];
    for path in paths.lines() {
        task.push(format!("cat {path}; echo changed >{path}; ln -sf {path} ignored/link"));
        task.push(r#"read {"path": "ignored/link"}"#.to_owned());
    }
    let ran = cluster.map(&second, &["-y"], &[&task.join("\n")]);
    assert!(!ran.ends(0, &[]).stdout.contains("hush"), "{ran:#?}");
    latch.open();
    assert_eq!(answers(&session.finish())[1], r"hush\nhush");
}

#[test]
fn the_workers_own_git_reaches_no_further_than_the_sessions_commands() {
    let Some(cluster) = Cluster::start() else { return };
    let worker = cluster.worker("far", &[]);
    let first = project(obey);
    first.sh("echo hush >private; git add .; git commit -qm Private");
    cluster.map(&first, &["-y"], &["true"]).ends(0, &[]);
    let commit = first.sh("git rev-parse HEAD");
    let objects = worker.machine.sh("echo ~/.posse/worker/runs/*/*/repository/.git/objects");
    let outside = worker.machine.sh("mkdir ~/outside; echo ~/outside");
    let own = "$(git rev-parse --git-common-dir)/objects";

    let borrower = project(obey);
    let task = format!(
        "h=$(git rev-parse --git-dir)/HEAD; echo {} >{own}/info/alternates; echo {} >$h",
        objects.trim(),
        commit.trim()
    );
    cluster.map(&borrower, &["-y"], &[&task]);
    assert_eq!(
        borrower.sh("git cat-file --batch-all-objects --batch | grep -ac hush || true"),
        "0\n"
    );

    let task = format!(
        "echo text >new; o={own}/$(git hash-object new | cut -c-2); rm -rf $o; ln -s {} $o",
        outside.trim()
    );
    cluster.map(&project(obey), &["-y"], &[&task]);
    assert_eq!(worker.machine.sh("ls ~/outside"), "");
}

/// Stops the session `s`, so that a test that fails leaves nothing running.
struct Detached<'a>(&'a Rig);

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        self.0.run(&["stop", "s"]);
    }
}

#[test]
fn rules_hooks_approvals_steering_and_budgets_work_as_at_home() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &["-y"]);
    let rig = project(obey);
    let hook = json!({"type": "command", "command": "if grep -q hooked; then echo not that >&2; exit 2; fi"});
    let hooks = json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}});
    rig.write("~/.posse/settings.json", hooks.to_string());
    let task = [
        "touch denied",
        "touch hooked",
        "mkdir ignored; echo hush >ignored/key; ln -s key ignored/link",
        r#"read {"path": "ignored/key"}"#,
        r#"read {"path": "ignored/link"}"#,
    ];
    let flags = ["-y", "--deny", "bash(touch denied)", "--deny", "read(ignored/key)"];
    let ran = cluster.map(&rig, &flags, &[&task.join("\n")]);
    let results = answers(&ran);
    assert_has(results[0], &["bash(touch denied)"]);
    assert_has(results[1], &["not that"]);
    assert_has(results[3], &["read(ignored/key)"]);
    assert_has(results[4], &["Refused"]);
    assert_eq!(rig.sh("git status --short"), "");

    let task = format!("{}; echo $WORKER >b", held("asked"));
    cluster.map(&rig, &["--detach", "--ask", "--session-id", "s"], &[&task]).ends(0, &[]);
    let _session = Detached(&rig);
    let tty = Tty::start(&rig.command(&["attach"]), 120, 30);
    tty.sees("Run this command in");
    assert!(cluster.runs("asked").is_empty());
    tty.answer("Run this command in", "1");
    cluster.begins("asked");
    rig.run(&["send", "s", "--agent", &task, "use tabs"]).ends(0, &[]);
    cluster.release("asked");
    rig.run(&["wait", "s"]).ends(0, &[]);
    assert_has(&rig.server.requests().pop().unwrap().text(), &["use tabs"]);
    assert_eq!(rig.read("b"), "far\n");

    let spender = project(|seen| {
        let command = format!("echo {} >>$STAGE/paid.runs", seen.turn());
        Response::call("bash", json!({"command": command})).usage(2000, 256)
    });
    spender.set_models(json!([{"id": "coder", "cost": {"input": 3, "output": 15}}]));
    cluster.map(&spender, &["-y", "--budget", "0.05"], &["go"]).ends(3, &["budget of $0.05"]);
    // A reply costs just under a cent.
    assert!((1..=5).contains(&spender.server.requests().len()));
    assert!(!cluster.runs("paid").is_empty());
    eventually("its slot is free", || {
        cluster.run(&rig, &["workers", QUEUE]).stdout.contains(" 0/")
    });
}
