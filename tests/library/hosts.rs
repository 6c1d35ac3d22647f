//! What another program can count on.

use std::path::Path;

use posse::{EventKind, Monitor, Posse, Schedule, SpawnRequest, When};
use posse_testkit::Response;

use crate::rig::*;

#[tokio::test]
async fn two_sessions_in_one_process_do_not_meet() {
    let rigs = ["one", "two"].map(|word| Rig::new(move |_| Response::text(word)));
    let [one, two] = [0, 1].map(|index| rigs[index].builder().build().unwrap());
    let mut events_of_two = two.subscribe(99);
    one.spawn(SpawnRequest::new("same", "task")).await.unwrap();
    one.schedule(Schedule::new("s", When::In("1h".into()), "later")).await.unwrap();
    assert_eq!(one.wait("same").await.unwrap().result, "one");
    assert!(events_of_two.try_next().is_none() && two.jobs().await.unwrap().is_empty());
    drop(one);
    assert_eq!(two.spawn(SpawnRequest::new("same", "task")).await.unwrap().name, "same");
    assert_eq!(two.wait("a1").await.unwrap().result, "two");
}

#[tokio::test]
async fn dropping_a_session_ends_its_commands() {
    let rig = Rig::new(done);
    let posse = rig.builder().build().unwrap();
    let mut events = posse.subscribe(99);
    posse.monitor(Monitor::new("w", "sleep 999 & echo $!; wait")).await.unwrap();
    let pid = loop {
        if let EventKind::JobOutput { text, .. } = events.next().await.unwrap().kind {
            break text.trim().to_owned();
        }
    };
    // The command line would not do, as it is empty for a moment while `sleep` is loaded.
    let runs = || {
        std::fs::read_to_string(Path::new("/proc").join(&pid).join("stat"))
            .is_ok_and(|stat| !stat.contains(") Z "))
    };
    assert!(runs());
    drop(posse);
    assert!(!runs());
}

#[test]
fn the_handle_can_go_to_any_thread() {
    let rig = Rig::new(done);
    let posse: Posse = rig.builder().build().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let task = runtime.spawn(async move { posse.clone().prompt(LEAD).await });
    assert_eq!(runtime.block_on(task).unwrap().unwrap().result, "ok");
}

#[test]
fn the_readmes_example_is_the_one_that_is_built() {
    let example = include_str!("../../crates/runtime/examples/fan_out.rs");
    let (_, code) = example.split_once("\n\n").unwrap();
    assert!(include_str!("../../README.md").contains(&format!("```rust\n{code}```")));
}

#[test]
fn after_an_interrupt_results_wait_for_the_next_prompt() {
    let rig = Rig::leading(agents([spawn("child")]), |_| Response::text("late").after(seconds(60)));
    paused(rig.builder(), async |posse| {
        tokio::time::timeout(seconds(9), posse.prompt(LEAD)).await.unwrap_err();
        posse.interrupt().await.unwrap();
        tokio::time::sleep(seconds(600)).await;
        assert_eq!(rig.requests_of(LEAD).len(), 2);
        posse.prompt("And?").await.unwrap();
    });
    assert_has(result_of(&rig.told_to_lead(), "child"), "late");
}

#[test]
fn a_host_whose_runtime_has_no_io_can_still_ask_for_a_worktree() {
    let rig = Rig::new(done);
    rig.write(".git/HEAD", "ref: refs/heads/main\n");
    rig.write(".git/objects/.keep", "");
    rig.write(".git/refs/.keep", "");
    rig.write("types/apart.md", "---\nisolation: worktree\n---\n");
    let posse = rig.builder().agents_dir(rig.path("types")).build().unwrap();
    let mut schedule = posse::Schedule::new("later", posse::When::In("1h".into()), "go");
    schedule.agent_type = Some("apart".into());
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let spawned = posse.spawn(posse::SpawnRequest::new("now", "go").of_type("apart")).await;
        assert_has(&spawned.unwrap_err().to_string(), "no commit yet");
        assert_has(&posse.schedule(schedule).await.unwrap_err().to_string(), "no commit yet");
    });
}
