//! Tests whose host is another process, so that it can be killed or given odd surroundings.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use nix::sys::signal::{SigSet, Signal};
use posse_core::{AgentId, CallContext, Permit, Processes, Tool};
use posse_process::LocalProcesses;
use posse_tools::Bash;
use tokio::process::Command;

use crate::rig::{Folder, Mode};

const FLAG: &str = "--test-host";

/// Runs its arguments as commands and prints their results; `hide NAME` hides a variable.
pub fn serve_if_host() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [flag, mode, steps @ ..] = arguments.as_slice() else { return };
    if flag != FLAG {
        return;
    }
    posse_process::make_undumpable();
    SigSet::from_iter([Signal::SIGUSR1, Signal::SIGCHLD]).thread_block().unwrap();
    let mode = if mode == "Watchdog" { Mode::Watchdog } else { Mode::Plain };
    let processes = std::sync::Arc::new(LocalProcesses::new(mode.options()).unwrap());
    let bash = Bash::new(processes.clone());
    let context = CallContext::new(AgentId::MAIN, std::env::current_dir().unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for step in steps {
        if let Some(name) = step.strip_prefix("hide ") {
            processes.hide_variable(name);
            continue;
        }
        let prepared = bash.prepare(serde_json::json!({"command": step}), &context);
        let run = async { prepared.await?.run(Permit::grant()).await };
        print!("{}", runtime.block_on(run).unwrap().text);
    }
    std::io::stdout().flush().unwrap();
    drop((bash, processes, runtime));
    std::process::exit(0);
}

/// A host that is started by the shell text `launcher`, as `"$@"`.
#[expect(clippy::disallowed_methods, reason = "the host is what is under test")]
fn host(mode: Mode, folder: &Folder, launcher: &str, steps: &[&str]) -> Command {
    let mut host = Command::new("bash");
    host.args(["--norc", "-c", launcher, "launcher"]).arg(std::env::current_exe().unwrap());
    host.args([FLAG, &format!("{mode:?}")]).args(steps).current_dir(folder.path());
    host.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into()));
    host.env("HOME", folder.path()).env("GIT_CONFIG_NOSYSTEM", "1").kill_on_drop(true);
    host.stdin(Stdio::null()).as_std_mut().process_group(0);
    host
}

