//! Ending commands, and what they leave running.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use posse_core::{AgentId, Process, ProcessEvent, Processes};
use serde_json::json;

use crate::rig::{Mode, Rig, Watched, finish, until};

in_both_modes!(
    a_background_child_does_not_hold_up_the_result,
    a_timeout_ends_a_pipeline_that_ignores_term,
    term_comes_first_and_its_output_is_returned,
    a_child_in_another_session_is_ended_too,
    dropping_a_command_ends_it,
    terminating_works_while_nobody_reads_a_flood,
    leftovers_end_with_their_owner_and_no_sooner,
    a_leftover_can_go_on_writing,
    shutting_down_waits_for_no_reader,
    dropping_the_processes_ends_leftovers,
);

/// These are posse's own limits.
const TERM_TO_KILL: Duration = Duration::from_secs(1);
const WAIT_FOR_PIPE: Duration = Duration::from_secs(2);
/// A round in which one of those has passed proves nothing. More repeats would hide a rare fault.
const ROUNDS: u32 = 3;

async fn a_background_child_does_not_hold_up_the_result(mode: Mode) {
    let rig = Rig::new(mode);
    for redirect in ["", ">/dev/null 2>&1"] {
        assert_eq!(
            rig.run(&format!("sleep 300 {redirect} & echo $! >child; echo hi")).await,
            "hi\n[Something that it started still runs. Later output is not shown.]\n"
        );
        let child = rig.folder.pid("child").await;
        assert!(child.is_alive());
        rig.processes.end_all_of(AgentId::MAIN).await;
        assert!(!child.is_alive());
    }
}

async fn a_timeout_ends_a_pipeline_that_ignores_term(mode: Mode) {
    let rig = Rig::new(mode);
    let command = r#"echo so far; head -c 4200000 /dev/zero >&2
        sh -c 'echo $$ >meek; exec sleep 300' | sh -c 'trap "" TERM; echo $$ >deaf; exec sleep 300'"#;
    // The timeout is made to pass once the pipeline is up, however busy the machine is. No buffer
    // holds all that comes before it, so by then the tool is reading, and its clock runs.
    let mut call = std::pin::pin!(rig.call(json!({"command": command, "timeout": 100})));
    let sleeps = tokio::select! {
        result = &mut call => panic!("{result:?}"),
        sleeps = async { [rig.folder.pid("meek").await, rig.folder.pid("deaf").await] } => sleeps,
    };
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(100)).await;
    tokio::time::resume();

    let text = call.await.unwrap_err().to_string();
    assert!(text.starts_with("so far\n[stderr]\n"), "{text}");
    assert!(text.contains("\n[Timed out after 100 s: the command was ended."), "{text}");
    assert!(!text.contains("still runs"), "{text}");
    assert!(sleeps.iter().all(|sleep| !sleep.is_alive()));
}

async fn term_comes_first_and_its_output_is_returned(mode: Mode) {
    let line = "trap 'echo tidied; exit 3' TERM; echo $$ >shell; kill -STOP $$; sleep 300";
    for round in 1..=ROUNDS {
        let rig = Rig::new(mode);
        let mut process = rig.start(AgentId::MAIN, line).await;
        let shell = rig.folder.pid("shell").await;
        until("the shell to stop", || shell.status("State").unwrap().starts_with('T')).await;
        let terminated_at = Instant::now();
        process.terminate();
        let (output, exit) = finish(&mut process).await;
        // On a busy machine, the shell may get no turn before it is rightly killed.
        let was_too_slow = exit.code.is_none() && terminated_at.elapsed() >= TERM_TO_KILL;
        if !was_too_slow || round == ROUNDS {
            return assert_eq!((output.as_str(), exit.code), ("tidied\n", Some(3)));
        }
    }
}

async fn a_child_in_another_session_is_ended_too(mode: Mode) {
    let rig = Rig::new(mode);
    let line = r#"setsid sh -c 'trap "" TERM; echo $$ >child; exec sleep 300' &>/dev/null & wait"#;
    let mut process = rig.start(AgentId::MAIN, line).await;
    let child = rig.folder.pid("child").await;
    process.terminate();
    let (_, exit) = finish(&mut process).await;
    assert_eq!((exit.signal, exit.left_running), (Some(Signal::SIGTERM as i32), false));
    assert!(!child.is_alive());
}

