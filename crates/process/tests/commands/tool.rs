//! What the `bash` tool tells the model.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use posse_core::{Action, Tool};
use serde_json::json;

use crate::rig::{Mode, Rig};

in_both_modes!(
    results_are_plain,
    characters_survive_reads_and_cuts,
    a_flood_starves_neither_the_thread_nor_the_timeout,
    an_interrupt_returns_the_output_so_far,
    many_commands_run_at_once,
);

/// The files that the notes in `text` name.
fn saved_files(text: &str) -> Vec<PathBuf> {
    let names = text.lines().filter_map(|line| line.strip_suffix(']')?.split_once(" is in "));
    names.map(|(_, name)| name.into()).collect()
}

async fn results_are_plain(mode: Mode) {
    let rig = Rig::new(mode);
    let results = [
        ("echo hi", "hi\n"),
        ("true", "[No output.]\n"),
        ("false", "[No output.]\n[Exit code 1.]\n"),
        ("printf a; printf b >&2; exit 3", "a\n[stderr]\nb\n[Exit code 3.]\n"),
        ("echo a >/dev/stdout; echo b >/dev/stderr", "a\n[stderr]\nb\n"),
        ("echo not a tty", "not a tty\n"),
        ("printf 'a\\377b'", "a\u{fffd}b"),
    ];
    for (command, result) in results {
        assert_eq!(rig.run(command).await, result);
    }
}

async fn characters_survive_reads_and_cuts(mode: Mode) {
    let rig = Rig::new(mode);
    // The pause only makes two reads likely: the result is the same with one.
    assert_eq!(rig.run(r"printf '\350\252'; sleep 0.05; printf '\236'").await, "語");

    let text = rig.run("printf '語%.0s' {1..100000}").await;
    let file = &saved_files(&text)[0];
    let end = "語".repeat(1666);
    let note = format!("[290004 bytes cut. All of it is in {}]", file.display());
    assert_eq!(text, format!("{end}\n{note}\n{end}"));
    assert!(std::fs::read_to_string(file).unwrap() == "語".repeat(100_000));
}

async fn a_flood_starves_neither_the_thread_nor_the_timeout(mode: Mode) {
    let rig = Rig::new(mode);
    let neighbour = async {
        rig.folder.pid("flood").await;
        assert_eq!(rig.run("echo hi").await, "hi\n");
        rig.context.cancel.cancel();
    };
    let flood = rig.call(json!({"command": "yes >&2 & echo $! >flood; yes"}));
    let text = tokio::join!(flood, neighbour).0.unwrap_err().to_string();
    assert!(text.ends_with("[Interrupted: the command was ended.]\n") && text.len() < 21_000);

    let rig = Rig::new(mode);
    let text = rig.call(json!({"command": "yes", "timeout": 0.5})).await.unwrap_err().to_string();
    assert!(text.contains("[Timed out after 0.5 s") && text.len() < 11_000);
}

async fn an_interrupt_returns_the_output_so_far(mode: Mode) {
    let rig = Rig::new(mode);
    let interrupt = async {
        let shell = rig.folder.pid("shell").await;
        rig.context.cancel.cancel();
        shell
    };
    let call = rig.call(json!({"command": "echo so far; echo $$ >shell; sleep 300; touch M"}));
    let (result, shell) = tokio::join!(call, interrupt);
    assert_eq!(result.unwrap_err().to_string(), "so far\n[Interrupted: the command was ended.]\n");
    assert!(!shell.is_alive());

    let error = rig.call(json!({"command": "touch M"})).await.unwrap_err();
    assert_eq!(error.to_string(), "Interrupted before the command started.");
    assert!(!rig.folder.has("M"));
}

async fn many_commands_run_at_once(mode: Mode) {
    let rig = std::sync::Arc::new(Rig::new(mode));
    let mut agents = tokio::task::JoinSet::new();
    for agent in 0..24 {
        let rig = rig.clone();
        agents.spawn(async move {
            for n in 0..10 {
                let words = format!("{agent} {n}\n");
                assert_eq!(rig.run(&format!("echo {words}")).await, words);
            }
        });
    }
    agents.join_all().await;
}

#[tokio::test]
async fn only_a_cut_stream_is_saved_and_only_while_the_tool_lives() {
    let rig = Rig::new(Mode::Watchdog);
    let whole = "x".repeat(10_000);
    assert_eq!(rig.run("printf 'x%.0s' {1..10000}").await, whole);

    let text = rig.run("printf 'x%.0s' {1..10001}; yes | head -c 11000000 >&2").await;
    assert!(text.contains("x\n[1 bytes cut. All of it is in "), "{text}");
    assert!(text.contains("y\n[10990000 bytes cut. The first 10 MiB is in "), "{text}");
    let files = saved_files(&text);
    let facts = files.iter().map(|file| file.metadata().unwrap());
    let facts: Vec<_> = facts.map(|file| (file.len(), file.permissions().mode() & 0o777)).collect();
    assert_eq!(facts, [(10_001, 0o600), (10 << 20, 0o600)]);

    drop(rig);
    assert!(!files.iter().any(|file| file.exists()));
}

#[tokio::test]
async fn the_workdir_is_resolved_before_the_gate_sees_it() {
    let rig = Rig::new(Mode::Watchdog);
    rig.run("mkdir 'a b'; ln -s 'a b' link; touch file").await;
    let workdir = rig.folder.path().join("a b");
    let arguments = json!({"command": "pwd", "workdir": "link"});
    assert_eq!(rig.call(arguments.clone()).await.unwrap(), format!("{}\n", workdir.display()));
    let prepared = rig.bash.prepare(arguments, &rig.context).await.unwrap();
    assert_eq!(
        prepared.action(),
        &Action::Command { line: "pwd".into(), workdir, escalate: false }
    );

    for (workdir, cause) in [("missing", "missing: No such file"), ("file", "file: it is not a")] {
        let error = rig.call(json!({"command": "pwd", "workdir": workdir})).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn odd_arguments_are_explained() {
    let rig = Rig::new(Mode::Watchdog);
    let with_timeout = |timeout| rig.call(json!({"command": "echo hi", "timeout": timeout}));
    assert_eq!(with_timeout(0.0).await.unwrap(), "hi\n");
    assert_eq!(with_timeout(600.0).await.unwrap(), "hi\n");
    for seconds in [601.0, 1e300] {
        let text = with_timeout(seconds).await.unwrap();
        assert_eq!(text, "hi\n[`timeout` was lowered to the maximum, 600 s.]\n");
    }
    assert!(with_timeout(-1.0).await.unwrap_err().to_string().contains("negative"));
    assert!(rig.call(json!({"command": " "})).await.unwrap_err().to_string().contains("empty"));
}

#[test]
fn the_description_names_the_shell_and_is_short() {
    let spec = Rig::new(Mode::Plain).bash.spec();
    assert!(spec.description.starts_with("Run a command in bash. "));
    assert!(spec.description.len() + spec.parameters.to_string().len() <= 700);
}