async fn printed(host: &mut Command) -> String {
    let output = host.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

const PLAINLY: &str = r#"exec "$@""#;

in_both_modes!(
    keys_are_hidden_and_other_variables_are_not,
    descriptors_and_signal_settings_are_not_inherited,
    nothing_reads_from_the_hosts_terminal,
    git_waits_for_nobody,
    a_host_that_exits_without_shutting_down_ends_its_leftovers,
    output_that_cannot_be_saved_is_still_shown,
);

async fn keys_are_hidden_and_other_variables_are_not(mode: Mode) {
    let show = r#"echo "${OPENROUTER_API_KEY-none} ${USED_KEY-none} ${OTHER_KEY-none}""#;
    let folder = Folder::new();
    let mut host = host(mode, &folder, PLAINLY, &[show, "hide USED_KEY", show]);
    host.envs([("OPENROUTER_API_KEY", "a"), ("USED_KEY", "b"), ("OTHER_KEY", "c\nd")]);
    assert_eq!(printed(&mut host).await, "none b c\nd\nnone none c\nd\n");
}

async fn descriptors_and_signal_settings_are_not_inherited(mode: Mode) {
    let launcher = r#"trap '' INT HUP PIPE QUIT; exec "$@" 7</dev/zero"#;
    let steps = ["ls /proc/$$/fd", "exec grep -E '^Sig(Blk|Ign)' /proc/self/status"];
    let text = printed(&mut host(mode, &Folder::new(), launcher, &steps)).await;
    let words: Vec<_> = text.split_whitespace().collect();
    let ["0", "1", "2", "SigBlk:", blocked, "SigIgn:", ignored] = words[..] else {
        panic!("{text}")
    };
    // glibc keeps signals 32 and 33 to itself, and `posix_spawn` always sets them to be ignored.
    let mask = |hex| u64::from_str_radix(hex, 16).unwrap() & !(0b11 << 31);
    assert_eq!((mask(blocked), mask(ignored)), (0, 0));
}

async fn nothing_reads_from_the_hosts_terminal(mode: Mode) {
    let terminal = nix::pty::openpty(None, None).unwrap();
    nix::unistd::write(&terminal.master, b"typed\n").unwrap();
    let launcher =
        r#"exec setsid -wc sh -c '"$@"; read keys </dev/tty; echo "left: $keys"' sh "$@""#;
    let folder = Folder::new();
    let mut host = host(mode, &folder, launcher, &["cat", "read x </dev/tty"]);
    assert_eq!(
        printed(host.stdin(terminal.slave)).await,
        "[No output.]\n\
         [stderr]\nbash: line 1: /dev/tty: No such device or address\n[Exit code 1.]\n\
         [Commands have no terminal. Use the program's non-interactive flags, or `window` if you have it.]\n\
         left: typed\n"
    );
}

async fn git_waits_for_nobody(mode: Mode) {
    let steps = [
        "git init -q 2>/dev/null; git config user.name n; git config user.email n@example.com
         git config core.editor 'touch M'; git config core.askPass ./ask
         printf '#!/bin/sh\ntouch M\n' >ask; chmod +x ask; git add ask; git commit",
        "printf 'protocol=https\nhost=example.invalid\n' | git credential fill",
        "git var GIT_PAGER",
    ];
    let folder = Folder::new();
    let mut host = host(mode, &folder, PLAINLY, &steps);
    let text = printed(host.env("GIT_EDITOR", "touch M").env("GIT_PAGER", "less")).await;
    assert!(
        text.contains("Aborting commit due to empty commit message.\n[Exit code 1.]"),
        "{text}"
    );
    assert!(text.contains("terminal prompts disabled\n[Exit code 128.]"), "{text}");
    assert!(text.ends_with("\ncat\n"), "{text}");
    assert!(!folder.has("M"));
}

async fn a_host_that_exits_without_shutting_down_ends_its_leftovers(mode: Mode) {
    let folder = Folder::new();
    printed(&mut host(mode, &folder, PLAINLY, &["sleep 300 & echo $! >left"])).await;
    folder.pid("left").await.dies().await;
}

async fn output_that_cannot_be_saved_is_still_shown(mode: Mode) {
    let folder = Folder::new();
    let mut host = host(mode, &folder, PLAINLY, &["seq 9999"]);
    let text = printed(host.env("TMPDIR", folder.path().join("missing"))).await;
    assert!(text.contains("[38888 bytes cut. It could not be saved: No such file"), "{text}");
    assert!(text.starts_with("1\n2\n") && text.ends_with("\n9999\n"), "{text}");
}

#[tokio::test]
async fn nothing_outlives_a_host_that_is_killed() {
    let steps = [
        "(setsid sh -c 'echo $$ >leftover; exec sleep 300' &); echo $PPID >first_watchdog",
        r#"(setsid sh -c 'trap "" TERM; echo $$ >grandchild; exec sleep 300' >/dev/null 2>&1 &)
           echo $PPID >second_watchdog; echo $$ >shell; yes"#,
    ];
    let folder = Folder::new();
    let mut host = host(Mode::Watchdog, &folder, PLAINLY, &steps);
    let mut host = host.env("TMPDIR", folder.path()).stdout(Stdio::null()).spawn().unwrap();
    let mut started = Vec::new();
    for name in ["leftover", "first_watchdog", "grandchild", "second_watchdog", "shell"] {
        started.push(folder.pid(name).await);
    }
    assert!(started.iter().all(|process| process.is_alive()));

    host.kill().await.unwrap();
    for process in started {
        process.dies().await;
    }
}

#[tokio::test]
async fn a_watchdog_shows_no_key_in_proc() {
    // Root may read any process's environment, and finds this one empty. Others are refused.
    let step =
        "cat /proc/$PPID/environ 2>/dev/null; cat /proc/$PPID/comm; stat -c %u /proc/$PPID/mem";
    let folder = Folder::new();
    let mut host = host(Mode::Watchdog, &folder, PLAINLY, &[step]);
    assert_eq!(printed(host.env("USED_KEY", "secret")).await, "posse-watchdog\n0\n");
}

#[tokio::test]
async fn a_host_whose_file_was_deleted_still_starts_watchdogs() {
    let launcher = r#"cp "$1" copy; shift; exec ./copy "$@""#;
    let steps =
        ["rm copy; echo $PPID >first; sleep 300 &", "[ $PPID != $(cat first) ] && echo new"];
    let text = printed(&mut host(Mode::Watchdog, &Folder::new(), launcher, &steps)).await;
    assert!(text.ends_with("]\nnew\n"), "{text}");
}
