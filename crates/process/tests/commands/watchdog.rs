//! The pool of watchdogs, and what happens when one is lost.

use nix::sys::signal::Signal;
use posse_core::{AgentId, Processes};
use posse_process::Options;
use serde_json::json;

use crate::rig::{Mode, Rig, Watched, finish, until};

async fn next_watchdog(rig: &Rig) -> Watched {
    Watched::parse(&rig.run("echo $PPID").await)
}

#[tokio::test]
async fn a_watchdog_is_reused_unless_it_has_descendants() {
    let rig = Rig::new(Mode::Watchdog);
    let first = next_watchdog(&rig).await;
    assert_eq!(next_watchdog(&rig).await, first);

    let line = "(setsid sh -c 'echo $$ >daemon; exec sleep 300' &>/dev/null &)";
    assert!(rig.run(line).await.contains("still runs"));
    let daemon = rig.folder.pid("daemon").await;
    let second = next_watchdog(&rig).await;
    assert_ne!(second, first);

    rig.processes.end_all_of(AgentId::MAIN).await;
    assert!(!daemon.is_alive());
    assert_eq!(next_watchdog(&rig).await, first);

    rig.processes.shut_down().await;
    assert!(!first.proc().exists() && !second.proc().exists());
}

#[tokio::test]
async fn only_some_idle_watchdogs_are_kept() {
    let rig = Rig::new(Mode::Watchdog);
    let (mut commands, mut watchdogs) = (Vec::new(), Vec::new());
    for n in 0..20 {
        commands.push(rig.start(AgentId::MAIN, &format!("echo $PPID >{n}; exec sleep 300")).await);
        watchdogs.push(rig.folder.pid(&n.to_string()).await);
    }
    rig.processes.end_all_of(AgentId::MAIN).await;
    assert_eq!(watchdogs.iter().filter(|watchdog| watchdog.proc().exists()).count(), 16);
}

#[tokio::test]
async fn a_leftovers_output_takes_no_memory() {
    let rig = Rig::new(Mode::Watchdog);
    let watchdog = next_watchdog(&rig).await;
    rig.run("mkfifo go; (cat go; head -c 200000000 /dev/zero && touch written) &").await;
    rig.run("echo >go").await;
    until("the leftover to finish", || rig.folder.has("written")).await;
    let peak: u32 = watchdog.status("VmHWM").unwrap().trim_end_matches(" kB").parse().unwrap();
    assert!(peak < 50_000, "{peak} kB");
}

#[tokio::test]
async fn a_killed_watchdog_takes_its_command_with_it() {
    let rig = Rig::new(Mode::Watchdog);
    assert_eq!(
        rig.run("setsid sleep 300 & echo $! >child; echo $$ >shell; kill -9 $PPID; wait").await,
        "[stderr]\n\nposse: this command's watchdog was killed, so the command was killed too.\n\
         [Ended by signal 9.]\n"
    );
    assert!(!rig.folder.pid("child").await.is_alive());
    assert!(!rig.folder.pid("shell").await.is_alive());
    assert_eq!(rig.run("echo hi").await, "hi\n");
}

#[tokio::test]
async fn a_stopped_watchdog_cannot_keep_a_command_from_ending() {
    let rig = Rig::new(Mode::Watchdog);
    let watchdog = next_watchdog(&rig).await;
    let mut process = rig.start(AgentId::MAIN, "echo $$ >shell; exec sleep 300").await;
    let shell = rig.folder.pid("shell").await;
    watchdog.signal(Signal::SIGSTOP);
    process.terminate();
    assert_eq!(finish(&mut process).await.1.signal, Some(Signal::SIGKILL as i32));
    assert!(!shell.is_alive() && !watchdog.is_alive());
}

#[tokio::test]
async fn a_signalled_watchdog_ends_its_command_first() {
    let rig = Rig::new(Mode::Watchdog);
    for signal in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT] {
        let watchdog = next_watchdog(&rig).await;
        let line = format!("(setsid sh -c 'echo $$ >{signal}; exec sleep 300' &); exec sleep 300");
        let mut process = rig.start(AgentId::MAIN, &line).await;
        let daemon = rig.folder.pid(signal.as_str()).await;
        watchdog.signal(signal);
        assert_eq!(finish(&mut process).await.1.signal, Some(Signal::SIGTERM as i32));
        assert!(!daemon.is_alive());
        assert_ne!(next_watchdog(&rig).await, watchdog);
        assert!(!watchdog.is_alive());
    }
}

#[tokio::test]
async fn a_watchdog_that_died_while_idle_is_replaced_and_the_command_runs_once() {
    let rig = Rig::new(Mode::Watchdog);
    let watchdog = next_watchdog(&rig).await;
    watchdog.signal(Signal::SIGKILL);
    watchdog.dies().await;
    assert_eq!(rig.run("echo once >>log; cat log").await, "once\n");
}

#[tokio::test]
async fn a_program_that_is_no_watchdog_is_named() {
    for (program, cause) in [("/bin/true", "`serve_if_watchdog`"), ("/no/such", "No such file")] {
        let rig = Rig::with(Options { shell: None, watchdog: Some(program.into()) });
        let error = rig.call(json!({"command": "true"})).await.unwrap_err().to_string();
        assert!(error.contains(program) && error.contains(cause), "{error}");
    }
}
