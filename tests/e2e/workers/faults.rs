//! Workers, sessions and servers that are killed, stopped or asked to end.

use nix::sys::signal::Signal;
use posse_testkit::Latch;

use super::*;

/// The tests wait for this timeout, but a worker that is only slow must not reach it.
const IMPATIENT: [&str; 3] = ["-y", "--worker-timeout", "12s"];

/// Like [`obey`], but the reply of `turn` waits for `latch`.
fn pausing(turn: usize, latch: &Latch) -> Rig {
    let latch = latch.clone();
    project(
        move |seen| if seen.turn() == turn { obey(seen).held_until(&latch) } else { obey(seen) },
    )
}

#[test]
fn the_agents_of_a_killed_worker_go_on_elsewhere_whatever_they_were_doing() {
    let Some(cluster) = Cluster::start() else { return };
    let one = cluster.worker("one", &["-y", "--slots", "3"]);
    let latch = Latch::new();
    let thinking = latch.clone();
    let rig = project(move |seen| match seen.task().contains("idle") && seen.turn() == 1 {
        true => obey(seen).held_until(&thinking),
        false => obey(seen),
    });
    let busy =
        format!("echo kept | tee busy\ntouch lost; {}\ncat busy; echo $WORKER", held("call"));
    let idle = "echo kept >idle\ncat idle; echo $WORKER";
    let check = format!("case {{item}} in touch*) {}; test -e checked;; esac", held("check"));
    let flags = [&IMPATIENT[..], &["--check", &check]].concat();
    let session = cluster.start_map(&rig, &flags, &[&busy, idle, "touch checked"]);
    cluster.begins("call");
    cluster.begins("check");
    rig.server.wait_for(|all| all.iter().any(|seen| seen.task() == idle && seen.turn() == 1));

    let _two = cluster.worker("two", &["-y", "--slots", "3"]);
    assert!(one.runs("until test"));
    one.signal(Signal::SIGKILL);
    eventually("its commands end", || !one.runs("until test"));
    session.warns("the worker one does not answer");
    latch.open();
    cluster.release("check");

    let ran = session.finish();
    let lines: Vec<_> = ran.ends(0, &["3 passed"]).stdout.lines().map(answers_in).collect();
    assert_eq!(lines[0][0], "kept");
    assert_has(lines[0][1], &["interrupted, as its worker was lost"]);
    assert_has(lines[0][2], &[r"kept\ntwo", "moved to another worker"]);
    assert_has(lines[1][1], &[r"kept\ntwo", "moved to another worker"]);
    assert_eq!(cluster.runs("call"), ["one"]);
    assert_eq!(cluster.runs("check"), ["one", "two"]);
    assert!(rig.server.requests().iter().all(|seen| !seen.text().contains("fails its check")));
    assert_eq!(rig.sh("git status --short"), "?? busy\n?? checked\n?? idle\n");
}

#[test]
fn a_worker_drains_on_sigterm_and_leaves_nothing() {
    let Some(cluster) = Cluster::start() else { return };
    let mut one = cluster.worker("one", &["-y"]);
    let rig = project(obey);
    let task = format!(
        "sleep 777 >/dev/null 2>&1 &\n{}; echo $WORKER | tee b\ncat b; echo $WORKER",
        held("call")
    );
    let session = cluster.start_map(&rig, &IMPATIENT, &[&task]);
    cluster.begins("call");
    let _two = cluster.worker("two", &["-y"]);
    one.signal(Signal::SIGTERM);
    eventually("it drains", || {
        cluster.run(&rig, &["workers", "builds"]).stdout.contains("draining")
    });
    cluster.release("call");

    let ran = session.finish();
    let results = answers(&ran);
    assert_eq!(results[1], "one");
    assert_has(results[2], &[r"one\ntwo", "moved to another worker"]);
    assert_eq!(cluster.runs("call"), ["one"]);
    assert_eq!(one.exit_code(), Some(0));
    eventually("no process stays", || one.machine.processes().is_empty());
    assert_eq!(one.machine.sh("find ~/.posse/worker/runs $TMPDIR -mindepth 1"), "");
}

