//! Clients and the session are killed at moments that a seed picks.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;
use crate::pty::Tty;

const ITEMS: usize = 24;

#[test]
fn nothing_is_lost_or_doubled_and_ps_tells_the_truth() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rig = Rig::new(|seen| match (seen.task().lines().next().unwrap(), seen.turn()) {
            ("last", 0) => Response::text("Waiting."),
            ("last", _) => Response::text("Done."),
            (item, 0) => {
                Response::call("bash", json!({"command": format!("echo {item} >>ran; sleep 0.05")}))
            }
            _ => Response::text("Done."),
        });
        let items: Vec<_> = (0..ITEMS).map(|number| number.to_string()).collect();
        // The check of the last item keeps the map from ending before the kills do.
        let check = "test {item} != last || until test -e end; do sleep 0.01; done";
        let mut arguments = vec!["-y", "-j2", "--check", check, "{item}"];
        arguments.extend(items.iter().map(String::as_str).chain(["last"]));
        let mut sessions = vec![detach(&rig, "map", &arguments)];
        for _ in 0..4 {
            let terminal = Tty::start(&rig.command(&["attach", "s"]), 80, 24);
            let mut waiting = rig.command(&["wait", "s"]).spawn().unwrap();
            std::thread::sleep(Duration::from_millis(random.u64(0..120)));
            drop(terminal);
            comes_to(&rig, "working");
            std::thread::sleep(Duration::from_millis(random.u64(0..120)));
            if random.bool() {
                waiting.kill().unwrap();
            }
            for (id, _) in rig.processes().iter().filter(|(_, line)| line.contains("--detach")) {
                let _ = kill(Pid::from_raw(id.parse().unwrap()), Signal::SIGKILL);
            }
            assert!(!waiting.wait_with_output().unwrap().status.success(), "seed {seed}");
            comes_to(&rig, "interrupted");
            leaves_nothing(&rig);
            sessions.push(detach(&rig, "map", &["-y", "--resume", "s"]));
        }
        rig.write("end", "");
        let printed = rig.run(&["wait", "s"]).ends(0, &[]).stdout.clone();
        let reported: Vec<_> =
            printed.lines().map(|line| line.split('\t').nth(1).unwrap()).collect();
        assert_eq!(reported, arguments[5..], "seed {seed}");
        let ran = rig.read("ran");
        for item in &items {
            assert!(ran.lines().filter(|line| line == item).count() <= 1, "seed {seed}: {ran}");
        }
        leaves_nothing(&rig);
        assert_eq!((rig.ps_json().len(), running_files(&rig, "json").len()), (0, 0));
    }
}