async fn dropping_a_command_ends_it(mode: Mode) {
    let rig = Rig::new(mode);
    let process = rig.start(AgentId::MAIN, "sleep 300 & echo $! >child; wait").await;
    let child = rig.folder.pid("child").await;
    drop(process);
    child.dies().await;
}

/// Starts `yes`, and returns once its output has filled every buffer on the way.
async fn flood(rig: &Rig) -> (Box<dyn Process>, Watched) {
    let process = rig.start(AgentId::MAIN, "echo $$ >yes; exec yes").await;
    let yes = rig.folder.pid("yes").await;
    let last_seen = std::cell::RefCell::new(None);
    until("yes to block", || {
        let switches = yes.status("voluntary_ctxt_switches");
        let unmoved = last_seen.replace(switches.clone()) == switches;
        unmoved
            && yes.status("Name").unwrap() == "yes"
            && yes.status("State").unwrap().starts_with('S')
    })
    .await;
    (process, yes)
}

async fn terminating_works_while_nobody_reads_a_flood(mode: Mode) {
    let rig = Rig::new(mode);
    let (mut process, yes) = flood(&rig).await;
    process.terminate();
    yes.dies().await;
    let (output, exit) = finish(&mut process).await;
    assert_eq!(exit.signal, Some(Signal::SIGTERM as i32));
    assert!((1..4 << 20).contains(&output.len()), "{} bytes were buffered", output.len());
}

async fn leftovers_end_with_their_owner_and_no_sooner(mode: Mode) {
    let rig = Rig::new(mode);
    let mut leftovers = Vec::new();
    for owner in [AgentId::new(1), AgentId::new(2)] {
        let mut process = rig.start(owner, &format!("sleep 300 & echo $! >{owner}")).await;
        assert!(finish(&mut process).await.1.left_running);
        leftovers.push(rig.folder.pid(&owner.to_string()).await);
    }
    let alive = || leftovers.iter().map(|leftover| leftover.is_alive()).collect::<Vec<_>>();
    rig.processes.end_all_of(AgentId::new(1)).await;
    assert_eq!(alive(), [false, true]);
    rig.processes.shut_down().await;
    assert_eq!(alive(), [false, false]);
}

async fn a_leftover_can_go_on_writing(mode: Mode) {
    let rig = Rig::new(mode);
    let write = "head -c 50000000 /dev/zero";
    let line = format!("mkfifo go; (cat go && {write} && {write} >&2 && touch written) &");
    assert!(rig.run(&line).await.contains("still runs"));
    assert_eq!(rig.run("echo >go").await, "[No output.]\n");
    until("the leftover to finish", || rig.folder.has("written")).await;
}

async fn shutting_down_waits_for_no_reader(mode: Mode) {
    let rig = Rig::new(mode);
    let (mut process, yes) = flood(&rig).await;
    rig.processes.shut_down().await;
    assert!(!yes.is_alive());
    assert!(matches!(process.next().await, ProcessEvent::Stdout(_)));
    assert_eq!(finish(&mut process).await.1.signal, Some(Signal::SIGTERM as i32));
}

async fn dropping_the_processes_ends_leftovers(mode: Mode) {
    let rig = Rig::new(mode);
    rig.run("sleep 300 & echo $! >child").await;
    let child = rig.folder.pid("child").await;
    drop(rig);
    child.dies().await;
}

#[tokio::test]
async fn without_a_watchdog_a_pipe_that_a_stranger_holds_counts_only_if_it_stays_held() {
    for stays_held in [false, true] {
        for round in 1..=ROUNDS {
            let rig = Rig::new(Mode::Plain);
            let line = "echo $$ >shell; until [ -e go ]; do sleep 0.01; done";
            let mut process = rig.start(AgentId::MAIN, line).await;
            let shell = rig.folder.pid("shell").await;
            let pipe =
                std::fs::File::options().write(true).open(shell.proc().join("fd/2")).unwrap();
            let released_at = Instant::now();
            std::fs::write(rig.folder.path().join("go"), "").unwrap();
            shell.dies().await;
            // Stands for a neighbour's child that is slow to start.
            tokio::time::sleep(Duration::from_millis(150)).await;
            let _held = stays_held.then_some(pipe);
            let was_too_slow = !stays_held && released_at.elapsed() >= WAIT_FOR_PIPE;
            let left_running = finish(&mut process).await.1.left_running;
            if !was_too_slow || round == ROUNDS {
                assert_eq!(left_running, stays_held);
                break;
            }
        }
    }
}
