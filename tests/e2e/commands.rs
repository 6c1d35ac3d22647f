//! Commands and tools on a machine, or with arguments, that are not as they should be.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse_testkit::Response;
use serde_json::json;

use crate::rig::*;

#[test]
fn every_built_in_tool_refuses_a_parameter_that_it_lacks_and_names_the_right_one() {
    let usual = vec![
        ("bash", json!({"command": "rm keep", "cwd": "out"}), "Did you mean `workdir`?"),
        ("read", json!({"file_path": "keep"}), "Did you mean `path`?"),
        (
            "edit",
            json!({"path": "keep", "oldText": "a", "new_string": ""}),
            "Did you mean `old_string`?",
        ),
        ("agents", json!({"action": "spawn", "prompt": "x"}), "Did you mean `task`?"),
        ("agents", json!({"action": "spawn", "task": "x", "check": "make"}), "`map` takes `check`"),
        (
            "jobs",
            json!({"action": "monitor", "command": "rm keep", "cwd": "out"}),
            "no parameter `cwd`",
        ),
        (
            "jobs",
            json!({"action": "monitor", "command": "rm keep", "in": "1h"}),
            "`schedule` takes `in`",
        ),
        ("window", json!({"command": "rm keep", "timeout": 5}), "Did you mean `timeout_ms`?"),
    ];
    let of_pi = vec![
        (
            "write",
            json!({"path": "keep", "content": "", "append": true}),
            "parameters are path, content.",
        ),
        ("grep", json!({"pattern": "a", "include": "*.rs"}), "Did you mean `glob`?"),
        ("find", json!({"pattern": "*", "directory": "out"}), "Did you mean `path`?"),
        ("ls", json!({"dir": "out"}), "Did you mean `path`?"),
        (
            "subagent",
            json!({"prompt": "x", "background": true}),
            "Did you mean `run_in_background`?",
        ),
        ("get_subagent_result", json!({"agentId": "a1"}), "Did you mean `agent_id`?"),
        ("steer_subagent", json!({"agent_id": "a1", "prompt": "x"}), "Did you mean `message`?"),
    ];
    for (flags, cases) in [(&[][..], usual), (&["--toolset", "pi"], of_pi)] {
        let calls = cases.clone();
        let rig = Rig::new(move |seen| match calls.get(seen.turn()) {
            Some((tool, arguments, _)) => Response::call(*tool, arguments.clone()),
            None => step("", &[], seen),
        });
        rig.write("keep", "a");
        let said = rig.run(&[&["exec", "--json", "-y", "go"], flags].concat()).results();
        for (said, (_, _, advice)) in said.iter().zip(&cases) {
            assert_has(said, &["Not run: ", advice]);
        }
        assert_eq!((said.len(), &*rig.read("keep")), (cases.len(), "a"));
    }
}

const REDRAW: &str =
    r#"for i in $(seq 900); do printf '\r\033[K\033[32mstep %s\033[0m' $i; done; echo"#;

#[test]
fn redraws_crowd_the_cause_out_of_neither_a_result_nor_a_check() {
    let line = format!("{REDRAW}; echo CAUSE; {REDRAW}; exit 1");
    let rig = Rig::stepping("bash", vec![json!({"command": line})]);
    let said = rig.run(&["exec", "--json", "-y", "go"]).results();
    assert_eq!(said, ["step 900\nCAUSE\nstep 900\n[Exit code 1.]\n"]);

    rig.run(&["map", "-y", "--check", &line, "{item}", "a"]).ends(1, &[]);
    let told = rig.server.requests().last().unwrap().text();
    assert_has(&told, &["and said:\nstep 900\nCAUSE\nstep 900\n"]);
}

