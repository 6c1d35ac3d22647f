//! How a command reaches its shell.

use posse_core::{AgentId, Command, Permit, Processes, Tool};
use posse_process::{LocalProcesses, Options};
use serde_json::json;

use crate::rig::{Mode, Rig, finish};

in_both_modes!(
    bash_syntax_works,
    the_text_is_in_no_arguments_or_environment,
    the_text_arrives_unchanged_at_any_length,
    errors_count_the_commands_own_lines,
    impossible_commands_are_refused_and_the_next_one_runs,
    exit_codes_and_signals_are_told_apart,
    another_shell_can_be_chosen,
    a_portable_command_runs_in_sh_and_has_no_input,
);

async fn bash_syntax_works(mode: Mode) {
    assert_eq!(Rig::new(mode).run("[[ 1 = 1 ]] && echo {a,b}").await, "a b\n");
}

async fn the_text_is_in_no_arguments_or_environment(mode: Mode) {
    let rig = Rig::new(mode);
    // Tests run side by side, and one's `pgrep` must not find another's.
    let mark = format!("zz91-{mode:?}-{}-", std::process::id());
    let line = format!("while pgrep -f {mark}; do sleep 1; done");
    assert_eq!(rig.run(&line).await, "[No output.]\n");
    let shown = rig.run(&format!("env; tr '\\0' ' ' </proc/$$/environ # {mark}")).await;
    assert!(shown.contains("GIT_PAGER=cat") && !shown.contains(&mark));
}

async fn the_text_arrives_unchanged_at_any_length(mode: Mode) {
    let rig = Rig::new(mode);
    let data = "  a \\ $b `c` \"é語\" \x01\x7f\t\r\n\n".repeat(50_000);
    assert!(data.len() > 1 << 20);
    assert_eq!(rig.run(&format!("cat >copy <<'END'\n{data}END\necho done")).await, "done\n");
    assert!(std::fs::read_to_string(rig.folder.path().join("copy")).unwrap() == data);
}

async fn errors_count_the_commands_own_lines(mode: Mode) {
    let rig = Rig::new(mode);
    let text = rig.run("LC_ALL=C\n\nno-such-program").await;
    assert_eq!(
        text,
        "[stderr]\nbash: line 3: no-such-program: command not found\n[Exit code 127.]\n"
    );
    let text = rig.run("LC_ALL=C; echo ran\nfi").await;
    assert!(text.starts_with("ran\n") && text.contains("line 2: syntax error"), "{text}");
}

async fn impossible_commands_are_refused_and_the_next_one_runs(mode: Mode) {
    let rig = Rig::new(mode);
    let error = rig.call(json!({"command": "touch M\0"})).await.unwrap_err();
    assert!(error.to_string().starts_with("The command contains a NUL"), "{error}");
    let error = rig.call(json!({"command": "#".repeat((16 << 20) + 1)})).await.unwrap_err();
    assert!(error.to_string().starts_with("The command is longer than 16 MiB"), "{error}");
    let command = Command::new(AgentId::MAIN, "true", rig.folder.path().join("gone"));
    let error = rig.processes.start(command, &Permit::grant()).await.err().unwrap();
    assert!(error.to_string().starts_with("There is no folder "), "{error}");
    assert_eq!(rig.run("ls; echo hi").await, "hi\n");
}

async fn exit_codes_and_signals_are_told_apart(mode: Mode) {
    let rig = Rig::new(mode);
    let endings = [
        ("exit 137", Some(137), None),
        ("kill -9 $$", None, Some(9)),
        ("kill -40 $$", None, Some(40)),
        // The command's group holds neither the host nor the watchdog.
        ("kill 0", None, Some(15)),
    ];
    for (line, code, signal) in endings {
        let mut process = rig.start(AgentId::MAIN, line).await;
        let (_, exit) = finish(&mut process).await;
        assert_eq!((exit.code, exit.signal, exit.left_running), (code, signal, false), "{line}");
        assert_eq!(finish(&mut process).await, (String::new(), exit));
    }
}

async fn another_shell_can_be_chosen(mode: Mode) {
    let rig = Rig::with(Options { shell: Some("sh".into()), ..mode.options() });
    assert_eq!(rig.run("cat; echo $0\nreadlink /proc/$$/fd/0").await, "sh\n/dev/null\n");
    assert!(rig.bash.spec().description.starts_with("Run a command in sh (not bash"));
}

async fn a_portable_command_runs_in_sh_and_has_no_input(mode: Mode) {
    let rig = Rig::new(mode);
    let line = "cat; echo $0 'añ\nb'\nreadlink /proc/$$/fd/0 # The end.";
    let mut command = Command::new(AgentId::SESSION, line, rig.folder.path());
    command.is_portable = true;
    let mut process = rig.processes.start(command, &Permit::grant()).await.unwrap();
    assert_eq!(finish(&mut process).await.0, "sh añ\nb\n/dev/null\n");
}

#[test]
fn a_shell_that_is_not_there_is_refused() {
    for shell in ["no-such-shell", "/no/such/shell", "/etc/passwd", "/bin", ""] {
        let options = Options { shell: Some(shell.into()), watchdog: None };
        let error = LocalProcesses::new(options).err().unwrap().to_string();
        assert!(error.starts_with(&format!("The shell `{shell}` does not exist")), "{error}");
    }
}