#[test]
fn a_resume_collects_the_call_that_finished_and_repeats_none() {
    let Some(cluster) = Cluster::start() else { return };
    let worker = cluster.worker("far", &["-y", "--slots", "2"]);
    let rig = project(obey);
    let tasks = ["finished", "unfinished"].map(|name| {
        format!("setsid sleep 777 >/dev/null 2>&1 & {}; echo made | tee {name}", held(name))
    });
    let session = cluster.start_map(&rig, &IMPATIENT, &[&tasks[0], &tasks[1]]);
    cluster.begins("finished");
    cluster.begins("unfinished");
    session.signal(Signal::SIGKILL);
    session.finish();
    cluster.release("finished");
    eventually("its processes end", || !worker.runs("sleep 777") && !worker.runs("until test"));

    let ran = cluster.start_session(&rig, &["map", "-y", "--resume", "s"]).finish();
    let lines: Vec<_> = ran.ends(0, &[]).stdout.lines().map(answers_in).collect();
    assert!(lines[0][0].starts_with("made"), "{ran:#?}");
    assert_has(lines[1][0], &["was interrupted"]);
    assert_eq!([cluster.runs("finished"), cluster.runs("unfinished")], [["far"]; 2]);
    assert_eq!(rig.sh("git status --short"), "?? finished\n");
}

#[test]
fn a_signal_to_the_session_ends_its_commands_and_checks_on_workers() {
    let Some(cluster) = Cluster::start() else { return };
    let worker = cluster.worker("far", &["-y", "--slots", "2"]);
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let rig = project(obey);
        let [call, check] = ["call", "check"].map(|kind| format!("{kind}-{signal}"));
        let task = format!("setsid sleep 777 >/dev/null 2>&1 & {}", held(&call));
        // No lease lapses while the test waits.
        let flags = ["-y", "--worker-timeout", "10m", "--check", &held(&check)];
        let session = cluster.start_map(&rig, &flags, &[&task, "true"]);
        cluster.begins(&call);
        cluster.begins(&check);
        session.signal(signal);
        session.finish().ends(code, &[]);
        eventually("its processes end", || !worker.runs("sleep 777") && !worker.runs("until test"));
        eventually("its slots are free", || {
            cluster.run(&rig, &["workers", "builds"]).stdout.contains(" 0/2")
        });
    }
}

#[test]
fn a_restart_of_the_server_that_outlasts_the_timeout_loses_nothing() {
    let Some(mut cluster) = Cluster::start() else { return };
    let worker = cluster.worker("far", &["-y", "--slots", "2"]);
    let rig = project(obey);
    let tasks = ["during", "after"]
        .map(|name| format!("{}; echo made | tee {name}\ncat {name}", held(name)));
    let session = cluster.start_map(&rig, &IMPATIENT, &[&tasks[0], &tasks[1]]);
    cluster.begins("during");
    cluster.begins("after");
    cluster.kill_server();
    cluster.release("during");
    // The outage must last for longer than the timeout.
    std::thread::sleep(std::time::Duration::from_secs(13));
    session.warns("waiting for Temporal");
    cluster.restart_server();
    eventually("the first item lands", || rig.path("during").exists());
    cluster.release("after");

    let ran = session.finish();
    let lines: Vec<_> = ran.ends(0, &["Temporal is back"]).stdout.lines().map(answers_in).collect();
    assert_eq!(lines, [["made"; 2]; 2]);
    assert_eq!([cluster.runs("during"), cluster.runs("after")], [["far"]; 2]);
    assert!(!worker.machine.read("log").contains("gone silent"));
}

#[test]
fn a_worker_that_comes_back_after_being_given_up_lands_and_begins_no_stale_work() {
    let Some(cluster) = Cluster::start() else { return };
    let one = cluster.worker("one", &["-y", "--slots", "2"]);
    let latch = Latch::new();
    let rig = pausing(1, &latch);
    // The first has a call under way when its worker stops. The second sends one just after that.
    let running = format!("{}; echo stale >a\n{}; echo fresh >>a", held("old"), held("new"));
    let sent = format!("true\necho $WORKER >>$STAGE/late.runs; touch stale\n{}", held("newer"));
    let session = cluster.start_map(&rig, &IMPATIENT, &[&running, &sent]);
    cluster.begins("old");
    rig.server.wait_for(|all| all.iter().any(|seen| seen.turn() == 1));
    let _two = cluster.worker("two", &["-y", "--slots", "2"]);
    one.signal(Signal::SIGSTOP);
    latch.open();
    cluster.release("old");
    cluster.begins("new");
    cluster.begins("newer");

    one.signal(Signal::SIGCONT);
    eventually("its leases end", || one.machine.read("log").matches("gone silent").count() >= 2);
    cluster.release("new");
    cluster.release("newer");
    session.finish().ends(0, &["the worker one does not answer", "2 passed"]);
    assert_eq!(rig.sh("git status --short; cat a"), " M a\nfirst\nfresh\n");
    assert!(!cluster.runs("late").contains(&"one".to_owned()));
}