#[test]
fn a_command_that_ends_while_posse_is_stopped_has_its_real_result() {
    let line = "touch began; until [ -e stopped ]; do sleep 0.02; done; echo whole; touch ended";
    with_enough_time("posse is stopped before the command's timeout", 3000, |limit_ms| {
        let limit = Duration::from_millis(limit_ms);
        let rig = Rig::stepping("bash", vec![json!({"command": line, "timeout": limit.as_secs()})]);
        let started_at = Instant::now();
        let posse = rig.command(&["exec", "--json", "-y", "go"]).spawn().unwrap();
        let signal = |signal| kill(Pid::from_raw(posse.id() as i32), signal).unwrap();
        eventually("the start", || rig.path("began").exists() || started_at.elapsed() >= limit);
        // This lets posse hear of the start, from which the time limit counts.
        std::thread::sleep(limit / 10);
        signal(Signal::SIGSTOP);
        let stopped_at = Instant::now();
        let is_in_time = stopped_at - started_at < limit && rig.path("began").exists();
        rig.write("stopped", "");
        if is_in_time {
            eventually("the end", || rig.path("ended").exists() && stopped_at.elapsed() > limit);
        }
        signal(Signal::SIGCONT);
        let results = finish(posse).results();
        if is_in_time {
            assert_eq!(results, ["whole\n"]);
        }
        is_in_time
    });
}

#[test]
fn a_stall_does_not_use_up_the_time_that_a_command_has_to_end() {
    // At TERM the command stops its watchdog and posse, for longer than either waits for the end.
    let line = r#"posse=$(cat posse)
        trap 'kill -STOP $PPID $posse; touch stalled; sleep 6; kill -CONT $PPID $posse; sleep 0.1; echo tidied; exit' TERM
        sleep 300 & wait"#;
    in_three_rounds("the command tidies up in its time", || {
        let latch = posse_testkit::Latch::new();
        let has_id = latch.clone();
        let call = [json!({"command": line, "timeout": 1})];
        let rig = Rig::new(move |seen| step("bash", &call, seen).held_until(&has_id));
        let posse = rig.command(&["exec", "--json", "-y", "go"]).spawn().unwrap();
        rig.write("posse", posse.id().to_string());
        latch.open();
        let began = Instant::now();
        let said = finish(posse).results().remove(0);
        let has_tidied = said.starts_with("tidied\n[Timed out");
        // The timeout, the stall and the time from TERM to KILL come to 8 s.
        let was_too_slow = began.elapsed().as_secs() >= 8 || !rig.path("stalled").exists();
        assert!(has_tidied || was_too_slow, "{said}");
        has_tidied
    });
}

#[expect(unsafe_code, reason = "the limit must bind the child and not the tests")]
fn with_open_files(mut command: std::process::Command, soft: u64, hard: u64) -> Ran {
    // SAFETY: the call is async-signal-safe.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?)) };
    finish(command.spawn().unwrap())
}

#[test]
fn posse_raises_its_own_limit_on_open_files_and_not_that_of_its_commands() {
    let rig = Rig::new(|seen| {
        let all_run = format!(
            "touch up-{}; until [ $(ls up-* | wc -l) = 30 ]; do sleep 0.1; done; ulimit -n",
            seen.task()
        );
        step("bash", &[json!({"command": all_run})], seen)
    });
    let mut command = rig.command(&["map", "-y", "-j", "30", "{item}"]);
    command.args((0..30).map(|number| number.to_string()));
    with_open_files(command, 48, getrlimit(Resource::RLIMIT_NOFILE).unwrap().1).ends(0, &[]);
    assert_eq!(rig.server.requests().iter().filter(|seen| seen.last() == "48\n").count(), 30);
}

#[test]
fn checks_wait_for_one_another_when_no_more_files_can_be_opened() {
    for mode in ["bypass", "auto"] {
        let rig = Rig::new(|_| Response::text("done"));
        if mode == "auto" && !rig.has_sandbox() {
            return;
        }
        let mut command =
            rig.command(&["map", "--mode", mode, "-j", "20", "--check", "sleep 0.5", "{item}"]);
        command.args((0..20).map(|number| number.to_string()));
        with_open_files(command, 64, 64).ends(0, &[]);
        assert_eq!(rig.server.requests().len(), 20);
    }
}
